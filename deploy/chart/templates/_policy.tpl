{{/*
The CEL of the ValidatingAdmissionPolicy. It gives the same verdicts and messages as src/judge/admission, which the test
guard::gates_agree checks.
It runs once for each shard of the index, as `params`, and uses nothing that Kubernetes 1.30 lacks.

CEL has no `let`, so `[VALUE].map(name, BODY)[0]` gives a value a name. A value that may be absent is a list of one or
none. `dyn` lets one map hold values of several types.
*/}}

{{/* Whether the shard owns the key that the given expression makes. */}}
{{- define "undangle.cel.owns" -}}
{{ . }} >= params.spec.range.from && (params.spec.range.to == '' || {{ . }} < params.spec.range.to)
{{- end }}

{{/* Whether a Service can have the key. No other key is searched for, or put into a command. */}}
{{- define "undangle.cel.possible" -}}
{{ . }}.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$')
{{- end }}

{{/* The listed entry of a possible key, in a list that is empty if there is none. */}}
{{- define "undangle.cel.listed" -}}
[params.spec.services.split('\n' + {{ . }} + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])
{{- end }}

{{/* All that the shard says of a reference's Service and of its namespace. */}}
{{- define "undangle.cel.lookup" -}}
[params.spec.pending.filter(id, id.startsWith({{ . }}.service.namespace + '/'))].map(ids, {
  'listed': dyn(!{{ . }}.isPossible ? [] :
    {{ include "undangle.cel.listed" (printf "string(%s.key)" .) }}),
  'pending': dyn(ids.filter(id, {{ . }}.isPossible && id.startsWith({{ . }}.key + ' ')).map(id, params.spec.pending[id])),
  'wildcardPorts': dyn(ids.filter(id, id.contains('/* ')).map(id, string(params.spec.pending[id])).join(',').split(',')),
  'namespaceCreated': dyn(([int(params.spec.namespaces[?{{ . }}.service.namespace].orValue(0))]
    + ids.filter(id, id.contains('/ ')).map(id, int(params.spec.pending[id]))).max())
})[0]
{{- end }}

{{/* Any text as printable ASCII of bounded length. */}}
{{- define "undangle.cel.printable" -}}
({{ . }}.matches('^[ -~]{0,100}$') ? {{ . }}
  : {{ . }}.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))
{{- end }}

{{/* Whether the field manager that the given expression names is Helm, Argo CD or Flux. */}}
{{- define "undangle.cel.isUnattended" -}}
{{ include "undangle.table.unattendedPrefixes" . }}.exists(prefix, {{ . }}.startsWith(prefix)) || {{ . }} in
  {{ include "undangle.table.unattendedInstallers" . }}
{{- end }}

{{/* A canary is undangle's self-test: a dry run that is checked like a real write in `enforce`, whatever the settings. */}}
{{- define "undangle.cel.canary" -}}
request.dryRun && object.metadata.?annotations[?'undangle.dev/canary'].hasValue()
{{- end }}

{{/*
Whether this shard may have a finding. If not, the write skips the other expressions, which are evaluated several times.
A look-up costs as much as the shard is long, so a large configuration skips this shortcut.
*/}}
{{- define "undangle.cel.needed" -}}
params.spec.state != 'Staging' && has(object.webhooks) && object.webhooks.exists(webhook, has(webhook.clientConfig.service)
  && [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].exists(key,
    {{ include "undangle.cel.owns" "key" }}
    && !(size(object.webhooks) <= 30 && {{ include "undangle.cel.possible" "key" }}
      && {{ include "undangle.cel.listed" "key" }}
        .exists(entry, string(webhook.clientConfig.service.port) in entry.split(',')))))
{{- end }}

{{/* The allowance `unchanged`, for a `finding`. A webhook that `no-rules` let in is judged when it gets its first rules.
An installer that sets `Fail` again after `fix --unblock` only puts back what was there. */}}
{{- define "undangle.cel.unchanged" -}}
finding.oldWebhook.exists(old, (finding.reference.failsOpen || old.failurePolicy != 'Ignore'
    || string(oldObject.metadata.?annotations[?'undangle.dev/unblocked'].orValue('')).contains('"' + old.name + '":{'))
  && ['namespace', 'name', 'port'].all(field, old.clientConfig.service[field] == finding.reference.service[field])
  && !(finding.reference.hasRules && size(old.?rules.orValue([])) == 0 && 'no-rules' in variables.allowancesOn))
{{- end }}

