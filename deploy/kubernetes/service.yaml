apiVersion: v1
kind: Service
metadata:
  name: binlogmend
spec:
  selector:
    app.kubernetes.io/name: binlogmend
  ports:
    - name: mysql
      port: 3306
      targetPort: mysql
---
# Gives each proxy a name, such as binlogmend-0.binlogmend-pods, for its status page and for a witness.
apiVersion: v1
kind: Service
metadata:
  name: binlogmend-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: binlogmend
  ports:
    - name: mysql
      port: 3307
    - name: http
      port: 9307
