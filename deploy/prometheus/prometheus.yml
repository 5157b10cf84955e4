global:
  # A sale can be over in seconds.
  scrape_interval: 1s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: flashgate
    file_sd_configs:
      - files: [replicas.yml]
