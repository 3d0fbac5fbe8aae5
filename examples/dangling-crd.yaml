# A CRD whose conversion webhook points at a Service that does not exist. Kubernetes accepts it. Once a Widget
# is stored, reading Widgets as v2 fails, and the namespace of that Widget cannot be deleted.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Widget
    plural: widgets
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service:
          namespace: widgets
          name: widget-converter
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
    - name: v2
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
