# A webhook that checks deletions of ConfigMaps, and whose Service no longer exists. If you delete the namespace
# `shop`, its ConfigMap cannot be deleted, so the namespace stays in Terminating.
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
