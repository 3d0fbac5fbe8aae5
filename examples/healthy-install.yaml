# A healthy install. Like most installs, it creates its webhook configuration before the webhook's pod is ready.
# undangle admits it, even in `enforce` mode.
apiVersion: v1
kind: Namespace
metadata:
  name: labeller
---
apiVersion: v1
kind: Service
metadata:
  namespace: labeller
  name: labeller
spec:
  selector:
    app: labeller
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: labeller
  name: labeller
spec:
  selector:
    matchLabels:
      app: labeller
  template:
    metadata:
      labels:
        app: labeller
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: labeller
          image: registry.example.com/labeller:1.0
          ports:
            - name: https
              containerPort: 8443
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: labeller
webhooks:
  - name: label.labeller.example.com
    clientConfig:
      service:
        namespace: labeller
        name: labeller
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [jobs]
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