{{/* The allowance `pods-not-ready`, for a `finding`: the port has pods, and the write replaces no reference that worked. */}}
{{- define "undangle.cel.podsNotReady" -}}
finding.hasPods && !finding.oldWebhook.map(old, old.clientConfig.service).exists(old, old != finding.reference.service
  && [string(old.namespace + '/' + old.name)].exists(key, {{ include "undangle.cel.possible" "key" }} && (
    key == 'default/kubernetes' && old.port == 443 || ({{ include "undangle.cel.owns" "key" }}
      ? {{ include "undangle.cel.listed" "key" }}
        .exists(entry, entry == '*' || string(old.port) in entry.split(','))
      : !(key + ':' + string(old.port) in params.spec.dangling)))))
{{- end }}

{{/* From the write to a verdict for each reference. */}}
{{- define "undangle.cel.verdicts" -}}
- name: isCanary
  expression: {{ include "undangle.cel.canary" . }}
- name: settings
  expression: params.spec.settings
- name: ignoredChecks
  expression: string(object.metadata.?annotations[?'undangle.dev/ignore'].orValue('')).lowerAscii().findAll('[a-z-]+')
# What a finding of each check gets when no allowance applies.
- name: actions
  expression: |-
    { {{- range $n, $check := list "service-missing" "port-missing" "no-endpoints" }}{{ if $n }},{{ end }}
      '{{ $check }}': 'true' in variables.ignoredChecks || '{{ $check }}' in variables.ignoredChecks ? 'off'
        : variables.isCanary ? 'deny' : string(variables.settings.actions['{{ $check }}'])
      {{- end }}}
- name: allowancesOn
  expression: |-
    variables.isCanary ? ['unconfirmed', 'fail-open']
    : ({{ include "undangle.table.allowancesInStrict" . }} + (variables.settings.mode == 'strict' ? []
      : {{ include "undangle.table.otherAllowances" . }}))
      .filter(name, !(name in variables.settings.withoutAllowances))
# CEL has no clock, but the API server has just stamped the object. With no stamp this is 0, and nothing is rejected.
- name: writtenAt
  expression: |-
    ([0] + (request.operation == 'CREATE' ? [int(timestamp(object.metadata.creationTimestamp))]
      : object.metadata.?managedFields.orValue([]).filter(entry, has(entry.time)).map(entry, int(timestamp(entry.time))))).max()
- name: now
  expression: "[variables.writtenAt, int(timestamp(params.spec.renewed))].max()"
- name: confirmed
  expression: |-
    variables.writtenAt >= int(timestamp(params.spec.renewed)) - 30 && variables.writtenAt < int(timestamp(params.spec.expires))
    && size(params.spec.pending) < 192 && !('strained' in params.spec.pending) && !params.?status.?behind.orValue(false)
# A client that names no field manager is given one after its user agent, and only the object tells which.
- name: manager
  expression: |-
    request.?options.?fieldManager.orValue('') != '' ? string(request.options.fieldManager)
    : [[''] + object.metadata.?managedFields.orValue([]).filter(entry, has(entry.time) && has(entry.manager)
      && (request.operation == 'CREATE' || int(timestamp(entry.time)) == variables.writtenAt)).map(entry, string(entry.manager))]
      .map(names, names[size(names) - 1])[0]
- name: isRestore
  expression: |-
    variables.manager == 'undangle-restore'
    || object.metadata.?labels[?'velero.io/restore-name'].hasValue() && (oldObject == null
      || oldObject.metadata.?labels[?'velero.io/restore-name'] != object.metadata.?labels[?'velero.io/restore-name'])
- name: isInstallerOrder
  expression: |-
    variables.manager in {{ include "undangle.table.orderedInstallers" . }}
    || string(object.metadata.?annotations[?'helm.sh/hook'].orValue('')).split(',')
      .exists(hook, hook.trim().lowerAscii().startsWith('pre-'))
    || string(object.metadata.?annotations[?'argocd.argoproj.io/hook'].orValue('')).split(',')
      .exists(hook, hook.trim() == 'PreSync')
- name: oldWebhooks
  expression: "oldObject == null ? [] : oldObject.?webhooks.orValue([]).filter(webhook, has(webhook.clientConfig.service))"
- name: oldWebhookNames
  expression: variables.oldWebhooks.map(webhook, string(webhook.name))
