# Add this file to rule_files, and scrape each proxy's http.listen in a job named binlogmend.
groups:
  - name: binlogmend
    rules:
      - alert: BinlogmendDown
        expr: up{job="binlogmend"} == 0 or absent(up{job="binlogmend"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A proxy does not answer, or none is scraped."

      - alert: BinlogmendPrimaryAway
        expr: binlogmend_primary_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The proxy cannot reach its primary. `binlogmend check` says why."

      # A replica that has come back through another proxy is still listed by the one that stopped it.
      - alert: BinlogmendReplicaStopped
        expr: binlogmend_replica_stopped == 1 unless on (job, server_id) binlogmend_replica_stopped == 0
        labels: {severity: critical}
        annotations:
          summary: "Replica {{ $labels.server_id }} was stopped and will not retry. `binlogmend status` says why."

      - alert: BinlogmendReplicaLags
        expr: binlogmend_replica_lag_seconds > 300 and binlogmend_replica_stopped == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "What replica {{ $labels.server_id }} is sent is more than 5 minutes old."

      - alert: BinlogmendNoReplicas
        expr: sum by (job) (binlogmend_replicas{state!="stopped"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No replica reads from any proxy."

      - alert: BinlogmendRefusesLogins
        expr: increase(binlogmend_refused_logins_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Logins keep being refused. The log names the user and the cause."

      - alert: BinlogmendRuleUsed
        expr: increase(binlogmend_repairs_total{evidence="rule"}[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "An operator's rule decided a statement ({{ $labels.kind }})."

      - alert: BinlogmendBadIDs
        expr: sum without (kind, evidence) (increase(binlogmend_repairs_total[15m])) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The primary keeps logging bad ids. `binlogmend status` lists the tables and their cure."
