groups:
  - name: flashgate
    rules:
      - alert: FlashgateOversold
        expr: max by (sale, item) (flashgate_sale_sold - flashgate_sale_stock) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.sale }} has more sold than its stock"
          action: Unless the stock was lowered on purpose, run `flashgate pause`, then `flashgate audit`.

      - alert: FlashgateReplicaDown
        expr: up{job="flashgate"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          action: Read its log and start it again. The other replicas sell on, and no unit is lost.

      - alert: FlashgateLedgerDown
        expr: flashgate_ledger_up == 0
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the database"
          action: Bring the database back. Buyers get 503 until then, and the replicas recover by themselves.

      - alert: FlashgateLedgerNotDurable
        expr: min(flashgate_ledger_durable) == 0
        labels: { severity: warning }
        annotations:
          summary: "A crash of the database can lose orders"
          action: Set innodb_flush_log_at_trx_commit = 1, and sync_binlog = 1 where the binary log is on.

      - alert: FlashgatePurchasesFailing
        expr: |
          sum by (sale) (rate(flashgate_purchases_total{outcome=~"unavailable|outcome_unknown"}[1m]))
            / sum by (sale) (rate(flashgate_purchases_total[1m])) > 0.01
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "Over 1% of the purchases in {{ $labels.sale }} get a 503"
          action: Look at the commit stage's latency and the queue depth. The database is slow, locked or read-only.

      - alert: FlashgateRedisSkipped
        expr: max by (link) (flashgate_redis_breaker_open) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Selling without the Redis link {{ $labels.link }}"
          action: Bring Redis back, or give it memory. Sales stay correct, but the throttle and the line are off.

      - alert: FlashgateReloadFailed
        expr: increase(flashgate_config_reloads_total{result="error"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} did not apply an edit"
          action: Run `flashgate check` on the file, or read the replica's log. It sells by the last valid file.

      - alert: FlashgateFileOutdated
        expr: flashgate_sale_rules_outdated == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has outdated rules for {{ $labels.sale }}"
          action: Update its file, or run `flashgate apply` to go back to those rules. It would not start as it is.

      - alert: FlashgateConnectionsRefused
        expr: increase(flashgate_connections_refused_total[1m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at its limit of connections"
          action: Add replicas, or raise server.max_connections and restart.
