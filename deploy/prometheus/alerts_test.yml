# For `promtool test rules`. Each alert must be silent at first, and then fire for the bad series alone.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: PukuNoLeadingMaster # All masters are gone, or none leads.
    interval: 1m
    input_series:
      - {series: 'up{job="puku",cluster="a",instance="m"}', values: 0x30}
      - {series: 'up{job="puku",cluster="b",instance="m"}', values: 1x30}
      - {series: 'puku_master_leads{cluster="b",instance="m"}', values: 0x30}
      - {series: 'up{job="puku",cluster="c",instance="m"}', values: 1x30}
      - {series: 'puku_master_leads{cluster="c",instance="m"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 0m, alertname: PukuNoLeadingMaster}
    promql_expr_test:
      - eval_time: 2m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuNoLeadingMaster",alertstate="firing"})
        exp_samples:
          - {labels: '{cluster="a"}', value: 1}
          - {labels: '{cluster="b"}', value: 1}
  - name: PukuTabletsUnavailable # It outlasts a change of masters.
    interval: 1m
    input_series:
      - {series: 'puku_tablets{cluster="a",instance="m1",state="unavailable"}', values: 2 stale}
      - {series: 'puku_tablets{cluster="a",instance="m2",state="unavailable"}', values: _ 2x30}
      - {series: 'puku_tablets{cluster="b",state="unavailable"}', values: 0x30}
      - {series: 'puku_tablets{cluster="b",state="ok"}', values: 9x30}
    alert_rule_test:
      - {eval_time: 0m, alertname: PukuTabletsUnavailable}
    promql_expr_test:
      - eval_time: 1m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuTabletsUnavailable",alertstate="firing"})
        exp_samples:
          - {labels: '{cluster="a"}', value: 1}
  - name: PukuTabletsDegraded # Healing is given its time.
    interval: 1m
    input_series:
      - {series: 'puku_tablets{cluster="a",state="degraded"}', values: 2x30}
      - {series: 'puku_tablets{cluster="b",state="degraded"}', values: 2x8 0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: PukuTabletsDegraded}
    promql_expr_test:
      - eval_time: 16m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuTabletsDegraded",alertstate="firing"})
        exp_samples:
          - {labels: '{cluster="a"}', value: 1}
  - name: PukuTabletServersDown # Maintenance is no fault.
    interval: 1m
    input_series:
      - {series: 'puku_tablet_servers{cluster="a",state="down"}', values: 1x30}
      - {series: 'puku_tablet_servers{cluster="b",state="maintenance"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: PukuTabletServersDown}
    promql_expr_test:
      - eval_time: 6m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuTabletServersDown",alertstate="firing"})
        exp_samples:
          - {labels: '{cluster="a"}', value: 1}
  - name: PukuLakeExportFailing
    interval: 1m
    input_series:
      - {series: 'puku_lake_failing{table="bad"}', values: 1x30}
      - {series: 'puku_lake_failing{table="good"}', values: 1x3 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PukuLakeExportFailing}
    promql_expr_test:
      - eval_time: 11m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuLakeExportFailing",alertstate="firing"})
        exp_samples:
          - {labels: '{table="bad"}', value: 1}
  - name: PukuColdRangesUnreachable
    interval: 1m
    input_series:
      - {series: 'puku_lake_cold_unreachable{table="bad"}', values: 1x30}
      - {series: 'puku_lake_cold_unreachable{table="good"}', values: 1 0x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: PukuColdRangesUnreachable}
    promql_expr_test:
      - eval_time: 3m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuColdRangesUnreachable",alertstate="firing"})
        exp_samples:
          - {labels: '{table="bad"}', value: 1}
  - name: PukuLakeBehind
    interval: 1m
    input_series:
      - {series: 'puku_lake_lag_seconds{table="bad"}', values: 3500+60x30}
      - {series: 'puku_lake_lag_seconds{table="good"}', values: 60x30}
    alert_rule_test:
      - {eval_time: 11m, alertname: PukuLakeBehind}
    promql_expr_test:
      - eval_time: 13m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuLakeBehind",alertstate="firing"})
        exp_samples:
          - {labels: '{table="bad"}', value: 1}
  - name: PukuConsumerNearLoss # Each table has its own bound.
    interval: 1m
    input_series:
      - {series: 'puku_consumer_lag_seconds{table="t",consumer="bad"}', values: 80x30}
      - {series: 'puku_consumer_lag_seconds{table="t",consumer="good"}', values: 70x30}
      - {series: 'puku_consumer_lag_seconds{table="u",consumer="good"}', values: 80x30}
      - {series: 'puku_consumer_max_hold_seconds{table="t"}', values: 100x30}
      - {series: 'puku_consumer_max_hold_seconds{table="u"}', values: 900x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: PukuConsumerNearLoss}
    promql_expr_test:
      - eval_time: 6m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuConsumerNearLoss",alertstate="firing"})
        exp_samples:
          - {labels: '{consumer="bad",table="t"}', value: 1}
  - name: PukuServerUnreachable
    interval: 1m
    input_series:
      - {series: 'up{job="puku",instance="bad"}', values: 0x30}
      - {series: 'up{job="puku",instance="good"}', values: 0 1x30}
      - {series: 'up{job="other",instance="x"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: PukuServerUnreachable}
    promql_expr_test:
      - eval_time: 6m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuServerUnreachable",alertstate="firing"})
        exp_samples:
          - {labels: '{instance="bad",job="puku"}', value: 1}
  - name: PukuDiskUnusable
    interval: 1m
    input_series:
      - {series: 'puku_disk_state{path="/a",state="full"}', values: 1x30}
      - {series: 'puku_disk_state{path="/b",state="full"}', values: 0x30}
      - {series: 'puku_disk_state{path="/b",state="sound"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 0m, alertname: PukuDiskUnusable}
    promql_expr_test:
      - eval_time: 2m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuDiskUnusable",alertstate="firing"})
        exp_samples:
          - {labels: '{path="/a",state="full"}', value: 1}
  - name: PukuDiskFilling # An unknown size is not a full disk.
    interval: 1m
    input_series:
      - {series: 'puku_disk_free_bytes{path="/a"}', values: 9x30}
      - {series: 'puku_disk_size_bytes{path="/a"}', values: 100x30}
      - {series: 'puku_disk_free_bytes{path="/b"}', values: 11x30}
      - {series: 'puku_disk_size_bytes{path="/b"}', values: 100x30}
      - {series: 'puku_disk_free_bytes{path="/c"}', values: 0x30}
      - {series: 'puku_disk_size_bytes{path="/c"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PukuDiskFilling}
    promql_expr_test:
      - eval_time: 11m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuDiskFilling",alertstate="firing"})
        exp_samples:
          - {labels: '{path="/a"}', value: 1}
  - name: PukuSlowLogSyncs
    interval: 1m
    input_series:
      - {series: 'puku_log_sync_duration_seconds_bucket{instance="bad",le="0.25"}', values: 0+950x30}
      - {series: 'puku_log_sync_duration_seconds_bucket{instance="bad",le="0.5"}', values: 0+1000x30}
      - {series: 'puku_log_sync_duration_seconds_bucket{instance="bad",le="+Inf"}', values: 0+1000x30}
      - {series: 'puku_log_sync_duration_seconds_bucket{instance="good",le="0.25"}', values: 0+995x30}
      - {series: 'puku_log_sync_duration_seconds_bucket{instance="good",le="0.5"}', values: 0+1000x30}
      - {series: 'puku_log_sync_duration_seconds_bucket{instance="good",le="+Inf"}', values: 0+1000x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PukuSlowLogSyncs}
    promql_expr_test:
      - eval_time: 12m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuSlowLogSyncs",alertstate="firing"})
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}
  - name: PukuTooBusy
    interval: 1m
    input_series:
      - {series: 'puku_refusals_total{instance="bad",cause="busy"}', values: 0+600x30}
      - {series: 'puku_refusals_total{instance="good",cause="busy"}', values: 0 900x30}
      - {series: 'puku_refusals_total{instance="good",cause="not_leader"}', values: 0+600x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PukuTooBusy}
    promql_expr_test:
      - eval_time: 12m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuTooBusy",alertstate="firing"})
        exp_samples:
          - {labels: '{cause="busy",instance="bad"}', value: 1}
  - name: PukuUpkeepFailing
    interval: 1m
    input_series:
      - {series: 'puku_upkeep_failures_total{instance="bad"}', values: 0+6x30}
      - {series: 'puku_upkeep_failures_total{instance="good"}', values: 0 1x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: PukuUpkeepFailing}
    promql_expr_test:
      - eval_time: 8m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuUpkeepFailing",alertstate="firing"})
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}
  - name: PukuCommitStuck
    interval: 1m
    input_series:
      - {series: 'puku_transaction_commit_wait_seconds{instance="bad"}', values: 0+60x30}
      - {series: 'puku_transaction_commit_wait_seconds{instance="good"}', values: 2x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: PukuCommitStuck}
    promql_expr_test:
      - eval_time: 7m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuCommitStuck",alertstate="firing"})
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}
  - name: PukuElectionsDoNotEnd # Those that are won, as when balancing, are no fault.
    interval: 1m
    input_series:
      - {series: 'puku_elections_total{instance="bad"}', values: 0+20x30}
      - {series: 'puku_elections_won_total{instance="bad"}', values: 0x30}
      - {series: 'puku_elections_total{instance="good"}', values: 0+20x30}
      - {series: 'puku_elections_won_total{instance="good"}', values: 0+20x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: PukuElectionsDoNotEnd}
    promql_expr_test:
      - eval_time: 17m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuElectionsDoNotEnd",alertstate="firing"})
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}
  - name: PukuCertificateExpiring # The test's clock starts at zero.
    interval: 1m
    input_series:
      - {series: 'puku_certificate_expiry_time_seconds{instance="bad"}', values: 1209900x30}
      - {series: 'puku_certificate_expiry_time_seconds{instance="good"}', values: 9000000x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: PukuCertificateExpiring}
    promql_expr_test:
      - eval_time: 6m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuCertificateExpiring",alertstate="firing"})
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}
  - name: PukuAuthenticationsFailing
    interval: 1m
    input_series:
      - {series: 'puku_authentication_failures_total{instance="bad"}', values: 0+600x30}
      - {series: 'puku_authentication_failures_total{instance="good"}', values: 0+6x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: PukuAuthenticationsFailing}
    promql_expr_test:
      - eval_time: 12m
        expr: sum without (alertname, alertstate, severity) (ALERTS{alertname="PukuAuthenticationsFailing",alertstate="firing"})
        exp_samples:
          - {labels: '{instance="bad"}', value: 1}
