# An example. Every master and tablet server is a target, at its --http address.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: puku # The alerts go by this name, and by the label `cluster`.
    static_configs:
      - targets: [db1:8051, db2:8051, db3:8051, db1:8050, db2:8050, db3:8050]
        labels: {cluster: main}
    # For a cluster with TLS, and a user who has `monitor` on `*`:
    # scheme: https
    # tls_config: {ca_file: /etc/prometheus/puku-ca.crt}
    # authorization: {credentials_file: /etc/prometheus/puku.token}
