# audit, warn, enforce or strict.
mode: warn
# Overrides the mode for single checks, e.g. {no-endpoints: warn}: deny, warn, audit or "off".
actions: {}
# How long a new Service or namespace is given to come up.
grace: 5m
# Field managers of tools that send CRDs before Services. Empty: the built-in list.
installers: []
# Allowances to turn off, e.g. [empty-crd]: any but unchanged and unconfirmed.
withoutAllowances: []
# Services whose references are never rejected, e.g. [{service: dapr-system/*, reason: its operator repairs them}].
exemptions: []
# Reject only references to Services in these namespaces, and warn about the rest. Empty: all namespaces.
enforceOnly: []
# Show writers a short notice for what is normal during an install.
notices: true
# What the server repairs by itself: orphans, deadlocks, or both. It changes other products' objects: read
# docs/self-repair.md first.
selfRepair: []
# error, warn, info or debug.
logLevel: info
# Variables for the other flags of `undangle serve`, as in a container's env.
extraEnv: []

admission:
  # false runs the continuous audit alone, with nothing in the write path.
  enabled: true
  # The ValidatingAdmissionPolicy that checks webhook configurations. It is left out anyway before Kubernetes 1.30.
  policy: true
  # Warn when a change to a Service, a workload or a pod takes the last backend from a reference (breaks-reference).
  # false removes that webhook and its permissions to read pods, workloads and nodes.
  backends: true

audit:
  # Read the API server's counts of failed calls (calls-failing). false removes the permission to get /metrics.
  calls: true
  # Check each backend's serving certificate with a TLS handshake (cert-expiring, tls-mismatch).
  certificates: true

report:
  # Keep the record of rejected writes that `undangle report` shows, in one ConfigMap.
  enabled: true

image:
  repository: undangle
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., which pins the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

tls:
  # builtIn, certManager or secret.
  source: builtIn
  certManager:
    # {name, kind, group}. Empty: the chart makes an Issuer with a CA of its own.
    issuerRef: {}
  secret:
    # A Secret with tls.crt and tls.key, in the release's namespace.
    name: ""
    # Its key for the CA, which undangle writes into the caBundle. Empty: someone else writes that.
    caKey: ca.crt

replicas: 2
# Empty: add a pod before one goes or, with hostNetwork, the other way round.
strategy: {}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# No CPU limit, because throttling would delay writes.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}

podLabels: {}
podAnnotations: {}
# On GKE, a system-* class needs a ResourceQuota in the namespace.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Empty: the replicas prefer different nodes.
affinity: {}
# One without a labelSelector gets that of undangle's pods.
topologySpreadConstraints:
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}

# For a control plane that cannot reach pods. The kubelet has port 10250 there, so set ports.https too.
hostNetwork: false
# The pod's ports. The Service's are always 443 and 8080.
ports:
  https: 10250
  metrics: 8080

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  skip: []
# A ConfigMap for Grafana's dashboard sidecar.
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# Replaces the name of every object, which is otherwise derived from the release's. At most 56 characters.
fullnameOverride: ""
# Renders plain manifests that include their Namespace, for use without Helm.
standalone: false
