# Each alert is quiet at first, and fires once its trouble has lasted.
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - interval: 30s
    input_series:
      - { series: 'flashgate_sale_sold{sale="console", instance="a"}', values: 150x5 151x10 }
      - { series: 'flashgate_sale_stock{sale="console", instance="a"}', values: 150x15 }
      - { series: 'flashgate_sale_sold{sale="console", instance="b"}', values: 150x15 }
      - { series: 'flashgate_sale_stock{sale="console", instance="b"}', values: 150x15 }
    alert_rule_test:
      - { alertname: FlashgateOversold, eval_time: 2m }
      - alertname: FlashgateOversold
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, sale: console }
            exp_annotations:
              summary: console has more sold than its stock
              action: Unless the stock was lowered on purpose, run `flashgate pause`, then `flashgate audit`.

  - interval: 30s
    input_series:
      - { series: 'up{job="flashgate", instance="a"}', values: 1x5 0x10 }
    alert_rule_test:
      - { alertname: FlashgateReplicaDown, eval_time: 2m }
      - alertname: FlashgateReplicaDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: flashgate, instance: a }
            exp_annotations:
              summary: a does not answer
              action: Read its log and start it again. The other replicas sell on, and no unit is lost.

  - interval: 30s
    input_series:
      - { series: 'flashgate_ledger_up{instance="a"}', values: 1x5 0x10 }
    alert_rule_test:
      - { alertname: FlashgateLedgerDown, eval_time: 2m }
      - alertname: FlashgateLedgerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a cannot reach the database
              action: Bring the database back. Buyers get 503 until then, and the replicas recover by themselves.

  - interval: 30s
    input_series:
      - { series: 'flashgate_ledger_durable{instance="a"}', values: 1x5 0x10 }
    alert_rule_test:
      - { alertname: FlashgateLedgerNotDurable, eval_time: 2m }
      - alertname: FlashgateLedgerNotDurable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A crash of the database can lose orders
              action: Set innodb_flush_log_at_trx_commit = 1, and sync_binlog = 1 where the binary log is on.

  - interval: 30s
    input_series:
      - { series: 'flashgate_purchases_total{sale="console", outcome="created"}', values: 0+100x15 }
      - { series: 'flashgate_purchases_total{sale="console", outcome="unavailable"}', values: 0x5 10+10x10 }
    alert_rule_test:
      - { alertname: FlashgatePurchasesFailing, eval_time: 2m }
      - alertname: FlashgatePurchasesFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, sale: console }
            exp_annotations:
              summary: Over 1% of the purchases in console get a 503
              action: Look at the commit stage's latency and the queue depth. The database is slow, locked or read-only.

  - interval: 30s
    input_series:
      - { series: 'flashgate_redis_breaker_open{link="main", instance="a"}', values: 0x5 1x10 }
    alert_rule_test:
      - { alertname: FlashgateRedisSkipped, eval_time: 2m }
      - alertname: FlashgateRedisSkipped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, link: main }
            exp_annotations:
              summary: Selling without the Redis link main
              action: Bring Redis back, or give it memory. Sales stay correct, but the throttle and the line are off.

  - interval: 30s
    input_series:
      - { series: 'flashgate_config_reloads_total{result="error", instance="a"}', values: 0x5 1x10 }
    alert_rule_test:
      - { alertname: FlashgateReloadFailed, eval_time: 2m }
      - alertname: FlashgateReloadFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, result: error }
            exp_annotations:
              summary: a did not apply an edit
              action: Run `flashgate check` on the file, or read the replica's log. It sells by the last valid file.

  - interval: 30s
    input_series:
      - { series: 'flashgate_sale_rules_outdated{sale="console", instance="a"}', values: 0x5 1x10 }
    alert_rule_test:
      - { alertname: FlashgateFileOutdated, eval_time: 2m }
      - alertname: FlashgateFileOutdated
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, sale: console, instance: a }
            exp_annotations:
              summary: a has outdated rules for console
              action: Update its file, or run `flashgate apply` to go back to those rules. It would not start as it is.

  - interval: 30s
    input_series:
      - { series: 'flashgate_connections_refused_total{listener="server", instance="a"}', values: 0x5 5+5x10 }
    alert_rule_test:
      - { alertname: FlashgateConnectionsRefused, eval_time: 2m }
      - alertname: FlashgateConnectionsRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, listener: server, instance: a }
            exp_annotations:
              summary: a is at its limit of connections
              action: Add replicas, or raise server.max_connections and restart.
