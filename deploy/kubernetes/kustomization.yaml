# Set the image here, primary.address in config.yaml and the passwords in secret.yaml, then:
#
#   kubectl apply --kustomize .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  - name: binlogmend
    newName: registry.example.com/binlogmend
    newTag: latest
labels:
  - pairs:
      app.kubernetes.io/name: binlogmend
    includeSelectors: true
resources:
  - statefulset.yaml
  - service.yaml
  - disruption-budget.yaml
  - secret.yaml
# The map's name ends in a digest of the file, so a changed config replaces the pods, one at a time.
configMapGenerator:
  - name: binlogmend
    files: [config.yaml]
