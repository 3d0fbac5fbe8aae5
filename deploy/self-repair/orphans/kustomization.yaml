apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - undangle.yaml
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: undangle, namespace: undangle-system}
      spec:
        template:
          spec:
            containers:
              - name: undangle
                env:
                  - {name: UNDANGLE_SELF_REPAIR, value: "orphans"}