# The references to the Services that this shard owns.
- name: references
  expression: |-
    object.webhooks.filter(webhook, has(webhook.clientConfig.service) && params.spec.state == 'Active').map(webhook,
      [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].map(key, {
        'webhook': dyn(webhook), 'service': dyn(webhook.clientConfig.service),
        'port': dyn(string(webhook.clientConfig.service.port)),
        'key': dyn(key), 'isPossible': dyn({{ include "undangle.cel.possible" "key" }}),
        'failsOpen': dyn(webhook.failurePolicy == 'Ignore'), 'hasRules': dyn(size(webhook.?rules.orValue([])) > 0)
      })[0]
    ).filter(reference, {{ include "undangle.cel.owns" "reference.key" }}
      && !(reference.key == 'default/kubernetes' && reference.port == '443'))
# Hundreds of webhooks often name one Service, so the first is looked up only once.
- name: firstLookup
  expression: |-
    {{- include "undangle.cel.lookup" "variables.references[0]" | nindent 4 }}
- name: lookups
  expression: |-
    variables.references.map(reference, {'reference': dyn(reference),
      'found': dyn(reference.key == variables.references[0].key ? variables.firstLookup :
      {{- include "undangle.cel.lookup" "reference" | nindent 6 }})})
# The look-ups that find no ready port. A pending entry is for a Service that may never be created, so it never counts as ready.
- name: unresolved
  expression: |-
    variables.lookups.map(lookup, {
      'reference': lookup.reference, 'found': lookup.found, 'anyPortPending': dyn('*' in lookup.found.pending),
      'ports': dyn((lookup.found.listed + lookup.found.pending
        .map(entry, entry == '*' ? lookup.reference.port + '=' + string(variables.now) : entry))
        .map(entry, string(entry)).join(',').split(',').filter(port, port != ''))
    }).filter(lookup, !('*' in lookup.ports) && !(lookup.reference.port in lookup.ports))
- name: findings
  expression: |-
    variables.unresolved.map(lookup, [lookup.ports.filter(port, port.startsWith(lookup.reference.port + '='))].map(samePort, {
      'reference': lookup.reference, 'found': lookup.found, 'ports': lookup.ports,
      'check': dyn(size(lookup.found.listed + lookup.found.pending) == 0 ? 'service-missing'
        : size(samePort) > 0 ? 'no-endpoints' : 'port-missing'),
      'isStarting': dyn(samePort.exists(port, variables.now - int(port.split('=')[1]) < variables.settings.graceSeconds)),
      'hasPods': dyn(samePort.exists(port, port.endsWith('=pods'))),
      'confirmed': dyn(variables.confirmed && !lookup.anyPortPending
        && !('*' in lookup.found.wildcardPorts || lookup.reference.port in lookup.found.wildcardPorts)),
      'oldWebhook': dyn([variables.oldWebhookNames.indexOf(string(lookup.reference.webhook.name))]
        .filter(n, n >= 0).map(n, variables.oldWebhooks[n]))
    })[0])
# Each finding with its configured action. A pending entry may be forged, so it never makes the action harsher than it
# would be without: of the two actions, the first in this list is the milder.
- name: cases
  expression: |-
    variables.findings.map(finding, {
      'finding': dyn(finding),
      'enforcedHere': dyn(variables.isCanary || size(variables.settings.enforceOnly) == 0
        || finding.reference.service.namespace in variables.settings.enforceOnly),
      'configured': dyn(['off', 'audit', 'warn', 'deny'].filter(action, action == variables.actions[finding.check]
        || size(finding.found.pending) > 0
        && action == variables.actions[size(finding.found.listed) == 0 ? 'service-missing' : 'port-missing'])[0])
    }).filter(case, case.configured != 'off')
# Every allowance that applies, in order. `installer` and `empty-crd` are for CRDs, which the policy never sees.
- name: casesWithAllowances
  expression: |-
    variables.cases.map(case, [case.finding].map(finding, {
      'finding': case.finding, 'configured': case.configured, 'enforcedHere': case.enforcedHere, 'allowances': dyn([
      {{- include "undangle.cel.unchanged" . | nindent 6 }} ? 'unchanged' : '',
      !finding.confirmed ? 'unconfirmed' : '',
      request.userInfo.username.startsWith('system:serviceaccount:' + finding.reference.service.namespace + ':')
        ? 'self-registration' : '',
      variables.isRestore ? 'restore' : '',
      finding.reference.failsOpen ? 'fail-open' : '',
      finding.isStarting ? 'starting' : '',
      (finding.check != 'port-missing' || size(finding.found.listed) == 0)
        && variables.now - finding.found.namespaceCreated < variables.settings.graceSeconds ? 'new-namespace' : '',
      variables.isInstallerOrder ? 'installer-order' : '',
      !finding.reference.hasRules ? 'no-rules' : '',
      {{- include "undangle.cel.podsNotReady" . | nindent 6 }} ? 'pods-not-ready' : '',
      [string(finding.reference.key), finding.reference.service.namespace + '/*', '*/*'].exists(pattern,
        pattern in variables.settings.exemptions
        || variables.now < params.spec.exemptions[?pattern].orValue(0)) ? 'exempt' : '',
      request.dryRun && case.configured == 'deny' && case.enforcedHere ? 'dry-run' : ''
    ].filter(name, name != '' && name in variables.allowancesOn))})[0])
