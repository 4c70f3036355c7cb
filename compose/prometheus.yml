global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lowtide-coordinator
    scheme: https
    authorization: { credentials_file: /secrets/metrics.token }
    tls_config: { ca_file: /secrets/ca.crt }
    static_configs: [{ targets: ["coordinator:7443"] }]

  - job_name: lowtide-feed
    scheme: https
    authorization: { credentials_file: /secrets/metrics.token }
    tls_config: { ca_file: /secrets/feed.crt }
    static_configs: [{ targets: ["feed:7302"] }]
