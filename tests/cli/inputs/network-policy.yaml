# For the pods in fixtures/backend.yaml. It opens the Service's port, and not theirs.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: https-only, namespace: bank}
spec:
  podSelector: {}
  ingress:
    - ports: [{port: 443}]
