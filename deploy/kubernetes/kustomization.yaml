# Checked against Kubernetes' schemas by `make test-package`, but not run on a cluster by any test.
# docs/deploying.md says how to make the image and the secret puku-tls.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: puku
resources: [namespace.yaml, masters.yaml, tservers.yaml]
images:
  - name: puku
    newName: puku # Where you have pushed it.
    newTag: 0.1.0
