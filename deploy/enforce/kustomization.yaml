apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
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
                  - {name: UNDANGLE_MODE, value: enforce}
