apiVersion: v1
kind: Namespace
metadata:
  name: puku
  labels:
    pod-security.kubernetes.io/enforce: restricted
