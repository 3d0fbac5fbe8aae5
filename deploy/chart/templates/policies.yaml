{{- define "undangle.paramRef" -}}
paramRef:
  selector:
    matchLabels:
      undangle.dev/instance: {{ include "undangle.name" . }}
  parameterNotFoundAction: Allow
{{- end }}

{{- if eq (include "undangle.gates" .) "both" }}
{{- $name := include "undangle.name" . }}
{{- /* One binding cannot both deny and warn, so there are two policies. */}}
{{- range $action := list "Deny" "Warn" }}
{{- $deny := eq $action "Deny" }}
{{- $policy := $deny | ternary $name (print $name "-warn") }}
{{- $groups := $deny | ternary 1 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
  labels:
    {{- include "undangle.labels" $ | nindent 4 }}
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: undangle.dev/v1, kind: BackendIndex}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [CREATE, UPDATE]
        scope: Cluster
  matchConditions:
    - name: shard-may-have-a-finding
      expression: |-
        {{- if $deny }}
        (params.spec.settings.actions.exists(check, params.spec.settings.actions[check] == 'deny')
          || {{ include "undangle.cel.canary" . }}) &&
        {{- end }}
        {{- include "undangle.cel.needed" . | nindent 8 }}
        {{- if not $deny }}
        || {{ include "undangle.cel.mayBeRisky" . | indent 8 | trim }}
        || {{ include "undangle.cel.mayEmptyABundle" . | indent 8 | trim }}
        {{- end }}
  variables:
    {{- include "undangle.cel.verdicts" . | nindent 4 }}
    {{- $filter := $deny | ternary "verdict.action == 'deny'" "true" }}
    {{- include "undangle.cel.messages" (dict "groups" $groups "filter" $filter "flags" (include "undangle.flags" $)) | nindent 4 }}
    {{- if not $deny }}
    - name: warnings
      expression: variables.messages.filter(m, m.action == 'warn' && m.shown != 'nothing').map(m, string(m[m.shown]))
    {{- include "undangle.cel.risks" . | nindent 4 }}
    {{- include "undangle.cel.bundles" . | nindent 4 }}
    {{- end }}
  validations:
    {{- if $deny }}
    - expression: size(variables.shown) == 0
      messageExpression: "size(variables.shown) == 0 ? '' : string(variables.messages[0].message)"
      # On `Invalid`, the default, `kubectl apply --force` and Flux would delete the live object and try again.
      reason: Forbidden
    {{- else }}
    {{- range $n := until $groups }}
    - expression: size(variables.shown) == 0 || size(variables.warnings) <= {{ $n }}
      messageExpression: "size(variables.shown) == 0 || size(variables.warnings) <= {{ $n }} ? '' : variables.warnings[{{ $n }}]"
    {{- end }}
    - expression: "!variables.ungroupedAfter{{ $groups }}.exists(item, item.verdict.action == 'warn' && item.shown == 'message')"
      message: More findings are not shown; `undangle scan` lists them.
    {{- range list "riskWarnings" "bundleWarnings" }}
    - expression: size(variables.{{ . }}) == 0
      messageExpression: "size(variables.{{ . }}) == 0 ? '' : variables.{{ . }}[0]"
    {{- end }}
    - expression: params.spec.state != 'Full' || params.spec.settings.mode == 'audit'
      message: undangle's index is full, so a reference went unchecked; see `undangle status`.
  auditAnnotations:
    {{- range list "service-missing" "port-missing" "no-endpoints" }}
    - key: {{ . }}
      valueExpression: >-
        size(variables.shown) == 0 ? ''
        : variables.messages.filter(m, m.check == '{{ . }}').map(m, string(m.message)).join(' ')
    {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
  labels:
    {{- include "undangle.switchedLabels" $ | nindent 4 }}
spec:
  policyName: {{ $policy }}
  validationActions: [{{ $action }}]
  {{- include "undangle.paramRef" $ | nindent 2 }}
{{- end }}
---
# The API server counts failed validations for each binding. This one leaves out the canaries, so its count is that of
# the rejected writes, which `undangle report` shows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-count
  labels:
    {{- include "undangle.switchedLabels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Audit]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    excludeResourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations]
        resourceNames: [{{ $name }}-fence]
        operations: [UPDATE]
        scope: Cluster
  {{- include "undangle.paramRef" $ | nindent 2 }}
{{- end }}
