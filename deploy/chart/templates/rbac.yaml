{{- $name := include "undangle.name" . }}
{{- $gates := include "undangle.gates" . }}
{{- $builtIn := and .Values.admission.enabled (eq .Values.tls.source "builtIn") -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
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
  {{- if include "undangle.on" (list .Values.audit "calls") }}
  # The API server's own counts of failed calls.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  {{- end }}
  {{- if include "undangle.backends" . }}
  # For breaks-reference: which pods and workloads are behind a Service, and whether a pod's node is cordoned.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}-backends]
    verbs: [patch]
  {{- end }}
  {{- if ne $gates "none" }}
  # The fence's rules, the policy's canary, which Services skip undangle and, unless someone else writes it, the caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}-fence{{ if or $builtIn (eq $gates "both") (include "undangle.tls.caKey" .) }}, {{ $name }}{{ end }}]
    verbs: [patch]
  {{- end }}
  {{- if eq $gates "both" }}
  - apiGroups: [undangle.dev]
    resources: [backendindexes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [undangle.dev]
    resources: [backendindexes/status]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a creation to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  {{- if ne $gates "none" }}
  # The webhook's canary, which is always a dry run.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name }}]
    verbs: [patch]
  # What `undangle allow` writes. With the admission plugin OwnerReferencesPermissionEnforcement, as on OpenShift, giving it
  # an owner needs `delete`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-exemptions]
    verbs: [get, list, watch, patch, delete]
  {{- end }}
  {{- if include "undangle.on" (list .Values.report "enabled") }}
  # What `undangle report` shows.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-report]
    verbs: [get, patch]
  {{- end }}
  {{- if $builtIn }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    verbs: [get, list, watch, patch]
  {{- end }}
---
# Kubernetes keeps the Events of cluster-scoped objects in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-events
  namespace: default
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch, list]
{{- range list (list "ClusterRole" $name "") (list "Role" $name .Release.Namespace) (list "Role" (print $name "-events") "default") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 0 }}Binding
metadata:
  name: {{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "undangle.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 0 }}
  name: {{ index . 1 }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
