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
