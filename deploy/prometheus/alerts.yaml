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

      - alert: BinlogmendReplicaWaits
        expr: binlogmend_replica_waiting == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Replica {{ $labels.server_id }} is sent nothing ({{ $labels.cause }}). `binlogmend status` says why."

      - alert: BinlogmendReplicaGone
        expr: binlogmend_replica_gone == 1 unless on (job, server_id) binlogmend_replica_gone == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.server_id }} has disconnected, and reads from no proxy."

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

      - alert: BinlogmendWitnessFails
        expr: increase(binlogmend_witness_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The witness could not settle twins. `binlogmend status` says why."

      - alert: BinlogmendWitnessPaused
        expr: binlogmend_witness_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The witness's SQL thread is stopped. Run START SLAVE there."

      - alert: BinlogmendArchiveFails
        expr: binlogmend_archive_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The archive cannot be written or has a damaged file, so what it lacks is served from the primary."

      - alert: BinlogmendHistorySetAside
        expr: binlogmend_archive_histories_set_aside > 0
        labels: {severity: warning}
        annotations:
          summary: "The primary's binlog was replaced. The archive has set the old one aside, and may have its only copy."

      - alert: BinlogmendHealFails
        expr: increase(binlogmend_failed_heals_total[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tables with id 0 cannot be flushed on the primary. The log says why."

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
