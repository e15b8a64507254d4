apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: binlogmend
spec:
  maxUnavailable: 1
  # Both pods may be unready while the primary is away, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: binlogmend
