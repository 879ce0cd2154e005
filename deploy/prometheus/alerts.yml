# Example alerts. As in `puku cluster check`, critical means that something cannot be read or
# written, or soon will not be. alerts_test.yml has the tests.
groups:
  - name: puku-cluster
    rules:
      - alert: PukuNoLeadingMaster
        # Masters that cannot be scraped have no series of their own, so this starts from `up`.
        expr: group by (cluster) (up{job="puku"}) unless on (cluster) puku_master_leads == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No master leads, so tables cannot be opened and nothing heals.
          remedy: Bring a majority of the masters back.
      - alert: PukuTabletsUnavailable
        expr: max by (cluster) (puku_tablets{state="unavailable"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} tablets have no leader or no majority."
          remedy: Run `puku cluster check`.
      - alert: PukuTabletsDegraded
        expr: max by (cluster) (puku_tablets{state="degraded"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tablets have too few working replicas, and have not healed."
          remedy: Run `puku cluster check`.
      - alert: PukuTabletServersDown
        expr: max by (cluster) (puku_tablet_servers{state="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tablet servers do not report to the leading master."
          remedy: Start them, or decommission them. `puku cluster status` names them.
      - alert: PukuLakeExportFailing
        expr: max by (cluster, table) (puku_lake_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The export of {{ $labels.table }} to the lake fails.
          remedy: "`puku lake status` gives the error."
      - alert: PukuColdRangesUnreachable
        expr: max by (cluster, table) (puku_lake_cold_unreachable) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The cold ranges of {{ $labels.table }} cannot be read from the lake.
          remedy: "`puku cluster check` gives the error."
      - alert: PukuLakeBehind
        # Set this above the longest lake.interval that you use.
        expr: max by (cluster, table) (puku_lake_lag_seconds) > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The lake's copy of {{ $labels.table }} is over an hour old.
          remedy: See `puku lake status`.
      - alert: PukuConsumerNearLoss
        expr: >-
          max by (cluster, table, consumer) (puku_consumer_lag_seconds)
          > on (cluster, table) group_left
          0.75 * max by (cluster, table) (puku_consumer_max_hold_seconds)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} will soon lose changes of {{ $labels.table }}."
          remedy: Run it, raise the table's consumer.max-hold, or `puku consumer drop` it.

  - name: puku-servers
    rules:
      - alert: PukuServerUnreachable
        expr: up{job="puku"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          remedy: Start it, or renew the scraper's token.
      - alert: PukuDiskUnusable
        expr: puku_disk_state{state!="sound"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} is {{ $labels.state }}."
          remedy: Free space there, or replace the disk.
      - alert: PukuDiskFilling
        expr: puku_disk_free_bytes / puku_disk_size_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} is over 90% full."
          remedy: Add a disk or a server, or drop old ranges.
      - alert: PukuSlowLogSyncs
        expr: histogram_quantile(0.99, rate(puku_log_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Syncs of the log on {{ $labels.instance }} are slow, and every write waits for them.
          remedy: Check the disk, or give the log one of its own with --log-dir.
      - alert: PukuTooBusy
        expr: rate(puku_refusals_total{cause="busy"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps telling its clients to come back later."
          remedy: Find the load with `puku cluster top`, or raise --memory.
      - alert: PukuUpkeepFailing
        expr: increase(puku_upkeep_failures_total[10m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Flushes or compactions fail on {{ $labels.instance }}.
          remedy: Its log gives the error.
      - alert: PukuCommitStuck
        expr: puku_transaction_commit_wait_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: A transaction has been committing for over five minutes.
          remedy: "`puku transaction list` says what it waits for."
      - alert: PukuElectionsDoNotEnd
        expr: increase(puku_elections_total[5m]) - increase(puku_elections_won_total[5m]) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing elections."
          remedy: Check its network and the disk of its log.
      - alert: PukuCertificateExpiring
        expr: puku_certificate_expiry_time_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: A certificate of {{ $labels.instance }} expires within two weeks.
          remedy: Renew it. The server takes the new files up without a restart.
      - alert: PukuAuthenticationsFailing
        expr: rate(puku_authentication_failures_total[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing credentials."
          remedy: Its log names the hosts. A job's token may have expired.