- name: verdicts
  expression: |-
    variables.casesWithAllowances.map(case, {
      'finding': case.finding, 'allowances': case.allowances, 'configured': case.configured, 'enforcedHere': case.enforcedHere,
      'allowance': dyn((case.allowances + [''])[0]),
      'action': dyn(case.configured == 'deny' && (size(case.allowances) > 0 || !case.enforcedHere) ? 'warn' : case.configured)
    })
{{- end }}

{{/* From the verdicts that `.filter` selects to `.groups` messages. `.flags` is what a command needs to find this install. */}}
{{- define "undangle.cel.messages" -}}
- name: isUnattended
  expression: |-
    {{- include "undangle.cel.isUnattended" "variables.manager" | nindent 4 }}
# What the writer gets to read of each verdict: 'nothing', a short 'notice' or the whole 'message'.
- name: shown
  expression: |-
    variables.verdicts.filter(verdict, {{ .filter }}).map(verdict, {'verdict': dyn(verdict), 'shown': dyn(
      verdict.action == 'audit' ? 'nothing'
      : verdict.allowance in ['', 'dry-run'] || !verdict.finding.reference.isPossible ? 'message'
      : verdict.finding.isStarting ? (variables.isUnattended || !variables.settings.notices ? 'nothing' : 'notice')
      : verdict.finding.check == 'service-missing' && verdict.allowance != 'unchanged'
        && verdict.allowances.exists(name, name in {{ include "undangle.table.allowancesThatExpectTheService" . }})
        ? (variables.settings.notices ? 'notice' : 'nothing')
      : 'message')})
# Verdicts of one group make one message. CEL has no loop, so each step takes out one more group:
# `ungroupedAfterN` holds the verdicts that are in none of the first N.
- name: ungroupedAfter0
  expression: |-
    variables.shown.map(item, {'verdict': item.verdict, 'shown': item.shown,
      'group': dyn(item.shown + ' ' + item.verdict.allowance
        + ' ' + item.verdict.finding.reference.port + ' ' + item.verdict.finding.reference.key)})
{{- range $n := until (int .groups) }}
- name: ungroupedAfter{{ add1 $n }}
  expression: variables.ungroupedAfter{{ $n }}.filter(item, item.group != variables.ungroupedAfter{{ $n }}[0].group)
{{- end }}
# The first verdict of each group, and for how many others it stands. A step is the verdicts before and after it.
- name: groups
  expression: |-
    [{{ range $n := until (int .groups) }}{{ if $n }},{{ end }}
      [variables.ungroupedAfter{{ $n }}, variables.ungroupedAfter{{ add1 $n }}]{{ end }}
    ].filter(step, size(step[0]) > 0).map(step, [step[0][0].verdict].map(verdict, {
      'verdict': dyn(verdict), 'check': verdict.finding.check, 'reference': verdict.finding.reference, 'shown': step[0][0].shown,
      'others': dyn(size(step[0]) - size(step[1]) - 1),
      'service': dyn([verdict.finding.reference.service.namespace, verdict.finding.reference.service.name]
        .map(part, string(part)).map(part,
        {{- include "undangle.cel.printable" "part" | nindent 8 }}).join('/'))
    })[0])
- name: kinds
  expression: |-
    {{ include "undangle.table.kinds" . }}
