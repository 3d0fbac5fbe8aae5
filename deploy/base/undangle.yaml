# Generated from deploy/chart by `cargo xtask codegen`. Do not edit.
---
# Source: undangle/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
    pod-security.kubernetes.io/enforce: restricted

---
# Source: undangle/templates/disruption.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A guard that is broken must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: undangle
      app.kubernetes.io/instance: "undangle"

---
# Source: undangle/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
---
# Source: undangle/templates/index.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backendindexes.undangle.dev
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  group: undangle.dev
  scope: Cluster
  names: {kind: BackendIndex, listKind: BackendIndexList, singular: backendindex, plural: backendindexes}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: From, type: string, jsonPath: .spec.range.from}
        - {name: To, type: string, jsonPath: .spec.range.to}
        - {name: State, type: string, jsonPath: .spec.state}
        - {name: Mode, type: string, jsonPath: .spec.settings.mode}
        - {name: Renewed, type: date, jsonPath: .spec.renewed}
      schema:
        openAPIV3Schema:
          description: A part of the cluster's Services, as undangle's admission policy looks them up. Written by undangle.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              # Otherwise the API server tracks the owner of each entry, which makes a write several times as slow.
              x-kubernetes-map-type: atomic
              required: [range, revision, state, settings, renewed, expires, services, namespaces, pending]
              properties:
                range:
                  description: The keys NAMESPACE/NAME from `from` up to, but without, `to`. An empty `to` has no end.
                  type: object
                  required: [from, to]
                  properties:
                    from: {type: string}
                    to: {type: string}
                revision: {type: integer, minimum: 0}
                state: {type: string, enum: [Staging, Active, Full]}
                settings:
                  type: object
                  required: [mode, graceSeconds, actions]
                  properties:
                    mode: {type: string, enum: [audit, warn, enforce, strict]}
                    graceSeconds: {type: integer}
                    actions:
                      type: object
                      additionalProperties: {type: string, enum: ["off", audit, warn, deny]}
                renewed: {type: string, format: date-time}
                expires: {type: string, format: date-time, description: From this time on nothing is rejected.}
                services:
                  description: A line `KEY PORT,PORT=TIME` for each Service. A port with a Unix time is unready since then.
                  type: string
                namespaces:
                  description: The Unix time at which each young namespace was created.
                  type: object
                  additionalProperties: {type: integer}
                pending:
                  description: Services and namespaces that were admitted, and that no watch has shown yet.
                  type: object
                  maxProperties: 2048
                  additionalProperties: {type: string}

---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undangle
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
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
  # The fence's rules, the policy's canary and, unless someone else writes it, the caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [undangle-fence, undangle]
    verbs: [patch]
  - apiGroups: [undangle.dev]
    resources: [backendindexes]
    verbs: [list, watch, create, patch, delete]
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undangle
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: undangle
subjects:
  - kind: ServiceAccount
    name: undangle
    namespace: "undangle-system"
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit a creation to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [undangle]
    verbs: [get, update]
  # The webhook's canary, which is always a dry run.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [undangle]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [undangle-tls]
    verbs: [get, list, watch, patch]
---
# Source: undangle/templates/rbac.yaml
# Kubernetes keeps the Events of cluster-scoped objects in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: undangle-events
  namespace: default
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: undangle
subjects:
  - kind: ServiceAccount
    name: undangle
    namespace: "undangle-system"
---
# Source: undangle/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: undangle-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: undangle-events
subjects:
  - kind: ServiceAccount
    name: undangle
    namespace: "undangle-system"

---
# Source: undangle/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
  ports:
    - {name: https, port: 443, targetPort: https, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}

