global:
  scrape_interval: 30s
rule_files: [rules.yml]
scrape_configs:
  - job_name: infiniband
    static_configs:
      - targets: ["exporter:9315"]
