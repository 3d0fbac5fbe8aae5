# audit, warn, enforce or strict.
mode: warn
# Overrides the mode for single checks, e.g. {no-endpoints: warn}: deny, warn, audit or "off".
actions: {}
# How long a new Service or namespace is given to come up.
grace: 5m
# Field managers of tools that send CRDs before Services. Empty: the built-in list.
installers: []

admission:
  # false runs the continuous audit alone, with nothing in the write path.
  enabled: true
  # The policy gate. It is left out anyway before Kubernetes 1.30.
  policy: true

image:
  repository: undangle
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

replicas: 2

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 192Mi}

ports:
  https: 10250
  metrics: 8080

# Replaces the name of every object, which is otherwise derived from the release's.
fullnameOverride: ""
# Renders plain manifests that include their Namespace, for use without Helm.
standalone: false
