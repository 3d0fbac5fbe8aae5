{{/*
The policy gate's CEL. It mirrors src/judge, words included, and a differential test holds the two together.
It runs once for each shard of the index, as `params`, and uses nothing that Kubernetes 1.30 lacks.
*/}}

{{/* Whether the shard owns the key that the given expression makes. */}}
{{- define "undangle.cel.owns" -}}
{{ . }} >= params.spec.range.from && (params.spec.range.to == '' || {{ . }} < params.spec.range.to)
{{- end }}

{{/* The listed entry and the pending entries of a key. A key that no Service can have is not searched for. */}}
{{- define "undangle.cel.lookup" -}}
!{{ . }}.matches('^[a-z0-9-]+/[a-z0-9-]+$') ? [[], []] : [
  [params.spec.services.split('\n' + {{ . }} + ' ', 2)].filter(p, size(p) == 2).map(p, p[1].split('\n', 2)[0]),
  params.spec.pending.filter(id, id.startsWith({{ . }} + ' ')).map(id, string(params.spec.pending[id]))]
{{- end }}

{{/* Any text as printable ASCII of bounded length. */}}
{{- define "undangle.cel.printable" -}}
({{ . }}.matches('^[ -~]{0,100}$') ? {{ . }}
  : {{ . }}.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))
{{- end }}

{{- define "undangle.cel.variables" -}}
# A canary is a dry run that asks to be judged as a real write in `enforce`.
- name: canary
  expression: request.dryRun && object.metadata.?annotations[?'undangle.dev/canary'].hasValue()
- name: strict
  expression: params.spec.settings.mode == 'strict' && !variables.canary
- name: ignored
  expression: string(object.metadata.?annotations[?'undangle.dev/ignore'].orValue('')).lowerAscii().findAll('[a-z-]+')
# 0 off, 1 audit, 2 warn, 3 deny.
- name: actions
  expression: |-
    { {{- range $n, $check := list "service-missing" "port-missing" "no-endpoints" }}{{ if $n }},{{ end }}
      '{{ $check }}': 'true' in variables.ignored || '{{ $check }}' in variables.ignored ? 0 : variables.canary ? 3
        : {'off': 0, 'audit': 1, 'warn': 2, 'deny': 3}[params.spec.settings.actions['{{ $check }}']]
      {{- end }}}
# CEL has no clock, but the API server has just stamped the object. With no stamp it is 0, and nothing is rejected.
- name: now
  expression: |-
    ([0] + (request.operation == 'CREATE' ? [int(timestamp(object.metadata.creationTimestamp))]
      : object.metadata.?managedFields.orValue([]).filter(f, has(f.time)).map(f, int(timestamp(f.time))))).max()
- name: confirmed
  expression: |-
    variables.now >= int(timestamp(params.spec.renewed)) - 30 && variables.now < int(timestamp(params.spec.expires))
    && size(params.spec.pending) < 192 && !('strained' in params.spec.pending)
- name: restore
  expression: |-
    request.?options.?fieldManager.orValue('') == 'undangle-restore'
    || object.metadata.?labels[?'velero.io/restore-name'].hasValue() && (oldObject == null
      || oldObject.metadata.?labels[?'velero.io/restore-name'] != object.metadata.?labels[?'velero.io/restore-name'])
- name: references
  expression: |-
    object.webhooks.filter(w, has(w.clientConfig.service) && params.spec.state == 'Active').map(w, {
      'webhook': w.name, 'open': dyn(w.failurePolicy == 'Ignore'), 'service': w.clientConfig.service,
      'key': dyn(w.clientConfig.service.namespace + '/' + w.clientConfig.service.name),
      'port': dyn(string(w.clientConfig.service.port))
    }).filter(r, {{ include "undangle.cel.owns" "r.key" }}
      && !(r.key == 'default/kubernetes' && r.port == '443'))
# A look-up costs as much as the shard is long, and hundreds of webhooks often name one Service.
- name: first
  expression: |-
    {{- include "undangle.cel.lookup" "string(variables.references[0].key)" | nindent 4 }}
- name: entries
  expression: |-
    variables.references.map(r, {'reference': dyn(r), 'found': dyn(r.key == variables.references[0].key ? variables.first :
      {{- include "undangle.cel.lookup" "string(r.key)" | nindent 6 }})})
# A pending entry may be made up, so it never makes the action harsher than it would be without: that is `cap`.
- name: ports
  expression: |-
    variables.entries.map(e, {
      'reference': e.reference,
      'exists': dyn(size(e.found[0] + e.found[1]) > 0),
      'ports': dyn((e.found[0] + e.found[1]).map(entry, string(entry)).join(',').split(',').filter(p, p != '')),
      'cap': dyn(size(e.found[1]) == 0 ? 3 : variables.actions[size(e.found[0]) == 0 ? 'service-missing' : 'port-missing'])
    }).filter(e, !('*' in e.ports) && !(e.reference.port in e.ports))
