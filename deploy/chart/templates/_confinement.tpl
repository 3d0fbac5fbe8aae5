{{/*
What undangle's account may do to other products' objects. Lists of one field are compared, because CEL cannot pair the
entries of two lists. `[VALUE].all(name, BODY)` gives a value a name.
*/}}

{{/* The names and expressions of the conditions undangle.dev/own-pods in the given list of webhooks. */}}
{{- define "undangle.cel.ownPods" -}}
{{ . }}.map(webhook, [string(webhook.name)] + webhook.?matchConditions.orValue([])
  .filter(it, it.name == 'undangle.dev/own-pods').map(it, string(it.expression))).filter(pair, size(pair) == 2)
{{- end }}

{{- define "undangle.cel.sameField" -}}
variables.new.map(webhook, webhook[?field]) == variables.old.map(webhook, webhook[?field])
{{- end }}

{{- define "undangle.cel.confinement" -}}
{{- /* The condition's text with every string in double quotes emptied. A test keeps the file up to date. */}}
{{- $form := .files.Get "files/own-pods-form.json" | fromJson -}}
variables:
  - name: isUpdate
    expression: request.operation == 'UPDATE'
  - name: new
    expression: dyn(object).?webhooks.orValue([])
  - name: old
    expression: dyn(oldObject).?webhooks.orValue([])
  - name: mayRepair
    expression: oldObject.metadata.?annotations[?'undangle.dev/self-repair'].orValue('on') == 'on'
  - name: oldConditions
    expression: |-
      {{- include "undangle.cel.ownPods" "variables.old" | nindent 6 }}
  - name: addedConditions
    expression: |-
      {{- include "undangle.cel.ownPods" "variables.new" | nindent 6 }}
      .filter(pair, !(pair in variables.oldConditions)).map(pair, pair[1])
validations:
  - message: undangle may delete only an APIService that has a Service and is not Available, and only for selfRepair orphans.
    reason: Forbidden
    expression: |-
      variables.isUpdate || {{ .orphans }} && variables.mayRepair && has(dyn(oldObject).spec.service)
        && !dyn(oldObject).?status.?conditions.orValue([]).exists(it, it.type == 'Available' && it.status == 'True')
  - message: Of another product's metadata, undangle may change only the annotation undangle.dev/unblocked.
    reason: Forbidden
    expression: |-
      !variables.isUpdate
      || ['labels', 'ownerReferences', 'finalizers'].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      && [object.metadata, oldObject.metadata].all(one, one.?annotations.orValue({}).all(key, key == 'undangle.dev/unblocked'
        || object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key]))
  - message: Of another product's webhooks, undangle may change only failurePolicy and the matchCondition undangle.dev/own-pods.
    reason: Forbidden
    expression: |-
      !variables.isUpdate || size(variables.new) == size(variables.old)
      {{- $fields := list "name" "clientConfig" "rules" "matchPolicy" "namespaceSelector" "objectSelector" }}
      {{- $fields = concat $fields (list "sideEffects" "timeoutSeconds" "admissionReviewVersions" "reinvocationPolicy") }}
      && [{{ toJson $fields }}].all(known,
        known.all(field, {{ include "undangle.cel.sameField" . }})
        && (variables.new + variables.old).all(one, one.all(field, field in known || field in ['failurePolicy', 'matchConditions']
          || {{ include "undangle.cel.sameField" . }})))
      && variables.new.map(webhook, webhook.?matchConditions.orValue([]).filter(it, it.name != 'undangle.dev/own-pods'))
        == variables.old.map(webhook, webhook.?matchConditions.orValue([]).filter(it, it.name != 'undangle.dev/own-pods'))
  - message: undangle may set Ignore only for selfRepair orphans, and not on an object that has opted out.
    reason: Forbidden
    expression: |-
      !variables.isUpdate || {{ .orphans }} && variables.mayRepair
      || [variables.old.filter(webhook, webhook.failurePolicy == 'Ignore').map(webhook, webhook.name)].all(open,
        variables.new.all(webhook, webhook.failurePolicy == 'Fail' || webhook.name in open))
  - message: undangle may set Fail only on a webhook that the annotation undangle.dev/unblocked records.
    reason: Forbidden
    expression: |-
      !variables.isUpdate
      || [variables.new.filter(webhook, webhook.failurePolicy == 'Ignore').map(webhook, webhook.name)].all(open,
        variables.old.all(webhook, webhook.failurePolicy == 'Fail' || webhook.name in open
          || string(oldObject.metadata.?annotations[?'undangle.dev/unblocked'].orValue('')).contains('"' + webhook.name + '":{')))
  - message: undangle may add a matchCondition only for selfRepair deadlocks, and not to an object that has opted out.
    reason: Forbidden
    expression: "!variables.isUpdate || size(variables.addedConditions) == 0 || {{ .deadlocks }} && variables.mayRepair"
  # With no backslash, a string in double quotes cannot hold code. So only the text around those strings is compared.
  - message: The matchCondition undangle.dev/own-pods does not have the form that undangle writes.
    reason: Forbidden
    expression: |-
      !variables.isUpdate || variables.addedConditions.all(text, !text.contains('\\') && [text.split('\n', 2)].all(lines,
        lines[0].startsWith('// ') && size(lines) == 2
        && [lines[1].findAll('(^|")[^"]*("|$)').join('')].all(form, form.endsWith({{ toJson $form.end }})
          && [form.substring(0, size(form) - {{ len $form.end }}).split({{ toJson $form.clauseStart }})].all(parts,
            parts[0] == {{ toJson $form.start }}
            && parts.all(part, part == parts[0] && parts.exists_one(other, other == part)
              || part.substring(size(part.find({{ toJson $form.labelsPattern }}))) in {{ toJson $form.clauseEnds }})))))
{{- end }}
