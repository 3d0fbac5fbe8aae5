{{/*
The policy's warning about `self-deadlock` and `blocks-system`, where the write alone proves one. The policy knows no
label of a pod or a namespace, so a webhook that selects by one, or has a matchCondition, is left to the audit.
*/}}

{{/* Whether a `webhook` is called whatever the object and the user are. */}}
{{- define "undangle.cel.unconditional" -}}
(webhook.failurePolicy == 'Fail' || webhook.timeoutSeconds > 3) && has(webhook.clientConfig.service) && !has(webhook.matchConditions)
  && !has(webhook.objectSelector.matchLabels) && !has(webhook.objectSelector.matchExpressions)
{{- end }}

{{/* Whether a `webhook` has a rule for one of the `.operations` on one of the `.resources` of the `.group`, in that `.scope`. */}}
{{- define "undangle.cel.hasRule" -}}
webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', '{{ .scope }}']
  && rule.resources.exists(it, it in {{ toJson .resources }})
  && rule.apiGroups.exists(it, it in ['*', '{{ .group }}']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
  && rule.operations.exists(it, it in ['*', {{ .operations }}]))
{{- end }}

{{/* Whether a `webhook` selects the namespace that the given expression names, by nothing but that name. */}}
{{- define "undangle.cel.selects" -}}
webhook.namespaceSelector.?matchLabels.orValue({}).all(key,
  key == 'kubernetes.io/metadata.name' && webhook.namespaceSelector.matchLabels[key] == {{ . }})
&& webhook.namespaceSelector.?matchExpressions.orValue([]).all(it, it.key == 'kubernetes.io/metadata.name'
  && (it.operator in ['In', 'Exists']) == (!has(it.values) || {{ . }} in it.values))
{{- end }}

{{/* A quick test that lets most writes skip the rest. */}}
{{- define "undangle.cel.mayBeRisky" -}}
params.spec.state == 'Active' && params.spec.settings.mode != 'audit' && object.?webhooks.orValue([]).exists(webhook,
  {{- include "undangle.cel.unconditional" . | nindent 2 }}
  && webhook.?rules.orValue([]).exists(rule, rule.resources.exists(it, it.split('/')[0] in ['*', 'pods', 'nodes', 'leases']))
  && [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].exists(key,
    {{ include "undangle.cel.owns" "key" }}))
{{- end }}

{{/* For each webhook of the given list that has such a risk: its check, and what it blocks, which is nothing if it fails open. */}}
{{- define "undangle.cel.risksOf" -}}
{{- $pods := dict "scope" "Namespaced" "group" "" "resources" (list "*" "*/*" "pods" "pods/*") "operations" "'CREATE'" -}}
{{- $bindings := merge (dict "resources" (list "pods/binding" "*/binding")) $pods -}}
{{- $nodes := dict "scope" "Cluster" "group" "" "resources" (list "*" "*/*" "nodes" "nodes/*") "operations" "'CREATE', 'UPDATE'" -}}
{{- $leases := dict "scope" "Namespaced" "group" "coordination.k8s.io" "resources" (list "*" "*/*" "leases" "leases/*") "operations" "'UPDATE'" -}}
{{ . }}.filter(webhook, {{ include "undangle.cel.unconditional" . }})
.map(webhook, [{{ include "undangle.cel.hasRule" $pods }} ? 'creation'
  : {{ include "undangle.cel.hasRule" $bindings | indent 2 | trim }} ? 'scheduling' : ''].map(step,
  [{{ include "undangle.cel.hasRule" $leases | indent 2 | trim }}
    && ['kube-system', 'kube-node-lease'].exists(system, {{ include "undangle.cel.selects" "system" | indent 4 | trim }})
  ].map(onLeases, webhook.failurePolicy == 'Ignore' ? (onLeases ? ['blocks-system', ''] : ['', ''])
  : step != '' && {{ include "undangle.cel.selects" "webhook.clientConfig.service.namespace" | indent 2 | trim }}
    && !('self-deadlock' in variables.ignoredChecks)
    ? ['self-deadlock', 'the ' + step + ' of its own pods']
  : {{ include "undangle.cel.hasRule" $nodes | indent 2 | trim }}
    ? ['blocks-system', 'Nodes']
  : onLeases ? ['blocks-system', "the system's Leases"]
  : step != '' && {{ include "undangle.cel.selects" "'kube-system'" | indent 2 | trim }}
    ? ['blocks-system', 'pods in kube-system']
  : ['', ''])[0]).map(found, {'check': found[0], 'blocks': found[1], 'webhook': string(webhook.name),
    'key': string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)})[0])
.filter(risk, risk.check != '')
{{- end }}

{{- define "undangle.cel.risks" -}}
- name: oldRisks
  expression: |-
    {{- include "undangle.cel.risksOf" "variables.oldWebhooks" | nindent 4 }}
# An upgrade, or the injection of a caBundle, does not repeat the warning.
- name: newRisks
  expression: |-
    params.spec.state != 'Active' || variables.settings.mode == 'audit' || 'true' in variables.ignoredChecks ? [] :
    {{- include "undangle.cel.risksOf" "object.webhooks" | nindent 4 }}
    .filter(risk, !(risk.check in variables.ignoredChecks) && !(risk in variables.oldRisks)
      && {{ include "undangle.cel.possible" "risk.key" }} && risk.key != 'default/kubernetes')
# Only the first gets one, from the shard that knows whether its Service is an ExternalName, which has no pods.
- name: riskWarnings
  expression: |-
    (size(variables.newRisks) == 0 ? [] : [variables.newRisks[0]]).filter(risk, {{ include "undangle.cel.owns" "risk.key" }}
      && !(risk.check == 'self-deadlock' && '*' in {{ include "undangle.cel.listed" "string(risk.key)" }}))
    .map(risk, string(risk.check + ': ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + risk.webhook
      + (risk.blocks == '' ? ": it can hold up each write of the system's Leases for over 3 s" : ': it fails closed on ' + risk.blocks)
      + (risk.blocks == '' ? ', so if its backend hangs, controllers lose their leader election. Exclude these Leases'
          + ' with narrower rules or a namespaceSelector, or set timeoutSeconds to 3 or less.'
        : risk.check == 'self-deadlock'
        ? ', so once all of these pods are gone, no new one can start. Exclude namespace ' + risk.key.split('/')[0]
          + ' with a namespaceSelector.'
        : ', so if its backend goes down, the cluster may be unable to recover by itself. Exclude these objects with'
          + ' narrower rules or a namespaceSelector, or set failurePolicy: Ignore.')))
{{- end }}
