# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy pair raises nothing, though one proxy is idle and once stopped the replica
    interval: 1m
    input_series:
      - {series: 'up{job="binlogmend", instance="a"}', values: 1x90}
      - {series: 'binlogmend_primary_up{job="binlogmend", instance="a"}', values: 1x10 0 1x80}
      - {series: 'binlogmend_replicas{job="binlogmend", instance="a", state="live"}', values: 0x90}
      - {series: 'binlogmend_replicas{job="binlogmend", instance="b", state="live"}', values: 1x90}
      - {series: 'binlogmend_replica_stopped{job="binlogmend", instance="a", server_id="2"}', values: 1x90}
      - {series: 'binlogmend_replica_lag_seconds{job="binlogmend", instance="a", server_id="2"}', values: 900x90}
      - {series: 'binlogmend_replica_stopped{job="binlogmend", instance="b", server_id="2"}', values: 0x90}
      - {series: 'binlogmend_replica_lag_seconds{job="binlogmend", instance="b", server_id="2"}', values: 900x5 0x85}
      - {series: 'binlogmend_refused_logins_total{job="binlogmend", instance="a"}', values: 0 3x90}
      - {series: 'binlogmend_repairs_total{job="binlogmend", instance="b", kind="split", evidence="bytes"}', values: 0 7x90}
      - {series: 'binlogmend_replica_gone{job="binlogmend", instance="a", server_id="3"}', values: 1x90}
      - {series: 'binlogmend_replica_gone{job="binlogmend", instance="b", server_id="3"}', values: 0x90}
      - {series: 'binlogmend_replica_waiting{job="binlogmend", instance="b", server_id="3", cause="schema"}', values: 1 stale}
      - {series: 'binlogmend_archive_up{job="binlogmend", instance="b"}', values: 1x10 0 1x80}
      - {series: 'binlogmend_archive_histories_set_aside{job="binlogmend", instance="b"}', values: 0x90}
      - {series: 'binlogmend_witness_failures_total{job="binlogmend", instance="b"}', values: 2x90}
      - {series: 'binlogmend_witness_paused{job="binlogmend", instance="b"}', values: 1x10 0x80}
      - {series: 'binlogmend_failed_heals_total{job="binlogmend", instance="b"}', values: 0 1x90}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="binlogmend", instance="a"}', values: 0x90}
      - {series: 'binlogmend_primary_up{job="binlogmend", instance="b"}', values: 0x90}
      - {series: 'binlogmend_replicas{job="binlogmend", instance="b", state="live"}', values: 0x90}
      - {series: 'binlogmend_replicas{job="binlogmend", instance="b", state="stopped"}', values: 1x90}
      - {series: 'binlogmend_replica_stopped{job="binlogmend", instance="b", server_id="2"}', values: 1x90}
      - {series: 'binlogmend_replica_stopped{job="binlogmend", instance="b", server_id="3"}', values: 0x90}
      - {series: 'binlogmend_replica_lag_seconds{job="binlogmend", instance="b", server_id="3"}', values: 0+60x90}
      - {series: 'binlogmend_refused_logins_total{job="binlogmend", instance="b"}', values: 0+1x90}
      - {series: 'binlogmend_repairs_total{job="binlogmend", instance="b", kind="skip", evidence="rule"}', values: 0+1x90}
      - {series: 'binlogmend_replica_waiting{job="binlogmend", instance="b", server_id="3", cause="disk"}', values: 1x90}
      - {series: 'binlogmend_replica_gone{job="binlogmend", instance="b", server_id="4"}', values: 1x90}
      - {series: 'binlogmend_archive_up{job="binlogmend", instance="b"}', values: 0x90}
      - {series: 'binlogmend_archive_histories_set_aside{job="binlogmend", instance="b"}', values: 1x90}
      - {series: 'binlogmend_witness_failures_total{job="binlogmend", instance="b"}', values: 0+1x90}
      - {series: 'binlogmend_witness_paused{job="binlogmend", instance="b"}', values: 1x90}
      - {series: 'binlogmend_failed_heals_total{job="binlogmend", instance="b"}', values: 0+1x90}
    promql_expr_test:
      - expr: count by (alertname, server_id) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="BinlogmendDown"}', value: 1}
          - {labels: '{alertname="BinlogmendPrimaryAway"}', value: 1}
          - {labels: '{alertname="BinlogmendReplicaStopped", server_id="2"}', value: 1}
          - {labels: '{alertname="BinlogmendReplicaLags", server_id="3"}', value: 1}
          - {labels: '{alertname="BinlogmendReplicaWaits", server_id="3"}', value: 1}
          - {labels: '{alertname="BinlogmendReplicaGone", server_id="4"}', value: 1}
          - {labels: '{alertname="BinlogmendWitnessFails"}', value: 1}
          - {labels: '{alertname="BinlogmendWitnessPaused"}', value: 1}
          - {labels: '{alertname="BinlogmendArchiveFails"}', value: 1}
          - {labels: '{alertname="BinlogmendHistorySetAside"}', value: 1}
          - {labels: '{alertname="BinlogmendHealFails"}', value: 1}
          - {labels: '{alertname="BinlogmendNoReplicas"}', value: 1}
          - {labels: '{alertname="BinlogmendRefusesLogins"}', value: 1}
          - {labels: '{alertname="BinlogmendRuleUsed"}', value: 1}
          - {labels: '{alertname="BinlogmendBadIDs"}', value: 1}

  - name: a job that is not scraped is an alert too
    interval: 1m
    alert_rule_test:
      - alertname: BinlogmendDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: binlogmend, severity: critical}
            exp_annotations: {summary: "A proxy does not answer, or none is scraped."}
