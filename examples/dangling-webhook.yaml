# A webhook that points at a Service that does not exist. Kubernetes accepts it, and then fails every attempt
# to create a ConfigMap in the namespace `default`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: config-policy
webhooks:
  - name: check.policy.example.com
    clientConfig:
      service:
        namespace: policy
        name: policy-webhook
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [configmaps]
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: default
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
