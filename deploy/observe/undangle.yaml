# Generated from deploy/chart by `cargo xtask codegen`. Do not edit.
---
# Source: undangle/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
    pod-security.kubernetes.io/enforce: restricted

---
# Source: undangle/templates/disruption.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A guard that is broken must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: undangle
      app.kubernetes.io/instance: "undangle"

---
# Source: undangle/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
---
# Source: undangle/templates/report.yaml
# The server writes here what `undangle report` shows. With no data in the manifest, an upgrade keeps the record.
apiVersion: v1
kind: ConfigMap
metadata:
  name: undangle-report
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"

---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undangle
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [services, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
  # The API server's own counts of failed calls.
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undangle
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undangle
subjects:
  - kind: ServiceAccount
    name: undangle
    namespace: "undangle-system"
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit a creation to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [undangle]
    verbs: [get, update]
  # What `undangle report` shows.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [undangle-report]
    verbs: [get, patch]
---
# Source: undangle/templates/rbac.yaml
# Kubernetes keeps the Events of cluster-scoped objects in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: undangle-events
  namespace: default
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch, list]
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: undangle
subjects:
  - kind: ServiceAccount
    name: undangle
    namespace: "undangle-system"
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: undangle-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: undangle-events
subjects:
  - kind: ServiceAccount
    name: undangle
    namespace: "undangle-system"

---
# Source: undangle/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
  ports:
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}

---
# Source: undangle/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: undangle
      app.kubernetes.io/instance: "undangle"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: undangle
        app.kubernetes.io/name: undangle
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: undangle
      # The variables of a Service named undangle would begin with UNDANGLE_, and be read as flags.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # Not a second spread constraint: the scheduler would ignore both on nodes that have no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/instance: undangle
                    app.kubernetes.io/name: undangle
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/instance: undangle
              app.kubernetes.io/name: undangle
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: undangle
          image: "undangle:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - name: UNDANGLE_MODE
              value: "warn"
            - name: MALLOC_MMAP_THRESHOLD_
              value: "4194304"
            - name: UNDANGLE_LOG_LEVEL
              value: "info"
            - name: UNDANGLE_GATES
              value: "none"
            - name: UNDANGLE_PORT
              value: "10250"
            - name: UNDANGLE_METRICS_PORT
              value: "8080"
            - name: UNDANGLE_NAME
              value: undangle
            # A fieldRef is atomic: without its default apiVersion, server-side apply sees a change each time.
            - name: UNDANGLE_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            - name: UNDANGLE_IDENTITY
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
          ports:
            - {name: metrics, containerPort: 8080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
