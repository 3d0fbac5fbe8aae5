# A webhook for deletions whose Service is gone, and a namespace that it will keep from being deleted.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: prices
  namespace: shop
  labels:
    example.com/protected: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: deletion-policy
webhooks:
  - name: deletions.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: policy, name: engine}
    objectSelector:
      matchLabels:
        example.com/protected: "true"
    rules:
      - operations: [DELETE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