- name: findings
  expression: |-
    variables.ports.map(e, {
      'reference': e.reference, 'ports': e.ports, 'cap': e.cap,
      'since': dyn(e.ports.filter(p, p.startsWith(e.reference.port + '=')).map(p, int(p.split('=')[1]))),
      'check': dyn(!e.exists ? 'service-missing'
        : e.ports.exists(p, p.startsWith(e.reference.port + '=')) ? 'no-endpoints' : 'port-missing')
    })
- name: allowed
  expression: |-
    variables.findings.map(f, {
      'finding': dyn(f),
      'action': dyn([int(f.cap), variables.actions[f.check]].min()),
      'allowance': dyn(
        oldObject != null && oldObject.?webhooks.orValue([]).exists(old, old.name == f.reference.webhook
          && has(old.clientConfig.service) && (f.reference.open || old.failurePolicy != 'Ignore')
          && ['namespace', 'name', 'port'].all(k, old.clientConfig.service[k] == f.reference.service[k])) ? 'unchanged'
        : !variables.confirmed ? 'unconfirmed'
        : request.userInfo.username.startsWith('system:serviceaccount:' + f.reference.service.namespace + ':')
          ? 'self-registration'
        : variables.restore ? 'restore'
        : variables.strict ? ''
        : f.reference.open ? 'fail-open'
        : f.since.exists(since, variables.now - since < params.spec.settings.graceSeconds) ? 'starting'
        : variables.now - params.spec.namespaces[?f.reference.service.namespace].orValue(0) < params.spec.settings.graceSeconds
          || params.spec.pending.exists(id, id.startsWith(f.reference.service.namespace + '/ ')
            && variables.now - int(params.spec.pending[id]) < params.spec.settings.graceSeconds) ? 'new-namespace'
        : request.dryRun && !variables.canary && f.cap == 3 && variables.actions[f.check] == 3 ? 'dry-run' : '')
    }).filter(v, v.action > 0)
# Verdicts of one group make one message.
- name: verdicts0
  expression: |-
    variables.allowed.map(v, {
      'finding': v.finding, 'allowance': v.allowance,
      'action': dyn(v.action == 3 && v.allowance != '' ? 2 : v.action),
      'group': dyn(v.allowance + ' ' + v.finding.reference.port + ' ' + v.finding.reference.key)
    }).filter(v, {{ .keep }})
{{- range $n := until (int .groups) }}
- name: verdicts{{ add1 $n }}
  expression: variables.verdicts{{ $n }}.filter(v, v.group != variables.verdicts{{ $n }}[0].group)
{{- end }}
- name: messages
  expression: |-
    [{{ range $n := until (int .groups) }}{{ if $n }},{{ end }}
      [variables.verdicts{{ $n }}, variables.verdicts{{ add1 $n }}]{{ end }}
    ].filter(g, size(g[0]) > 0).map(g, {
      'verdict': dyn(g[0][0]), 'finding': g[0][0].finding, 'to': g[0][0].finding.reference, 'others': dyn(size(g[0]) - size(g[1]) - 1)
    }).map(m, {'action': m.verdict.action, 'check': m.finding.check, 'text': dyn(
      string(m.finding.check) + ': ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + m.to.webhook
      + ': Service ' + [m.to.service.namespace, m.to.service.name].map(part, string(part)).map(part,
        {{- include "undangle.cel.printable" "part" | nindent 8 }}).join('/')
      + (m.finding.check == 'service-missing' ? ' does not exist'
        : (m.finding.check == 'port-missing' ? ' has no port ' : ' has no ready endpoint on port ') + m.to.port)
      + ', so the requests that it matches ' + (m.to.open ? 'skip it. ' : 'fail. ')
      + (m.finding.check == 'service-missing' ? 'Create the Service, or correct the reference.'
        : m.finding.check == 'no-endpoints' ? 'Start its pods, or find out why they are not ready.'
        : size(m.finding.ports) == 0 ? 'Add the port to the Service.'
        : 'Add the port to the Service, or use one that it has: ' + [0, 1, 2, 3, 4, 5, 6, 7]
          .filter(n, n < size(m.finding.ports)).map(n, string(m.finding.ports[n]).split('=')[0]).join(', ') + '.')
      + (m.others > 0 ? ' The same holds for ' + string(m.others) + ' more.' : '')
      + (m.verdict.allowance == '' ? '' : ' Allowance: ' + m.verdict.allowance + '.')
      + (m.verdict.allowance == 'dry-run' ? ' As things stand, the write would be rejected.'
        : m.verdict.allowance == 'unconfirmed' ? ' This may be out of date.'
        : m.verdict.action == 3 && m.finding.check != 'no-endpoints'
          ? ' If the Service comes later in this file or changed moments ago, applying again will pass.' : ''))})
{{- end }}