---
# Source: undangle/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: undangle
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: undangle
      app.kubernetes.io/instance: "undangle"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: undangle
        app.kubernetes.io/name: undangle
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: undangle
      # The variables of a Service named undangle would begin with UNDANGLE_, and be read as flags.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # Not a second spread constraint: the scheduler would ignore both on nodes that have no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/instance: undangle
                    app.kubernetes.io/name: undangle
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/instance: undangle
              app.kubernetes.io/name: undangle
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: undangle
          image: "undangle:0.1.0"
          imagePullPolicy: IfNotPresent
          args: [serve]
          env:
            - name: UNDANGLE_MODE
              value: "warn"
            - name: UNDANGLE_LOG_LEVEL
              value: "info"
            - name: UNDANGLE_GATES
              value: "both"
            - name: UNDANGLE_PORT
              value: "10250"
            - name: UNDANGLE_METRICS_PORT
              value: "8080"
            - name: UNDANGLE_NAME
              value: undangle
            # A fieldRef is atomic: without its default apiVersion, server-side apply sees a change each time.
            - name: UNDANGLE_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            - name: UNDANGLE_IDENTITY
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
          ports:
            - {name: https, containerPort: 10250, protocol: TCP}
            - {name: metrics, containerPort: 8080, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}

---
# Source: undangle/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: undangle
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    undangle.dev/ignore: "true"
    # Or AKS would hide kube-system from these webhooks, and its new Services would not be announced.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: references.undangle.dev
    clientConfig:
      service:
        name: undangle
        namespace: "undangle-system"
        path: /validate
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    rules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [CREATE, UPDATE]
        scope: Cluster
      - apiGroups: [apiregistration.k8s.io]
        apiVersions: [v1]
        resources: [apiservices]
        operations: [CREATE, UPDATE]
        scope: Cluster
      # The API server passes these by, unless this webhook is given to it in a static manifest.
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
        operations: [CREATE, UPDATE]
        scope: Cluster
    matchConditions:
      - name: names-a-service
        expression: >-
          has(object.webhooks) || has(object.spec) && (has(object.spec.service)
          || has(object.spec.conversion) && object.spec.conversion.strategy == 'Webhook')

  # Never rejects: it puts what is new into the index before the writer can name it.
  - name: announcements.undangle.dev
    clientConfig:
      service:
        name: undangle
        namespace: "undangle-system"
        path: /validate
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE]
        scope: Cluster
    matchConditions:
      - name: new-ports-or-canary
        expression: >-
          request.dryRun
          ? has(object.metadata.annotations) && 'undangle.dev/canary' in object.metadata.annotations
          : request.operation == 'CREATE' || object.spec.type != oldObject.spec.type
          || has(object.spec.ports) && object.spec.ports.exists(p,
          !has(oldObject.spec.ports) || !oldObject.spec.ports.exists(old, old.port == p.port))

  - name: deletions.undangle.dev
    clientConfig:
      service:
        name: undangle
        namespace: "undangle-system"
        path: /validate
        port: 443
    admissionReviewVersions: [v1]
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: None
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services, namespaces]
        operations: [DELETE]
        scope: "*"
    matchConditions:
      - name: not-a-clean-up
        expression: >-
          !has(oldObject.metadata.deletionTimestamp) && !(request.userInfo.username in [
          'system:kube-controller-manager',
          'system:serviceaccount:kube-system:namespace-controller',
          'system:serviceaccount:kube-system:generic-garbage-collector'])
---
# Source: undangle/templates/webhooks.yaml
# The server lists here the CRDs whose conversion is broken.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: undangle-fence
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    undangle.dev/ignore: "true"
    admissions.enforcer/disabled: "true"

