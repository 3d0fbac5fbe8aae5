{{/*
The policy gate's CEL. It mirrors src/judge/admission, words included, and a differential test holds the two together.
It runs once for each shard of the index, as `params`, and uses nothing that Kubernetes 1.30 lacks.
A field that an index of an older release lacks is read with a default.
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
[params.spec.services.split('\n' + {{ . }} + ' ', 2)].filter(p, size(p) == 2).map(p, p[1].split('\n', 2)[0])
{{- end }}

{{/* All that the shard says of a reference's Service and of its namespace. */}}
{{- define "undangle.cel.lookup" -}}
[params.spec.pending.filter(id, id.startsWith({{ . }}.service.namespace + '/'))].map(ids, {
  'listed': dyn(!{{ . }}.possible ? [] :
    {{ include "undangle.cel.listed" (printf "string(%s.key)" .) }}),
  'pending': dyn(ids.filter(id, {{ . }}.possible && id.startsWith({{ . }}.key + ' ')).map(id, params.spec.pending[id])),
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

{{/* A canary is a dry run that asks to be judged as a real write in `enforce`, whatever the settings. */}}
{{- define "undangle.cel.canary" -}}
request.dryRun && object.metadata.?annotations[?'undangle.dev/canary'].hasValue()
{{- end }}

{{/*
Whether the shard has anything to say. This keeps a healthy write from the rest, which is evaluated several times.
A look-up costs as much as the shard is long, so a large configuration skips this shortcut.
*/}}
{{- define "undangle.cel.needed" -}}
params.spec.state != 'Staging' && has(object.webhooks) && object.webhooks.exists(w, has(w.clientConfig.service)
  && [string(w.clientConfig.service.namespace + '/' + w.clientConfig.service.name)].exists(key,
    {{ include "undangle.cel.owns" "key" }}
    && !(size(object.webhooks) <= 30 && {{ include "undangle.cel.possible" "key" }}
      && {{ include "undangle.cel.listed" "key" }}
        .exists(entry, string(w.clientConfig.service.port) in entry.split(',')))))
{{- end }}

{{/* From the write to a verdict for each reference. */}}
{{- define "undangle.cel.verdicts" -}}
- name: canary
  expression: {{ include "undangle.cel.canary" . }}
- name: settings
  expression: params.spec.settings
- name: ignored
  expression: string(object.metadata.?annotations[?'undangle.dev/ignore'].orValue('')).lowerAscii().findAll('[a-z-]+')
- name: actions
  expression: |-
    { {{- range $n, $check := list "service-missing" "port-missing" "no-endpoints" }}{{ if $n }},{{ end }}
      '{{ $check }}': 'true' in variables.ignored || '{{ $check }}' in variables.ignored ? 'off'
        : variables.canary ? 'deny' : string(variables.settings.actions['{{ $check }}'])
      {{- end }}}
- name: allowancesInForce
  expression: |-
    variables.canary ? ['unconfirmed', 'fail-open']
    : (['unchanged', 'unconfirmed', 'self-registration', 'restore', 'exempt'] + (variables.settings.mode == 'strict' ? []
      : ['fail-open', 'starting', 'new-namespace', 'installer-order', 'no-rules', 'pods-not-ready', 'dry-run']))
      .filter(name, !(name in variables.settings.?withoutAllowances.orValue([])))
# CEL has no clock, but the API server has just stamped the object. With no stamp this is 0, and nothing is rejected.
- name: stamp
  expression: |-
    ([0] + (request.operation == 'CREATE' ? [int(timestamp(object.metadata.creationTimestamp))]
      : object.metadata.?managedFields.orValue([]).filter(f, has(f.time)).map(f, int(timestamp(f.time))))).max()
- name: now
  expression: "[variables.stamp, int(timestamp(params.spec.renewed))].max()"
- name: confirmed
  expression: |-
    variables.stamp >= int(timestamp(params.spec.renewed)) - 30 && variables.stamp < int(timestamp(params.spec.expires))
    && size(params.spec.pending) < 192 && !('strained' in params.spec.pending) && !params.?status.?behind.orValue(false)
# A client that names no field manager is given one after its user agent, and only the object tells which.
- name: manager
  expression: |-
    request.?options.?fieldManager.orValue('') != '' ? string(request.options.fieldManager)
    : [[''] + object.metadata.?managedFields.orValue([]).filter(f, has(f.time) && has(f.manager)
      && (request.operation == 'CREATE' || int(timestamp(f.time)) == variables.stamp)).map(f, string(f.manager))]
      .map(names, names[size(names) - 1])[0]
- name: restore
  expression: |-
    variables.manager == 'undangle-restore'
    || object.metadata.?labels[?'velero.io/restore-name'].hasValue() && (oldObject == null
      || oldObject.metadata.?labels[?'velero.io/restore-name'] != object.metadata.?labels[?'velero.io/restore-name'])
- name: installerOrder
  expression: |-
    variables.manager in ['istio-operator', 'olm', 'olm.operatorframework.io']
    || string(object.metadata.?annotations[?'helm.sh/hook'].orValue('')).split(',')
      .exists(hook, hook.trim().lowerAscii().startsWith('pre-'))
    || string(object.metadata.?annotations[?'argocd.argoproj.io/hook'].orValue('')).split(',')
      .exists(hook, hook.trim() == 'PreSync')
- name: oldWebhooks
  expression: "oldObject == null ? [] : oldObject.?webhooks.orValue([]).filter(w, has(w.clientConfig.service))"
- name: oldNames
  expression: variables.oldWebhooks.map(w, string(w.name))
- name: references
  expression: |-
    object.webhooks.filter(w, has(w.clientConfig.service) && params.spec.state == 'Active').map(w,
      [string(w.clientConfig.service.namespace + '/' + w.clientConfig.service.name)].map(key, {
        'webhook': dyn(w), 'service': dyn(w.clientConfig.service), 'port': dyn(string(w.clientConfig.service.port)),
        'key': dyn(key), 'possible': dyn({{ include "undangle.cel.possible" "key" }}),
        'failsOpen': dyn(w.failurePolicy == 'Ignore'), 'hasRules': dyn(size(w.?rules.orValue([])) > 0)
      })[0]
    ).filter(r, {{ include "undangle.cel.owns" "r.key" }}
      && !(r.key == 'default/kubernetes' && r.port == '443'))
# Hundreds of webhooks often name one Service, so the first is looked up only once.
- name: firstLookup
  expression: |-
    {{- include "undangle.cel.lookup" "variables.references[0]" | nindent 4 }}
- name: lookups
  expression: |-
    variables.references.map(r, {'to': dyn(r), 'found': dyn(r.key == variables.references[0].key ? variables.firstLookup :
      {{- include "undangle.cel.lookup" "r" | nindent 6 }})})
# A pending entry may never come true, so it is never taken for ready.
- name: unready
  expression: |-
    variables.lookups.map(l, {
      'to': l.to, 'found': l.found, 'onlyClaimed': dyn('*' in l.found.pending),
      'ports': dyn((l.found.listed + l.found.pending.map(entry, entry == '*' ? l.to.port + '=' + string(variables.now) : entry))
        .map(entry, string(entry)).join(',').split(',').filter(p, p != ''))
    }).filter(u, !('*' in u.ports) && !(u.to.port in u.ports))
- name: findings
  expression: |-
    variables.unready.map(u, [u.ports.filter(p, p.startsWith(u.to.port + '='))].map(own, {
      'to': u.to, 'found': u.found, 'ports': u.ports,
      'check': dyn(size(u.found.listed + u.found.pending) == 0 ? 'service-missing' : size(own) > 0 ? 'no-endpoints' : 'port-missing'),
      'starting': dyn(own.exists(p, variables.now - int(p.split('=')[1]) < variables.settings.graceSeconds)),
      'hasPods': dyn(own.exists(p, p.endsWith('=pods'))),
      'confirmed': dyn(variables.confirmed && !u.onlyClaimed && !('*' in u.found.wildcardPorts || u.to.port in u.found.wildcardPorts)),
      'old': dyn([variables.oldNames.indexOf(string(u.to.webhook.name))].filter(n, n >= 0).map(n, variables.oldWebhooks[n]))
    })[0])
# A pending entry may be forged, so it never makes the action harsher than it would be without.
- name: judged
  expression: |-
    variables.findings.map(f, {
      'finding': dyn(f),
      'enforcedHere': dyn(variables.canary || size(variables.settings.?enforceOnly.orValue([])) == 0
        || f.to.service.namespace in variables.settings.enforceOnly),
      'action': dyn(['off', 'audit', 'warn', 'deny'].filter(action, action == variables.actions[f.check] || size(f.found.pending) > 0
        && action == variables.actions[size(f.found.listed) == 0 ? 'service-missing' : 'port-missing'])[0])
    }).filter(j, j.action != 'off')
# In the order of trying. `installer` and `empty-crd` are for CRDs, which this gate never sees.
- name: allowed
  expression: |-
    variables.judged.map(j, [j.finding].map(f, {'finding': j.finding, 'action': j.action, 'enforcedHere': j.enforcedHere, 'allowances': dyn([
      f.old.exists(old, (f.to.failsOpen || old.failurePolicy != 'Ignore')
        && ['namespace', 'name', 'port'].all(k, old.clientConfig.service[k] == f.to.service[k])
        && !(f.to.hasRules && size(old.?rules.orValue([])) == 0 && 'no-rules' in variables.allowancesInForce)) ? 'unchanged' : '',
      !f.confirmed ? 'unconfirmed' : '',
      request.userInfo.username.startsWith('system:serviceaccount:' + f.to.service.namespace + ':') ? 'self-registration' : '',
      variables.restore ? 'restore' : '',
      f.to.failsOpen ? 'fail-open' : '',
      f.starting ? 'starting' : '',
      variables.now - f.found.namespaceCreated < variables.settings.graceSeconds ? 'new-namespace' : '',
      variables.installerOrder ? 'installer-order' : '',
      !f.to.hasRules ? 'no-rules' : '',
      f.hasPods && !f.old.map(old, old.clientConfig.service).exists(old, old != f.to.service
        && [string(old.namespace + '/' + old.name)].exists(key, {{ include "undangle.cel.possible" "key" }} && (
          key == 'default/kubernetes' && old.port == 443 || ({{ include "undangle.cel.owns" "key" }}
            ? {{ include "undangle.cel.listed" "key" }}
              .exists(entry, entry == '*' || string(old.port) in entry.split(','))
            : !(key + ':' + string(old.port) in params.spec.?dangling.orValue([])))))) ? 'pods-not-ready' : '',
      [string(f.to.key), f.to.service.namespace + '/*', '*/*'].exists(pattern, pattern in variables.settings.?exemptions.orValue([])
        || variables.now < params.spec.?exemptions[?pattern].orValue(0)) ? 'exempt' : '',
      request.dryRun && j.action == 'deny' && j.enforcedHere ? 'dry-run' : ''
    ].filter(name, name != '' && name in variables.allowancesInForce))})[0])
- name: verdicts
  expression: |-
    variables.allowed.map(a, {
      'finding': a.finding, 'allowances': a.allowances, 'configured': a.action, 'enforcedHere': a.enforcedHere,
      'allowance': dyn((a.allowances + [''])[0]),
      'action': dyn(a.action == 'deny' && (size(a.allowances) > 0 || !a.enforcedHere) ? 'warn' : a.action)
    })
{{- end }}

{{/* From the verdicts that `.keep` selects to `.groups` messages. `.flags` is what a command needs to find this install. */}}
{{- define "undangle.cel.messages" -}}
- name: unattended
  expression: |-
    variables.manager.startsWith('terraform-provider-helm') || variables.manager in
      ['helm', 'helm-controller', 'kustomize-controller', 'argocd-controller', 'argocd-application-controller']
- name: shown
  expression: |-
    variables.verdicts.filter(v, {{ .keep }}).map(v, {'verdict': dyn(v), 'shown': dyn(
      v.action == 'audit' ? 'nothing'
      : v.allowance in ['', 'dry-run'] || !v.finding.to.possible ? 'message'
      : v.finding.starting ? (variables.unattended || !variables.settings.?notices.orValue(true) ? 'nothing' : 'notice')
      : v.finding.check == 'service-missing' && v.allowance != 'unchanged'
        && v.allowances.exists(name, name in ['self-registration', 'new-namespace', 'installer-order', 'no-rules'])
        ? (variables.settings.?notices.orValue(true) ? 'notice' : 'nothing')
      : 'message')})
# Verdicts of one group make one message. CEL has no loop, so each step takes one more group out of those that remain.
- name: remaining0
  expression: |-
    variables.shown.map(s, {'verdict': s.verdict, 'shown': s.shown,
      'group': dyn(s.shown + ' ' + s.verdict.allowance + ' ' + s.verdict.finding.to.port + ' ' + s.verdict.finding.to.key)})
{{- range $n := until (int .groups) }}
- name: remaining{{ add1 $n }}
  expression: variables.remaining{{ $n }}.filter(s, s.group != variables.remaining{{ $n }}[0].group)
{{- end }}
- name: groups
  expression: |-
    [{{ range $n := until (int .groups) }}{{ if $n }},{{ end }}
      [variables.remaining{{ $n }}, variables.remaining{{ add1 $n }}]{{ end }}
    ].filter(step, size(step[0]) > 0).map(step, [step[0][0].verdict].map(v, {
      'verdict': dyn(v), 'check': v.finding.check, 'to': v.finding.to, 'shown': step[0][0].shown,
      'others': dyn(size(step[0]) - size(step[1]) - 1),
      'service': dyn([v.finding.to.service.namespace, v.finding.to.service.name].map(part, string(part)).map(part,
        {{- include "undangle.cel.printable" "part" | nindent 8 }}).join('/'))
    })[0])
- name: kinds
  expression: |-
    {'pods': 'Pod', 'deployments': 'Deployment', 'statefulsets': 'StatefulSet', 'daemonsets': 'DaemonSet', 'jobs': 'Job',
     'services': 'Service', 'ingresses': 'Ingress', 'configmaps': 'ConfigMap', 'secrets': 'Secret',
     'persistentvolumeclaims': 'PersistentVolumeClaim', 'namespaces': 'Namespace', 'nodes': 'Node'}
# For each group, the requests of its webhook's first rule: "creating any Pod, in every namespace".
- name: requests
  expression: |-
    variables.groups.map(g, g.to.webhook).map(w, size(w.?rules.orValue([])) == 0 ? '' : [w.rules[0]].map(rule,
      [[0, 1, 2].filter(n, n < size(rule.resources)).map(n, string(rule.resources[n]))].map(resources,
        [0, 1, 2, 3].filter(n, n < size(rule.operations)).map(n, string({'CREATE': 'creating', 'UPDATE': 'updating',
          'DELETE': 'deleting', 'CONNECT': 'connecting to', '*': 'writing'}[rule.operations[n]])).join(' or ')
          .replace(' or ', ', ', [0, [size(rule.operations), 4].min() - 2].max())
        + ' any ' + resources.map(name, name in variables.kinds ? string(variables.kinds[name])
          : name in ['*', '*/*'] ? ('*' in rule.apiGroups ? 'object' : 'object of its API groups') :
          {{- include "undangle.cel.printable" "name" | nindent 10 }}).join(' or ')
          .replace(' or ', ', ', [0, size(resources) - 2].max())
        + (has(w.objectSelector.matchLabels) || has(w.objectSelector.matchExpressions) || has(w.matchConditions) ? ' that it selects' : '')
        + (rule.scope == 'Cluster' ? ''
          : has(w.namespaceSelector.matchLabels) || has(w.namespaceSelector.matchExpressions) ? ', in the namespaces that it selects'
          : rule.scope == 'Namespaced' || resources.exists(name, name in ['*', '*/*']
            || name in variables.kinds && !(name in ['namespaces', 'nodes'])) ? ', in every namespace' : '')
        + (size(w.rules) > 1 || size(rule.resources) > 3 ? ', among others' : ''))[0])[0])
- name: remarks
  expression: |-
    variables.groups.map(g,
      g.verdict.allowance == 'dry-run' ? ' As things stand, the write would be rejected.'
      : g.verdict.allowance == 'unconfirmed' ? (variables.stamp > 0 ? ' This may be out of date.'
        : ' The object has no managedFields, where the policy reads the time of an update; a server-side apply brings them back.')
      : g.verdict.allowance != '' ? ''
      : g.verdict.action == 'deny' ?
        (g.check != 'no-endpoints' && variables.manager.startsWith('kubectl') && g.to.possible
          && (variables.settings.actions['no-endpoints'] != 'deny'
            || 'starting' in variables.allowancesInForce && variables.settings.graceSeconds > 0)
          ? ' If the Service comes later in this file, applying again will pass.' : '')
        + (!('exempt' in variables.allowancesInForce) ? '' : ' To let it through for an hour, run `undangle allow '
          + (g.to.possible ? string(g.to.key)
            : g.to.service.namespace.matches('^[a-z0-9-]{1,63}$') ? "'" + g.to.service.namespace + "/*'" : "'*/*'")
          + '{{ .flags }}`.')
      : g.verdict.configured == 'deny' ? " It is admitted only because the Service's namespace is not in enforceOnly."
      : variables.settings.mode == 'warn' && g.verdict.action == 'warn' && g.verdict.enforcedHere
        && !(g.check in variables.settings.?overridden.orValue([])) ? ' Switching to enforce would reject this write.' : '')
- name: messages
  expression: |-
    {{ until (int .groups) | toJson }}.filter(n, n < size(variables.groups)).map(n, [variables.groups[n]].map(g, {
      'check': g.check, 'action': g.verdict.action, 'shown': g.shown,
      'notice': dyn(g.check + ': Service ' + g.service + (g.check == 'no-endpoints' ? ' has no ready endpoint. ' : ' does not exist yet. ')
        + (size(g.service) <= 70 ? 'This is normal during an install; if it lasts, run' : 'Later, run') + ' `undangle scan`.'),
      'message': dyn(g.check + ': ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + g.to.webhook.name
        + ': Service ' + g.service
        + (g.check == 'service-missing' ? ' does not exist'
          : (g.check == 'port-missing' ? ' has no port ' : ' has no ready endpoint on port ') + g.to.port)
        + (!g.to.hasRules ? ', so this webhook will not work once it has rules'
          : g.to.failsOpen ? ', so this webhook is not applied when ' : ', so these requests will fail: ') + variables.requests[n]
        + (g.check == 'service-missing' ? '. Create the Service, or correct the reference.'
          : g.check == 'no-endpoints' ? '. Start its pods, or find out why they are not ready.'
          : size(g.verdict.finding.ports) == 0 ? '. Add the port to the Service.'
          : '. Add the port to the Service, or use one that it has: ' + [0, 1, 2, 3, 4, 5, 6, 7]
            .filter(p, p < size(g.verdict.finding.ports)).map(p, string(g.verdict.finding.ports[p]).split('=')[0]).join(', ') + '.')
        + (g.others > 0 ? ' The same holds for ' + string(g.others) + ' more.' : '')
        + (g.verdict.allowance == '' ? '' : ' Allowance: ' + g.verdict.allowance + '.') + variables.remarks[n])
    })[0])
{{- end }}
