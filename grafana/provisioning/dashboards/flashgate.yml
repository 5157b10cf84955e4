apiVersion: 1
providers:
  - name: flashgate
    type: file
    options:
      path: /etc/grafana/dashboards
