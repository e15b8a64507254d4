apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: binlogmend
spec:
  replicas: 2
  serviceName: binlogmend-pods
  # Neither needs the other, so neither waits for the other to be ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: binlogmend
  template:
    metadata:
      labels:
        app.kubernetes.io/name: binlogmend
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9307"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # or each start would open the archive's files to the group
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: binlogmend
      containers:
        - name: binlogmend
          image: binlogmend
          ports:
            - name: mysql
              containerPort: 3307
            - name: http
              containerPort: 9307
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          # No memory limit: it would have to cover the largest event that the primary may log.
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/binlogmend
              readOnly: true
            - name: data
              mountPath: /var/lib/binlogmend
            - name: spill
              mountPath: /spill
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap:
                  name: binlogmend
              - secret:
                  name: binlogmend
                  items:
                    - key: primary-password
                      path: secrets/primary-password
                    - key: replica-password
                      path: secrets/replica-password
        - name: spill
          emptyDir:
            sizeLimit: 20Gi
  # Each pod has a data_dir of its own, which outlives it.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 16Gi