---
# Source: undangle/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: undangle
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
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
            key >= params.spec.range.from && (params.spec.range.to == '' || key < params.spec.range.to)))
  variables:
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
        {
          'service-missing': 'true' in variables.ignored || 'service-missing' in variables.ignored ? 0 : variables.canary ? 3
            : {'off': 0, 'audit': 1, 'warn': 2, 'deny': 3}[params.spec.settings.actions['service-missing']],
          'port-missing': 'true' in variables.ignored || 'port-missing' in variables.ignored ? 0 : variables.canary ? 3
            : {'off': 0, 'audit': 1, 'warn': 2, 'deny': 3}[params.spec.settings.actions['port-missing']],
          'no-endpoints': 'true' in variables.ignored || 'no-endpoints' in variables.ignored ? 0 : variables.canary ? 3
            : {'off': 0, 'audit': 1, 'warn': 2, 'deny': 3}[params.spec.settings.actions['no-endpoints']]}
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
        }).filter(r, r.key >= params.spec.range.from && (params.spec.range.to == '' || r.key < params.spec.range.to)
          && !(r.key == 'default/kubernetes' && r.port == '443'))
    # A look-up costs as much as the shard is long, and hundreds of webhooks often name one Service.
    - name: first
      expression: |-
        !string(variables.references[0].key).matches('^[a-z0-9-]+/[a-z0-9-]+$') ? [[], []] : [
          [params.spec.services.split('\n' + string(variables.references[0].key) + ' ', 2)].filter(p, size(p) == 2).map(p, p[1].split('\n', 2)[0]),
          params.spec.pending.filter(id, id.startsWith(string(variables.references[0].key) + ' ')).map(id, string(params.spec.pending[id]))]
    - name: entries
      expression: |-
        variables.references.map(r, {'reference': dyn(r), 'found': dyn(r.key == variables.references[0].key ? variables.first :
          !string(r.key).matches('^[a-z0-9-]+/[a-z0-9-]+$') ? [[], []] : [
            [params.spec.services.split('\n' + string(r.key) + ' ', 2)].filter(p, size(p) == 2).map(p, p[1].split('\n', 2)[0]),
            params.spec.pending.filter(id, id.startsWith(string(r.key) + ' ')).map(id, string(params.spec.pending[id]))])})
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
        }).filter(v, v.action == 3)
    - name: verdicts1
      expression: variables.verdicts0.filter(v, v.group != variables.verdicts0[0].group)
    - name: messages
      expression: |-
        [
          [variables.verdicts0, variables.verdicts1]
        ].filter(g, size(g[0]) > 0).map(g, {
          'verdict': dyn(g[0][0]), 'finding': g[0][0].finding, 'to': g[0][0].finding.reference, 'others': dyn(size(g[0]) - size(g[1]) - 1)
        }).map(m, {'action': m.verdict.action, 'check': m.finding.check, 'text': dyn(
          string(m.finding.check) + ': ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + m.to.webhook
          + ': Service ' + [m.to.service.namespace, m.to.service.name].map(part, string(part)).map(part,
            (part.matches('^[ -~]{0,100}$') ? part
              : part.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))).join('/')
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
  validations:
    - expression: size(variables.verdicts0) == 0
      messageExpression: string(variables.messages[0].text)
      # On `Invalid`, the default, `kubectl apply --force` and Flux would delete the live object and try again.
      reason: Forbidden
---
# Source: undangle/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: undangle-warn
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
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
            key >= params.spec.range.from && (params.spec.range.to == '' || key < params.spec.range.to)))
  variables:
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
        {
          'service-missing': 'true' in variables.ignored || 'service-missing' in variables.ignored ? 0 : variables.canary ? 3
            : {'off': 0, 'audit': 1, 'warn': 2, 'deny': 3}[params.spec.settings.actions['service-missing']],
          'port-missing': 'true' in variables.ignored || 'port-missing' in variables.ignored ? 0 : variables.canary ? 3
            : {'off': 0, 'audit': 1, 'warn': 2, 'deny': 3}[params.spec.settings.actions['port-missing']],
          'no-endpoints': 'true' in variables.ignored || 'no-endpoints' in variables.ignored ? 0 : variables.canary ? 3
            : {'off': 0, 'audit': 1, 'warn': 2, 'deny': 3}[params.spec.settings.actions['no-endpoints']]}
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
        }).filter(r, r.key >= params.spec.range.from && (params.spec.range.to == '' || r.key < params.spec.range.to)
          && !(r.key == 'default/kubernetes' && r.port == '443'))
    # A look-up costs as much as the shard is long, and hundreds of webhooks often name one Service.
    - name: first
      expression: |-
        !string(variables.references[0].key).matches('^[a-z0-9-]+/[a-z0-9-]+$') ? [[], []] : [
          [params.spec.services.split('\n' + string(variables.references[0].key) + ' ', 2)].filter(p, size(p) == 2).map(p, p[1].split('\n', 2)[0]),
          params.spec.pending.filter(id, id.startsWith(string(variables.references[0].key) + ' ')).map(id, string(params.spec.pending[id]))]
    - name: entries
      expression: |-
        variables.references.map(r, {'reference': dyn(r), 'found': dyn(r.key == variables.references[0].key ? variables.first :
          !string(r.key).matches('^[a-z0-9-]+/[a-z0-9-]+$') ? [[], []] : [
            [params.spec.services.split('\n' + string(r.key) + ' ', 2)].filter(p, size(p) == 2).map(p, p[1].split('\n', 2)[0]),
            params.spec.pending.filter(id, id.startsWith(string(r.key) + ' ')).map(id, string(params.spec.pending[id]))])})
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
        }).filter(v, true)
    - name: verdicts1
      expression: variables.verdicts0.filter(v, v.group != variables.verdicts0[0].group)
    - name: verdicts2
      expression: variables.verdicts1.filter(v, v.group != variables.verdicts1[0].group)
    - name: verdicts3
      expression: variables.verdicts2.filter(v, v.group != variables.verdicts2[0].group)
    - name: verdicts4
      expression: variables.verdicts3.filter(v, v.group != variables.verdicts3[0].group)
    - name: messages
      expression: |-
        [
          [variables.verdicts0, variables.verdicts1],
          [variables.verdicts1, variables.verdicts2],
          [variables.verdicts2, variables.verdicts3],
          [variables.verdicts3, variables.verdicts4]
        ].filter(g, size(g[0]) > 0).map(g, {
          'verdict': dyn(g[0][0]), 'finding': g[0][0].finding, 'to': g[0][0].finding.reference, 'others': dyn(size(g[0]) - size(g[1]) - 1)
        }).map(m, {'action': m.verdict.action, 'check': m.finding.check, 'text': dyn(
          string(m.finding.check) + ': ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + m.to.webhook
          + ': Service ' + [m.to.service.namespace, m.to.service.name].map(part, string(part)).map(part,
            (part.matches('^[ -~]{0,100}$') ? part
              : part.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))).join('/')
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
    - name: warnings
      expression: variables.messages.filter(m, m.action == 2).map(m, string(m.text))
  validations:
    - expression: size(variables.verdicts0) == 0 || size(variables.warnings) <= 0
      messageExpression: "size(variables.verdicts0) == 0 ? '' : variables.warnings[0]"
    - expression: size(variables.verdicts0) == 0 || size(variables.warnings) <= 1
      messageExpression: "size(variables.verdicts0) == 0 ? '' : variables.warnings[1]"
    - expression: size(variables.verdicts0) == 0 || size(variables.warnings) <= 2
      messageExpression: "size(variables.verdicts0) == 0 ? '' : variables.warnings[2]"
    - expression: size(variables.verdicts0) == 0 || size(variables.warnings) <= 3
      messageExpression: "size(variables.verdicts0) == 0 ? '' : variables.warnings[3]"
    - expression: "!variables.verdicts4.exists(v, v.action == 2)"
      message: More findings are not shown; `undangle scan` lists them.
    - expression: params.spec.state != 'Full' || params.spec.settings.mode == 'audit'
      message: undangle's index is full, so a reference went unchecked; see `undangle status`.
  auditAnnotations:
    - key: service-missing
      valueExpression: >-
        size(variables.verdicts0) == 0 ? ''
        : variables.messages.filter(m, m.check == 'service-missing').map(m, string(m.text)).join(' ')
    - key: port-missing
      valueExpression: >-
        size(variables.verdicts0) == 0 ? ''
        : variables.messages.filter(m, m.check == 'port-missing').map(m, string(m.text)).join(' ')
    - key: no-endpoints
      valueExpression: >-
        size(variables.verdicts0) == 0 ? ''
        : variables.messages.filter(m, m.check == 'no-endpoints').map(m, string(m.text)).join(' ')
---
# Source: undangle/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: undangle
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: undangle
  validationActions: [Deny]
  paramRef:
    selector:
      matchLabels:
        undangle.dev/instance: undangle
    parameterNotFoundAction: Allow
---
# Source: undangle/templates/policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: undangle-warn
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: undangle-warn
  validationActions: [Warn]
  paramRef:
    selector:
      matchLabels:
        undangle.dev/instance: undangle
    parameterNotFoundAction: Allow