# For each group, the requests of its webhook's first rule: "creating any Pod, in every namespace".
- name: requests
  expression: |-
    variables.groups.map(group, group.reference.webhook).map(webhook, size(webhook.?rules.orValue([])) == 0 ? ''
      : [webhook.rules[0]].map(rule,
      [[0, 1, 2].filter(n, n < size(rule.resources)).map(n, string(rule.resources[n]))].map(resources,
        [0, 1, 2, 3].filter(n, n < size(rule.operations)).map(n, string({'CREATE': 'creating', 'UPDATE': 'updating',
          'DELETE': 'deleting', 'CONNECT': 'connecting to', '*': 'writing'}[rule.operations[n]])).join(' or ')
          .replace(' or ', ', ', [0, [size(rule.operations), 4].min() - 2].max())
        + ' any ' + resources.map(name, name in variables.kinds ? string(variables.kinds[name])
          : name in ['*', '*/*'] ? ('*' in rule.apiGroups ? 'object' : 'object of its API groups') :
          {{- include "undangle.cel.printable" "name" | nindent 10 }}).join(' or ')
          .replace(' or ', ', ', [0, size(resources) - 2].max())
        + (has(webhook.objectSelector.matchLabels) || has(webhook.objectSelector.matchExpressions)
          || webhook.?matchConditions.orValue([]).exists(it, it.name != 'undangle.dev/own-pods') ? ' that it selects' : '')
        + (rule.scope == 'Cluster' ? ''
          : has(webhook.namespaceSelector.matchLabels) || has(webhook.namespaceSelector.matchExpressions)
            ? ', in the namespaces that it selects'
          : rule.scope == 'Namespaced' || resources.exists(name, name in ['*', '*/*']
            || name in variables.kinds && !(name in {{ include "undangle.table.clusterScopedKinds" . }})) ? ', in every namespace' : '')
        + (size(webhook.rules) > 1 || size(rule.resources) > 3 ? ', among others' : ''))[0])[0])
# For each group, the sentence that ends its message.
- name: remarks
  expression: |-
    variables.groups.map(group,
      group.verdict.allowance == 'dry-run' ? ' As things stand, the write would be rejected.'
      : group.verdict.allowance == 'unconfirmed' ? (variables.writtenAt > 0 ? ' This may be out of date.'
        : ' The object has no managedFields, where the policy reads the time of an update; a server-side apply brings them back.')
      : group.verdict.allowance != '' ? ''
      : group.verdict.action == 'deny' ?
        (group.check != 'no-endpoints' && variables.manager.startsWith('kubectl') && group.reference.isPossible
          && (variables.settings.actions['no-endpoints'] != 'deny'
            || 'starting' in variables.allowancesOn && variables.settings.graceSeconds > 0)
          ? ' If the Service comes later in this file, applying again will pass.' : '')
        + (!('exempt' in variables.allowancesOn) ? '' : ' To let it through for an hour, run `undangle allow '
          + (group.reference.isPossible ? string(group.reference.key)
            : group.reference.service.namespace.matches('^[a-z0-9-]{1,63}$')
              ? "'" + group.reference.service.namespace + "/*'" : "'*/*'")
          + '{{ .flags }}`.')
      : group.verdict.configured == 'deny' ? " It is admitted only because the Service's namespace is not in enforceOnly."
      : variables.settings.mode == 'warn' && group.verdict.action == 'warn' && group.verdict.enforcedHere
        && !(group.check in variables.settings.overridden) ? ' Switching to enforce would reject this write.' : '')
- name: messages
  expression: |-
    {{ until (int .groups) | toJson }}.filter(n, n < size(variables.groups)).map(n, [variables.groups[n]].map(group, {
      'check': group.check, 'action': group.verdict.action, 'shown': group.shown,
      'notice': dyn(group.check + ': Service ' + group.service
        + (group.check == 'no-endpoints' ? ' has no ready endpoint. ' : ' does not exist yet. ')
        + (size(group.service) <= 70 ? 'This is normal during an install; if it lasts, run' : 'Later, run') + ' `undangle scan`.'),
      'message': dyn(group.check + ': ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + group.reference.webhook.name
        + ': Service ' + group.service
        + (group.check == 'service-missing' ? ' does not exist'
          : (group.check == 'port-missing' ? ' has no port ' : ' has no ready endpoint on port ') + group.reference.port)
        + (!group.reference.hasRules ? ', so this webhook will not work once it has rules'
          : group.reference.failsOpen ? ', so this webhook is not applied when ' : ', so these requests will fail: ')
        + variables.requests[n]
        + (group.check == 'service-missing' ? '. Create the Service, or correct the reference.'
          : group.check == 'no-endpoints' ? '. Start its pods, or find out why they are not ready.'
          : size(group.verdict.finding.ports) == 0 ? '. Add the port to the Service.'
          : '. Add the port to the Service, or use one that it has: ' + [0, 1, 2, 3, 4, 5, 6, 7]
            .filter(n, n < size(group.verdict.finding.ports))
            .map(n, string(group.verdict.finding.ports[n]).split('=')[0]).join(', ') + '.')
        + (group.others > 0 ? ' The same holds for ' + string(group.others) + ' more.' : '')
        + (group.verdict.allowance == '' ? '' : ' Allowance: ' + group.verdict.allowance + '.') + variables.remarks[n])
    })[0])
{{- end }}
