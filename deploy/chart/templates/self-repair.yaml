{{- with .Values.selfRepair }}
{{- if not (semverCompare ">=1.30.0-0" $.Capabilities.KubeVersion.Version) }}
{{- fail "selfRepair needs Kubernetes 1.30 or later, for the ValidatingAdmissionPolicy that confines its permissions" }}
{{- end }}
{{- $account := include "undangle.name" $ }}
{{- $name := print $account "-self-repair" }}
{{- $orphans := has "orphans" . }}
{{- /* Not undangle's usual name label: deleting policy bindings by that label must not leave the permissions unconfined. */}}
{{- $policyLabels := set (include "undangle.labels" $ | fromYaml) "app.kubernetes.io/name" "undangle-self-repair" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- toYaml $policyLabels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [UPDATE]
        scope: Cluster
      - apiGroups: [apiregistration.k8s.io]
        apiVersions: [v1]
        resources: [apiservices]
        operations: [DELETE]
        scope: Cluster
  matchConditions:
    - name: is-undangle
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:{{ $account }}'
    - name: not-its-own-object
      expression: >-
        request.resource.resource != 'validatingwebhookconfigurations'
        || !(request.name in ['{{ $account }}', '{{ $account }}-fence', '{{ $account }}-backends'])
  {{- include "undangle.cel.confinement" (dict "orphans" $orphans "deadlocks" (has "deadlocks" .) "files" $.Files) | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- toYaml $policyLabels | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "undangle.labels" $ | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [update]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
  {{- if $orphans }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [delete]
  # To confirm that nothing has replaced a deleted workload.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "undangle.switchedLabels" $ | nindent 4 }}
  annotations:
    # Argo CD then creates it after the policy, and deletes it before.
    argocd.argoproj.io/sync-wave: "1"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- if $orphans }}
---
# The server writes here a backup of each APIService that it deletes. With no data in the manifest, an upgrade keeps them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" $ | nindent 4 }}
  annotations:
    # They are needed for `undangle restore` after self-repair is turned off.
    helm.sh/resource-policy: keep
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
