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
    - name: shard-owns-a-reference
      expression: |-
        params.spec.state != 'Staging' && has(object.webhooks) && object.webhooks.exists(w, has(w.clientConfig.service)
          && [w.clientConfig.service.namespace + '/' + w.clientConfig.service.name].exists(key,
            {{ include "undangle.cel.owns" "key" }}))
  variables:
    {{- include "undangle.cel.variables" (dict "groups" $groups "keep" ($deny | ternary "v.action == 3" "true")) | nindent 4 }}
    {{- if not $deny }}
    - name: warnings
      expression: variables.messages.filter(m, m.action == 2).map(m, string(m.text))
    {{- end }}
  validations:
    {{- if $deny }}
    - expression: size(variables.verdicts0) == 0
      messageExpression: string(variables.messages[0].text)
      # On `Invalid`, the default, `kubectl apply --force` and Flux would delete the live object and try again.
      reason: Forbidden
    {{- else }}
    {{- range $n := until $groups }}
    - expression: size(variables.verdicts0) == 0 || size(variables.warnings) <= {{ $n }}
      messageExpression: "size(variables.verdicts0) == 0 ? '' : variables.warnings[{{ $n }}]"
    {{- end }}
    - expression: "!variables.verdicts{{ $groups }}.exists(v, v.action == 2)"
      message: More findings are not shown; `undangle scan` lists them.
    - expression: params.spec.state != 'Full' || params.spec.settings.mode == 'audit'
      message: undangle's index is full, so a reference went unchecked; see `undangle status`.
  auditAnnotations:
    {{- range list "service-missing" "port-missing" "no-endpoints" }}
    - key: {{ . }}
      valueExpression: >-
        size(variables.verdicts0) == 0 ? ''
        : variables.messages.filter(m, m.check == '{{ . }}').map(m, string(m.text)).join(' ')
    {{- end }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
  labels:
    {{- include "undangle.labels" $ | nindent 4 }}
spec:
  policyName: {{ $policy }}
  validationActions: [{{ $action }}]
  paramRef:
    selector:
      matchLabels:
        undangle.dev/instance: {{ $name }}
    parameterNotFoundAction: Allow
{{- end }}
{{- end }}
