# Three replicas behind HAProxy, with their stores and dashboards. docs/deployment.md has the steps.
name: flashgate

x-replica: &replica
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 15s
  ulimits:
    nofile: 65536
  # The directory, since a mounted file goes stale when an editor saves by rename.
  volumes: ["./deploy/sales:/etc/flashgate:ro"]
  environment:
    FLASHGATE_DATABASE__URL: mysql://flashgate:${DATABASE_PASSWORD:?set it in .env}@mysql/flashgate
    FLASHGATE_REDIS__URL: redis://redis
    FLASHGATE_AUTH__GATEWAY_SECRET: ${GATEWAY_SECRET:?set it in .env}
    FLASHGATE_ADMIN__TOKEN: ${ADMIN_TOKEN:?set it in .env}
  depends_on:
    mysql: { condition: service_healthy }
    redis: { condition: service_started }

services:
  balancer:
    image: haproxy:3.2
    restart: unless-stopped
    ulimits:
      nofile: 65536
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9090:9090"]
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

  flashgate-1: *replica
  flashgate-2: *replica
  flashgate-3: *replica

  mysql:
    image: mysql:8.4
    restart: unless-stopped
    command: [--innodb-buffer-pool-size=1G, --innodb-redo-log-capacity=512M]
    environment:
      MYSQL_DATABASE: flashgate
      MYSQL_USER: flashgate
      MYSQL_PASSWORD: ${DATABASE_PASSWORD:?set it in .env}
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
    volumes: ["ledger:/var/lib/mysql"]
    healthcheck:
      # Over TCP, which the server does not open until its first-run setup is done.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 2s
      start_period: 2m

  redis:
    image: redis:7
    restart: unless-stopped
    # Nothing in it needs to outlive a restart.
    command: [redis-server, --save, "", --maxmemory, 256mb]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./deploy/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/prometheus/replicas.yml:/etc/prometheus/replicas.yml:ro
      - ./grafana/alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/flashgate.json
      GF_DASHBOARDS_MIN_REFRESH_INTERVAL: 1s
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  ledger:
  metrics:
