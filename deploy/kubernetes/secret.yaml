# The proxy refuses to start while these are empty. To keep passwords out of
# files, make this Secret in another way and drop it from kustomization.yaml.
apiVersion: v1
kind: Secret
metadata:
  name: binlogmend
stringData:
  primary-password: ""
  replica-password: ""
