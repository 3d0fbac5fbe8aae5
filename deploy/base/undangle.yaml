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
# Source: undangle/templates/report.yaml
# The server writes here what `undangle report` shows. With no data in the manifest, an upgrade keeps the record.
apiVersion: v1
kind: ConfigMap
metadata:
  name: undangle-report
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
      subresources:
        status: {}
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
                    overridden: {type: array, items: {type: string}}
                    withoutAllowances: {type: array, items: {type: string}}
                    exemptions: {type: array, items: {type: string}}
                    enforceOnly: {type: array, items: {type: string}}
                    notices: {type: boolean}
                    bundleWarnings: {type: boolean}
                renewed: {type: string, format: date-time}
                expires: {type: string, format: date-time, description: From this time on nothing is rejected.}
                services:
                  description: A line `KEY PORT,PORT=TIME` for each Service. A port with a Unix time is unready since then, and with `=pods` has pods.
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
                exemptions:
                  description: The Unix time at which each exemption of `undangle allow` ends.
                  type: object
                  additionalProperties: {type: integer}
                dangling:
                  description: KEY:PORT of the backends in other shards that webhooks name, and that do not work.
                  type: array
                  items: {type: string}
            status:
              type: object
              properties:
                behind: {type: boolean, description: "The index or the Lease cannot be written in time, so nothing is rejected."}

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
  # The API server's own counts of failed calls.
  - nonResourceURLs: [/metrics]
    verbs: [get]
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
    resourceNames: [undangle-backends]
    verbs: [patch]
  # The fence's rules, the policy's canary, which Services skip undangle and, unless someone else writes it, the caBundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [undangle-fence, undangle]
    verbs: [patch]
  - apiGroups: [undangle.dev]
    resources: [backendindexes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [undangle.dev]
    resources: [backendindexes/status]
    verbs: [patch]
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
  # What `undangle allow` writes. With the admission plugin OwnerReferencesPermissionEnforcement, as on OpenShift, giving it
  # an owner needs `delete`.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [undangle-exemptions]
    verbs: [get, list, watch, patch, delete]
  # What `undangle report` shows.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [undangle-report]
    verbs: [get, patch]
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
    verbs: [create, patch, list]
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
            - name: MALLOC_MMAP_THRESHOLD_
              value: "4194304"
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
    undangle.dev/off-switch: "true"
  annotations:
    undangle.dev/ignore: "true"
    # Or AKS would hide kube-system from these webhooks, and its new Services would not be pre-registered.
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
      # No API server sends these to a webhook that is registered this way: the policy gate judges them.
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
          : request.kind.kind != 'Service' ||
          (request.operation == 'CREATE' || object.spec.type != oldObject.spec.type
          || has(object.spec.ports) && object.spec.ports.exists(p,
          !has(oldObject.spec.ports) || !oldObject.spec.ports.exists(old, old.port == p.port && old.protocol == p.protocol)))
          && !(object.spec.type != 'ExternalName' && (!has(object.spec.ports) || object.spec.ports.all(p, p.port in
          [53, 80, 1433, 2181, 3000, 3306, 4222, 4317, 4318, 5000, 5432, 5672, 6379, 8000, 8080, 8081, 9090, 9092, 9100, 9200, 11211, 27017])))

  # The same for Services with only plain-text ports. While nothing can be rejected, the server sets an objectSelector
  # here that matches nothing.
  - name: plain-text.announcements.undangle.dev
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
    matchConditions:
      - name: new-plain-text-ports
        expression: >-
          !request.dryRun
          && (request.operation == 'CREATE' || object.spec.type != oldObject.spec.type
          || has(object.spec.ports) && object.spec.ports.exists(p,
          !has(oldObject.spec.ports) || !oldObject.spec.ports.exists(old, old.port == p.port && old.protocol == p.protocol)))
          && object.spec.type != 'ExternalName' && (!has(object.spec.ports) || object.spec.ports.all(p, p.port in
          [53, 80, 1433, 2181, 3000, 3306, 4222, 4317, 4318, 5000, 5432, 5672, 6379, 8000, 8080, 8081, 9090, 9092, 9100, 9200, 11211, 27017]))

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
    undangle.dev/off-switch: "true"
  annotations:
    undangle.dev/ignore: "true"
    admissions.enforcer/disabled: "true"
---
# Source: undangle/templates/webhooks.yaml
# The server lists here the Services, workloads and pods that references need, so that no other write calls it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: undangle-backends
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
    undangle.dev/off-switch: "true"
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
    - name: shard-may-have-a-finding
      expression: |-
        (params.spec.settings.actions.exists(check, params.spec.settings.actions[check] == 'deny')
          || request.dryRun && object.metadata.?annotations[?'undangle.dev/canary'].hasValue()) &&
        params.spec.state != 'Staging' && has(object.webhooks) && object.webhooks.exists(webhook, has(webhook.clientConfig.service)
          && [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].exists(key,
            key >= params.spec.range.from && (params.spec.range.to == '' || key < params.spec.range.to)
            && !(size(object.webhooks) <= 30 && key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$')
              && [params.spec.services.split('\n' + key + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])
                .exists(entry, string(webhook.clientConfig.service.port) in entry.split(',')))))
  variables:
    - name: isCanary
      expression: request.dryRun && object.metadata.?annotations[?'undangle.dev/canary'].hasValue()
    - name: settings
      expression: params.spec.settings
    - name: ignoredChecks
      expression: string(object.metadata.?annotations[?'undangle.dev/ignore'].orValue('')).lowerAscii().findAll('[a-z-]+')
    # What a finding of each check gets when no allowance applies.
    - name: actions
      expression: |-
        {
          'service-missing': 'true' in variables.ignoredChecks || 'service-missing' in variables.ignoredChecks ? 'off'
            : variables.isCanary ? 'deny' : string(variables.settings.actions['service-missing']),
          'port-missing': 'true' in variables.ignoredChecks || 'port-missing' in variables.ignoredChecks ? 'off'
            : variables.isCanary ? 'deny' : string(variables.settings.actions['port-missing']),
          'no-endpoints': 'true' in variables.ignoredChecks || 'no-endpoints' in variables.ignoredChecks ? 'off'
            : variables.isCanary ? 'deny' : string(variables.settings.actions['no-endpoints'])}
    - name: allowancesOn
      expression: |-
        variables.isCanary ? ['unconfirmed', 'fail-open']
        : (['unchanged', 'unconfirmed', 'self-registration', 'restore', 'exempt'] + (variables.settings.mode == 'strict' ? []
          : ['fail-open', 'starting', 'new-namespace', 'installer-order', 'no-rules', 'pods-not-ready', 'dry-run']))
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
        variables.manager in ['istio-operator', 'olm', 'olm.operatorframework.io']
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
            'key': dyn(key), 'isPossible': dyn(key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$')),
            'failsOpen': dyn(webhook.failurePolicy == 'Ignore'), 'hasRules': dyn(size(webhook.?rules.orValue([])) > 0)
          })[0]
        ).filter(reference, reference.key >= params.spec.range.from && (params.spec.range.to == '' || reference.key < params.spec.range.to)
          && !(reference.key == 'default/kubernetes' && reference.port == '443'))
    # Hundreds of webhooks often name one Service, so the first is looked up only once.
    - name: firstLookup
      expression: |-
        [params.spec.pending.filter(id, id.startsWith(variables.references[0].service.namespace + '/'))].map(ids, {
          'listed': dyn(!variables.references[0].isPossible ? [] :
            [params.spec.services.split('\n' + string(variables.references[0].key) + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])),
          'pending': dyn(ids.filter(id, variables.references[0].isPossible && id.startsWith(variables.references[0].key + ' ')).map(id, params.spec.pending[id])),
          'wildcardPorts': dyn(ids.filter(id, id.contains('/* ')).map(id, string(params.spec.pending[id])).join(',').split(',')),
          'namespaceCreated': dyn(([int(params.spec.namespaces[?variables.references[0].service.namespace].orValue(0))]
            + ids.filter(id, id.contains('/ ')).map(id, int(params.spec.pending[id]))).max())
        })[0]
    - name: lookups
      expression: |-
        variables.references.map(reference, {'reference': dyn(reference),
          'found': dyn(reference.key == variables.references[0].key ? variables.firstLookup :
          [params.spec.pending.filter(id, id.startsWith(reference.service.namespace + '/'))].map(ids, {
            'listed': dyn(!reference.isPossible ? [] :
              [params.spec.services.split('\n' + string(reference.key) + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])),
            'pending': dyn(ids.filter(id, reference.isPossible && id.startsWith(reference.key + ' ')).map(id, params.spec.pending[id])),
            'wildcardPorts': dyn(ids.filter(id, id.contains('/* ')).map(id, string(params.spec.pending[id])).join(',').split(',')),
            'namespaceCreated': dyn(([int(params.spec.namespaces[?reference.service.namespace].orValue(0))]
              + ids.filter(id, id.contains('/ ')).map(id, int(params.spec.pending[id]))).max())
          })[0])})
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
          finding.oldWebhook.exists(old, (finding.reference.failsOpen || old.failurePolicy != 'Ignore'
              || string(oldObject.metadata.?annotations[?'undangle.dev/unblocked'].orValue('')).contains('"' + old.name + '":{'))
            && ['namespace', 'name', 'port'].all(field, old.clientConfig.service[field] == finding.reference.service[field])
            && !(finding.reference.hasRules && size(old.?rules.orValue([])) == 0 && 'no-rules' in variables.allowancesOn)) ? 'unchanged' : '',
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
          finding.hasPods && !finding.oldWebhook.map(old, old.clientConfig.service).exists(old, old != finding.reference.service
            && [string(old.namespace + '/' + old.name)].exists(key, key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$') && (
              key == 'default/kubernetes' && old.port == 443 || (key >= params.spec.range.from && (params.spec.range.to == '' || key < params.spec.range.to)
                ? [params.spec.services.split('\n' + key + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])
                  .exists(entry, entry == '*' || string(old.port) in entry.split(','))
                : !(key + ':' + string(old.port) in params.spec.dangling))))) ? 'pods-not-ready' : '',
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
    - name: isUnattended
      expression: |-
        ['terraform-provider-helm'].exists(prefix, variables.manager.startsWith(prefix)) || variables.manager in
          ['helm', 'helm-controller', 'kustomize-controller', 'argocd-controller', 'argocd-application-controller']
    # What the writer gets to read of each verdict: 'nothing', a short 'notice' or the whole 'message'.
    - name: shown
      expression: |-
        variables.verdicts.filter(verdict, verdict.action == 'deny').map(verdict, {'verdict': dyn(verdict), 'shown': dyn(
          verdict.action == 'audit' ? 'nothing'
          : verdict.allowance in ['', 'dry-run'] || !verdict.finding.reference.isPossible ? 'message'
          : verdict.finding.isStarting ? (variables.isUnattended || !variables.settings.notices ? 'nothing' : 'notice')
          : verdict.finding.check == 'service-missing' && verdict.allowance != 'unchanged'
            && verdict.allowances.exists(name, name in ['self-registration', 'new-namespace', 'installer-order', 'no-rules'])
            ? (variables.settings.notices ? 'notice' : 'nothing')
          : 'message')})
    # Verdicts of one group make one message. CEL has no loop, so each step takes out one more group:
    # `ungroupedAfterN` holds the verdicts that are in none of the first N.
    - name: ungroupedAfter0
      expression: |-
        variables.shown.map(item, {'verdict': item.verdict, 'shown': item.shown,
          'group': dyn(item.shown + ' ' + item.verdict.allowance
            + ' ' + item.verdict.finding.reference.port + ' ' + item.verdict.finding.reference.key)})
    - name: ungroupedAfter1
      expression: variables.ungroupedAfter0.filter(item, item.group != variables.ungroupedAfter0[0].group)
    # The first verdict of each group, and for how many others it stands. A step is the verdicts before and after it.
    - name: groups
      expression: |-
        [
          [variables.ungroupedAfter0, variables.ungroupedAfter1]
        ].filter(step, size(step[0]) > 0).map(step, [step[0][0].verdict].map(verdict, {
          'verdict': dyn(verdict), 'check': verdict.finding.check, 'reference': verdict.finding.reference, 'shown': step[0][0].shown,
          'others': dyn(size(step[0]) - size(step[1]) - 1),
          'service': dyn([verdict.finding.reference.service.namespace, verdict.finding.reference.service.name]
            .map(part, string(part)).map(part,
            (part.matches('^[ -~]{0,100}$') ? part
              : part.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))).join('/'))
        })[0])
    - name: kinds
      expression: |-
        {'pods': 'Pod', 'deployments': 'Deployment', 'statefulsets': 'StatefulSet', 'daemonsets': 'DaemonSet', 'jobs': 'Job', 'services': 'Service', 'ingresses': 'Ingress', 'configmaps': 'ConfigMap', 'secrets': 'Secret', 'persistentvolumeclaims': 'PersistentVolumeClaim', 'namespaces': 'Namespace', 'nodes': 'Node'}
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
              (name.matches('^[ -~]{0,100}$') ? name
                : name.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))).join(' or ')
              .replace(' or ', ', ', [0, size(resources) - 2].max())
            + (has(webhook.objectSelector.matchLabels) || has(webhook.objectSelector.matchExpressions)
              || webhook.?matchConditions.orValue([]).exists(it, it.name != 'undangle.dev/own-pods') ? ' that it selects' : '')
            + (rule.scope == 'Cluster' ? ''
              : has(webhook.namespaceSelector.matchLabels) || has(webhook.namespaceSelector.matchExpressions)
                ? ', in the namespaces that it selects'
              : rule.scope == 'Namespaced' || resources.exists(name, name in ['*', '*/*']
                || name in variables.kinds && !(name in ['namespaces', 'nodes'])) ? ', in every namespace' : '')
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
              + '`.')
          : group.verdict.configured == 'deny' ? " It is admitted only because the Service's namespace is not in enforceOnly."
          : variables.settings.mode == 'warn' && group.verdict.action == 'warn' && group.verdict.enforcedHere
            && !(group.check in variables.settings.overridden) ? ' Switching to enforce would reject this write.' : '')
    - name: messages
      expression: |-
        [0].filter(n, n < size(variables.groups)).map(n, [variables.groups[n]].map(group, {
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
  validations:
    - expression: size(variables.shown) == 0
      messageExpression: "size(variables.shown) == 0 ? '' : string(variables.messages[0].message)"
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
    - name: shard-may-have-a-finding
      expression: |-
        params.spec.state != 'Staging' && has(object.webhooks) && object.webhooks.exists(webhook, has(webhook.clientConfig.service)
          && [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].exists(key,
            key >= params.spec.range.from && (params.spec.range.to == '' || key < params.spec.range.to)
            && !(size(object.webhooks) <= 30 && key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$')
              && [params.spec.services.split('\n' + key + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])
                .exists(entry, string(webhook.clientConfig.service.port) in entry.split(',')))))
        || params.spec.state == 'Active' && params.spec.settings.mode != 'audit' && object.?webhooks.orValue([]).exists(webhook,
          (webhook.failurePolicy == 'Fail' || webhook.timeoutSeconds > 3) && has(webhook.clientConfig.service) && !has(webhook.matchConditions)
            && !has(webhook.objectSelector.matchLabels) && !has(webhook.objectSelector.matchExpressions)
          && webhook.?rules.orValue([]).exists(rule, rule.resources.exists(it, it.split('/')[0] in ['*', 'pods', 'nodes', 'leases']))
          && [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].exists(key,
            key >= params.spec.range.from && (params.spec.range.to == '' || key < params.spec.range.to)))
        || request.operation == 'UPDATE' && params.spec.state == 'Active' && params.spec.settings.?bundleWarnings.orValue(false)
        && object.?webhooks.orValue([]).exists(webhook, webhook.failurePolicy == 'Fail' && has(webhook.clientConfig.service) && size(webhook.clientConfig.?caBundle.orValue('')) < 100)
        && oldObject.?webhooks.orValue([]).exists(webhook, size(webhook.clientConfig.?caBundle.orValue('')) >= 400)
  variables:
    - name: isCanary
      expression: request.dryRun && object.metadata.?annotations[?'undangle.dev/canary'].hasValue()
    - name: settings
      expression: params.spec.settings
    - name: ignoredChecks
      expression: string(object.metadata.?annotations[?'undangle.dev/ignore'].orValue('')).lowerAscii().findAll('[a-z-]+')
    # What a finding of each check gets when no allowance applies.
    - name: actions
      expression: |-
        {
          'service-missing': 'true' in variables.ignoredChecks || 'service-missing' in variables.ignoredChecks ? 'off'
            : variables.isCanary ? 'deny' : string(variables.settings.actions['service-missing']),
          'port-missing': 'true' in variables.ignoredChecks || 'port-missing' in variables.ignoredChecks ? 'off'
            : variables.isCanary ? 'deny' : string(variables.settings.actions['port-missing']),
          'no-endpoints': 'true' in variables.ignoredChecks || 'no-endpoints' in variables.ignoredChecks ? 'off'
            : variables.isCanary ? 'deny' : string(variables.settings.actions['no-endpoints'])}
    - name: allowancesOn
      expression: |-
        variables.isCanary ? ['unconfirmed', 'fail-open']
        : (['unchanged', 'unconfirmed', 'self-registration', 'restore', 'exempt'] + (variables.settings.mode == 'strict' ? []
          : ['fail-open', 'starting', 'new-namespace', 'installer-order', 'no-rules', 'pods-not-ready', 'dry-run']))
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
        variables.manager in ['istio-operator', 'olm', 'olm.operatorframework.io']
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
            'key': dyn(key), 'isPossible': dyn(key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$')),
            'failsOpen': dyn(webhook.failurePolicy == 'Ignore'), 'hasRules': dyn(size(webhook.?rules.orValue([])) > 0)
          })[0]
        ).filter(reference, reference.key >= params.spec.range.from && (params.spec.range.to == '' || reference.key < params.spec.range.to)
          && !(reference.key == 'default/kubernetes' && reference.port == '443'))
    # Hundreds of webhooks often name one Service, so the first is looked up only once.
    - name: firstLookup
      expression: |-
        [params.spec.pending.filter(id, id.startsWith(variables.references[0].service.namespace + '/'))].map(ids, {
          'listed': dyn(!variables.references[0].isPossible ? [] :
            [params.spec.services.split('\n' + string(variables.references[0].key) + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])),
          'pending': dyn(ids.filter(id, variables.references[0].isPossible && id.startsWith(variables.references[0].key + ' ')).map(id, params.spec.pending[id])),
          'wildcardPorts': dyn(ids.filter(id, id.contains('/* ')).map(id, string(params.spec.pending[id])).join(',').split(',')),
          'namespaceCreated': dyn(([int(params.spec.namespaces[?variables.references[0].service.namespace].orValue(0))]
            + ids.filter(id, id.contains('/ ')).map(id, int(params.spec.pending[id]))).max())
        })[0]
    - name: lookups
      expression: |-
        variables.references.map(reference, {'reference': dyn(reference),
          'found': dyn(reference.key == variables.references[0].key ? variables.firstLookup :
          [params.spec.pending.filter(id, id.startsWith(reference.service.namespace + '/'))].map(ids, {
            'listed': dyn(!reference.isPossible ? [] :
              [params.spec.services.split('\n' + string(reference.key) + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])),
            'pending': dyn(ids.filter(id, reference.isPossible && id.startsWith(reference.key + ' ')).map(id, params.spec.pending[id])),
            'wildcardPorts': dyn(ids.filter(id, id.contains('/* ')).map(id, string(params.spec.pending[id])).join(',').split(',')),
            'namespaceCreated': dyn(([int(params.spec.namespaces[?reference.service.namespace].orValue(0))]
              + ids.filter(id, id.contains('/ ')).map(id, int(params.spec.pending[id]))).max())
          })[0])})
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
          finding.oldWebhook.exists(old, (finding.reference.failsOpen || old.failurePolicy != 'Ignore'
              || string(oldObject.metadata.?annotations[?'undangle.dev/unblocked'].orValue('')).contains('"' + old.name + '":{'))
            && ['namespace', 'name', 'port'].all(field, old.clientConfig.service[field] == finding.reference.service[field])
            && !(finding.reference.hasRules && size(old.?rules.orValue([])) == 0 && 'no-rules' in variables.allowancesOn)) ? 'unchanged' : '',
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
          finding.hasPods && !finding.oldWebhook.map(old, old.clientConfig.service).exists(old, old != finding.reference.service
            && [string(old.namespace + '/' + old.name)].exists(key, key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$') && (
              key == 'default/kubernetes' && old.port == 443 || (key >= params.spec.range.from && (params.spec.range.to == '' || key < params.spec.range.to)
                ? [params.spec.services.split('\n' + key + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])
                  .exists(entry, entry == '*' || string(old.port) in entry.split(','))
                : !(key + ':' + string(old.port) in params.spec.dangling))))) ? 'pods-not-ready' : '',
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
    - name: isUnattended
      expression: |-
        ['terraform-provider-helm'].exists(prefix, variables.manager.startsWith(prefix)) || variables.manager in
          ['helm', 'helm-controller', 'kustomize-controller', 'argocd-controller', 'argocd-application-controller']
    # What the writer gets to read of each verdict: 'nothing', a short 'notice' or the whole 'message'.
    - name: shown
      expression: |-
        variables.verdicts.filter(verdict, true).map(verdict, {'verdict': dyn(verdict), 'shown': dyn(
          verdict.action == 'audit' ? 'nothing'
          : verdict.allowance in ['', 'dry-run'] || !verdict.finding.reference.isPossible ? 'message'
          : verdict.finding.isStarting ? (variables.isUnattended || !variables.settings.notices ? 'nothing' : 'notice')
          : verdict.finding.check == 'service-missing' && verdict.allowance != 'unchanged'
            && verdict.allowances.exists(name, name in ['self-registration', 'new-namespace', 'installer-order', 'no-rules'])
            ? (variables.settings.notices ? 'notice' : 'nothing')
          : 'message')})
    # Verdicts of one group make one message. CEL has no loop, so each step takes out one more group:
    # `ungroupedAfterN` holds the verdicts that are in none of the first N.
    - name: ungroupedAfter0
      expression: |-
        variables.shown.map(item, {'verdict': item.verdict, 'shown': item.shown,
          'group': dyn(item.shown + ' ' + item.verdict.allowance
            + ' ' + item.verdict.finding.reference.port + ' ' + item.verdict.finding.reference.key)})
    - name: ungroupedAfter1
      expression: variables.ungroupedAfter0.filter(item, item.group != variables.ungroupedAfter0[0].group)
    - name: ungroupedAfter2
      expression: variables.ungroupedAfter1.filter(item, item.group != variables.ungroupedAfter1[0].group)
    - name: ungroupedAfter3
      expression: variables.ungroupedAfter2.filter(item, item.group != variables.ungroupedAfter2[0].group)
    - name: ungroupedAfter4
      expression: variables.ungroupedAfter3.filter(item, item.group != variables.ungroupedAfter3[0].group)
    # The first verdict of each group, and for how many others it stands. A step is the verdicts before and after it.
    - name: groups
      expression: |-
        [
          [variables.ungroupedAfter0, variables.ungroupedAfter1],
          [variables.ungroupedAfter1, variables.ungroupedAfter2],
          [variables.ungroupedAfter2, variables.ungroupedAfter3],
          [variables.ungroupedAfter3, variables.ungroupedAfter4]
        ].filter(step, size(step[0]) > 0).map(step, [step[0][0].verdict].map(verdict, {
          'verdict': dyn(verdict), 'check': verdict.finding.check, 'reference': verdict.finding.reference, 'shown': step[0][0].shown,
          'others': dyn(size(step[0]) - size(step[1]) - 1),
          'service': dyn([verdict.finding.reference.service.namespace, verdict.finding.reference.service.name]
            .map(part, string(part)).map(part,
            (part.matches('^[ -~]{0,100}$') ? part
              : part.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))).join('/'))
        })[0])
    - name: kinds
      expression: |-
        {'pods': 'Pod', 'deployments': 'Deployment', 'statefulsets': 'StatefulSet', 'daemonsets': 'DaemonSet', 'jobs': 'Job', 'services': 'Service', 'ingresses': 'Ingress', 'configmaps': 'ConfigMap', 'secrets': 'Secret', 'persistentvolumeclaims': 'PersistentVolumeClaim', 'namespaces': 'Namespace', 'nodes': 'Node'}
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
              (name.matches('^[ -~]{0,100}$') ? name
                : name.findAll('(?s).', 100).map(c, c.matches('[ -~]') ? c : '?').join(''))).join(' or ')
              .replace(' or ', ', ', [0, size(resources) - 2].max())
            + (has(webhook.objectSelector.matchLabels) || has(webhook.objectSelector.matchExpressions)
              || webhook.?matchConditions.orValue([]).exists(it, it.name != 'undangle.dev/own-pods') ? ' that it selects' : '')
            + (rule.scope == 'Cluster' ? ''
              : has(webhook.namespaceSelector.matchLabels) || has(webhook.namespaceSelector.matchExpressions)
                ? ', in the namespaces that it selects'
              : rule.scope == 'Namespaced' || resources.exists(name, name in ['*', '*/*']
                || name in variables.kinds && !(name in ['namespaces', 'nodes'])) ? ', in every namespace' : '')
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
              + '`.')
          : group.verdict.configured == 'deny' ? " It is admitted only because the Service's namespace is not in enforceOnly."
          : variables.settings.mode == 'warn' && group.verdict.action == 'warn' && group.verdict.enforcedHere
            && !(group.check in variables.settings.overridden) ? ' Switching to enforce would reject this write.' : '')
    - name: messages
      expression: |-
        [0,1,2,3].filter(n, n < size(variables.groups)).map(n, [variables.groups[n]].map(group, {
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
    - name: warnings
      expression: variables.messages.filter(m, m.action == 'warn' && m.shown != 'nothing').map(m, string(m[m.shown]))
    - name: oldRisks
      expression: |-
        variables.oldWebhooks.filter(webhook, (webhook.failurePolicy == 'Fail' || webhook.timeoutSeconds > 3) && has(webhook.clientConfig.service) && !has(webhook.matchConditions)
          && !has(webhook.objectSelector.matchLabels) && !has(webhook.objectSelector.matchExpressions))
        .map(webhook, [webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Namespaced']
          && rule.resources.exists(it, it in ["*","*/*","pods","pods/*"])
          && rule.apiGroups.exists(it, it in ['*', '']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
          && rule.operations.exists(it, it in ['*', 'CREATE'])) ? 'creation'
          : webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Namespaced']
            && rule.resources.exists(it, it in ["pods/binding","*/binding"])
            && rule.apiGroups.exists(it, it in ['*', '']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
            && rule.operations.exists(it, it in ['*', 'CREATE'])) ? 'scheduling' : ''].map(step,
          [webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Namespaced']
            && rule.resources.exists(it, it in ["*","*/*","leases","leases/*"])
            && rule.apiGroups.exists(it, it in ['*', 'coordination.k8s.io']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
            && rule.operations.exists(it, it in ['*', 'UPDATE']))
            && ['kube-system', 'kube-node-lease'].exists(system, webhook.namespaceSelector.?matchLabels.orValue({}).all(key,
              key == 'kubernetes.io/metadata.name' && webhook.namespaceSelector.matchLabels[key] == system)
            && webhook.namespaceSelector.?matchExpressions.orValue([]).all(it, it.key == 'kubernetes.io/metadata.name'
              && (it.operator in ['In', 'Exists']) == (!has(it.values) || system in it.values)))
          ].map(onLeases, webhook.failurePolicy == 'Ignore' ? (onLeases ? ['blocks-system', ''] : ['', ''])
          : step != '' && webhook.namespaceSelector.?matchLabels.orValue({}).all(key,
            key == 'kubernetes.io/metadata.name' && webhook.namespaceSelector.matchLabels[key] == webhook.clientConfig.service.namespace)
          && webhook.namespaceSelector.?matchExpressions.orValue([]).all(it, it.key == 'kubernetes.io/metadata.name'
            && (it.operator in ['In', 'Exists']) == (!has(it.values) || webhook.clientConfig.service.namespace in it.values))
            && !('self-deadlock' in variables.ignoredChecks)
            ? ['self-deadlock', 'the ' + step + ' of its own pods']
          : webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Cluster']
            && rule.resources.exists(it, it in ["*","*/*","nodes","nodes/*"])
            && rule.apiGroups.exists(it, it in ['*', '']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
            && rule.operations.exists(it, it in ['*', 'CREATE', 'UPDATE']))
            ? ['blocks-system', 'Nodes']
          : onLeases ? ['blocks-system', "the system's Leases"]
          : step != '' && webhook.namespaceSelector.?matchLabels.orValue({}).all(key,
            key == 'kubernetes.io/metadata.name' && webhook.namespaceSelector.matchLabels[key] == 'kube-system')
          && webhook.namespaceSelector.?matchExpressions.orValue([]).all(it, it.key == 'kubernetes.io/metadata.name'
            && (it.operator in ['In', 'Exists']) == (!has(it.values) || 'kube-system' in it.values))
            ? ['blocks-system', 'pods in kube-system']
          : ['', ''])[0]).map(found, {'check': found[0], 'blocks': found[1], 'webhook': string(webhook.name),
            'key': string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)})[0])
        .filter(risk, risk.check != '')
    # An upgrade, or the injection of a caBundle, does not repeat the warning.
    - name: newRisks
      expression: |-
        params.spec.state != 'Active' || variables.settings.mode == 'audit' || 'true' in variables.ignoredChecks ? [] :
        object.webhooks.filter(webhook, (webhook.failurePolicy == 'Fail' || webhook.timeoutSeconds > 3) && has(webhook.clientConfig.service) && !has(webhook.matchConditions)
          && !has(webhook.objectSelector.matchLabels) && !has(webhook.objectSelector.matchExpressions))
        .map(webhook, [webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Namespaced']
          && rule.resources.exists(it, it in ["*","*/*","pods","pods/*"])
          && rule.apiGroups.exists(it, it in ['*', '']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
          && rule.operations.exists(it, it in ['*', 'CREATE'])) ? 'creation'
          : webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Namespaced']
            && rule.resources.exists(it, it in ["pods/binding","*/binding"])
            && rule.apiGroups.exists(it, it in ['*', '']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
            && rule.operations.exists(it, it in ['*', 'CREATE'])) ? 'scheduling' : ''].map(step,
          [webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Namespaced']
            && rule.resources.exists(it, it in ["*","*/*","leases","leases/*"])
            && rule.apiGroups.exists(it, it in ['*', 'coordination.k8s.io']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
            && rule.operations.exists(it, it in ['*', 'UPDATE']))
            && ['kube-system', 'kube-node-lease'].exists(system, webhook.namespaceSelector.?matchLabels.orValue({}).all(key,
              key == 'kubernetes.io/metadata.name' && webhook.namespaceSelector.matchLabels[key] == system)
            && webhook.namespaceSelector.?matchExpressions.orValue([]).all(it, it.key == 'kubernetes.io/metadata.name'
              && (it.operator in ['In', 'Exists']) == (!has(it.values) || system in it.values)))
          ].map(onLeases, webhook.failurePolicy == 'Ignore' ? (onLeases ? ['blocks-system', ''] : ['', ''])
          : step != '' && webhook.namespaceSelector.?matchLabels.orValue({}).all(key,
            key == 'kubernetes.io/metadata.name' && webhook.namespaceSelector.matchLabels[key] == webhook.clientConfig.service.namespace)
          && webhook.namespaceSelector.?matchExpressions.orValue([]).all(it, it.key == 'kubernetes.io/metadata.name'
            && (it.operator in ['In', 'Exists']) == (!has(it.values) || webhook.clientConfig.service.namespace in it.values))
            && !('self-deadlock' in variables.ignoredChecks)
            ? ['self-deadlock', 'the ' + step + ' of its own pods']
          : webhook.?rules.orValue([]).exists(rule, rule.scope in ['*', 'Cluster']
            && rule.resources.exists(it, it in ["*","*/*","nodes","nodes/*"])
            && rule.apiGroups.exists(it, it in ['*', '']) && rule.apiVersions.exists(it, it in ['*', 'v1'])
            && rule.operations.exists(it, it in ['*', 'CREATE', 'UPDATE']))
            ? ['blocks-system', 'Nodes']
          : onLeases ? ['blocks-system', "the system's Leases"]
          : step != '' && webhook.namespaceSelector.?matchLabels.orValue({}).all(key,
            key == 'kubernetes.io/metadata.name' && webhook.namespaceSelector.matchLabels[key] == 'kube-system')
          && webhook.namespaceSelector.?matchExpressions.orValue([]).all(it, it.key == 'kubernetes.io/metadata.name'
            && (it.operator in ['In', 'Exists']) == (!has(it.values) || 'kube-system' in it.values))
            ? ['blocks-system', 'pods in kube-system']
          : ['', ''])[0]).map(found, {'check': found[0], 'blocks': found[1], 'webhook': string(webhook.name),
            'key': string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)})[0])
        .filter(risk, risk.check != '')
        .filter(risk, !(risk.check in variables.ignoredChecks) && !(risk in variables.oldRisks)
          && risk.key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$') && risk.key != 'default/kubernetes')
    # Only the first gets one, from the shard that knows whether its Service is an ExternalName, which has no pods.
    - name: riskWarnings
      expression: |-
        (size(variables.newRisks) == 0 ? [] : [variables.newRisks[0]]).filter(risk, risk.key >= params.spec.range.from && (params.spec.range.to == '' || risk.key < params.spec.range.to)
          && !(risk.check == 'self-deadlock' && '*' in [params.spec.services.split('\n' + string(risk.key) + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])))
        .map(risk, string(risk.check + ': ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + risk.webhook
          + (risk.blocks == '' ? ": it can hold up each write of the system's Leases for over 3 s" : ': it fails closed on ' + risk.blocks)
          + (risk.blocks == '' ? ', so if its backend hangs, controllers lose their leader election. Exclude these Leases'
              + ' with narrower rules or a namespaceSelector, or set timeoutSeconds to 3 or less.'
            : risk.check == 'self-deadlock'
            ? ', so once all of these pods are gone, no new one can start. Exclude namespace ' + risk.key.split('/')[0]
              + ' with a namespaceSelector.'
            : ', so if its backend goes down, the cluster may be unable to recover by itself. Exclude these objects with'
              + ' narrower rules or a namespaceSelector, or set failurePolicy: Ignore.')))
    - name: hasAnInjector
      expression: |-
        [object.metadata, oldObject.metadata].exists(meta, meta.?annotations.orValue({}).exists(key,
            key.startsWith('cert-manager.io/inject-') || key == 'service.beta.openshift.io/inject-cabundle')
          || meta.?managedFields.orValue([]).exists(entry, !has(entry.subresource) && [string(entry.?manager.orValue(''))].exists(manager,
            !manager.startsWith('kubectl') && !(['terraform-provider-helm'].exists(prefix, manager.startsWith(prefix)) || manager in
              ['helm', 'helm-controller', 'kustomize-controller', 'argocd-controller', 'argocd-application-controller']))))
    - name: emptiedBundles
      expression: |-
        !(request.operation == 'UPDATE' && params.spec.state == 'Active' && params.spec.settings.?bundleWarnings.orValue(false)
          && object.?webhooks.orValue([]).exists(webhook, webhook.failurePolicy == 'Fail' && has(webhook.clientConfig.service) && size(webhook.clientConfig.?caBundle.orValue('')) < 100)
          && oldObject.?webhooks.orValue([]).exists(webhook, size(webhook.clientConfig.?caBundle.orValue('')) >= 400))
        || 'true' in variables.ignoredChecks || 'breaks-reference' in variables.ignoredChecks || variables.hasAnInjector ? []
        : object.webhooks.filter(webhook, webhook.failurePolicy == 'Fail' && has(webhook.clientConfig.service) && size(webhook.clientConfig.?caBundle.orValue('')) < 100 && size(webhook.?rules.orValue([])) > 0
          && [variables.oldWebhookNames.indexOf(string(webhook.name))].exists(n, n >= 0
            && variables.oldWebhooks[n].clientConfig.service == webhook.clientConfig.service
            && size(variables.oldWebhooks[n].clientConfig.?caBundle.orValue('')) >= 400))
    # Only the first gets one, from the shard that knows whether its Service is ready.
    - name: bundleWarnings
      expression: |-
        (size(variables.emptiedBundles) == 0 ? [] : [variables.emptiedBundles[0]]).filter(webhook,
          [string(webhook.clientConfig.service.namespace + '/' + webhook.clientConfig.service.name)].exists(key,
            key.matches('^[a-z0-9-]{1,63}/[a-z0-9-]{1,63}$') && [params.spec.services.split('\n' + key + ' ', 2)].filter(parts, size(parts) == 2).map(parts, parts[1].split('\n', 2)[0])
              .exists(entry, string(webhook.clientConfig.service.port) in entry.split(','))))
        .map(webhook, string('breaks-reference: ' + request.kind.kind + ' ' + object.metadata.name + ', webhook ' + webhook.name
          + ": this change leaves no certificate in its caBundle, so every call to this webhook will fail. Put the backend's CA in the caBundle."))
  validations:
    - expression: size(variables.shown) == 0 || size(variables.warnings) <= 0
      messageExpression: "size(variables.shown) == 0 || size(variables.warnings) <= 0 ? '' : variables.warnings[0]"
    - expression: size(variables.shown) == 0 || size(variables.warnings) <= 1
      messageExpression: "size(variables.shown) == 0 || size(variables.warnings) <= 1 ? '' : variables.warnings[1]"
    - expression: size(variables.shown) == 0 || size(variables.warnings) <= 2
      messageExpression: "size(variables.shown) == 0 || size(variables.warnings) <= 2 ? '' : variables.warnings[2]"
    - expression: size(variables.shown) == 0 || size(variables.warnings) <= 3
      messageExpression: "size(variables.shown) == 0 || size(variables.warnings) <= 3 ? '' : variables.warnings[3]"
    - expression: "!variables.ungroupedAfter4.exists(item, item.verdict.action == 'warn' && item.shown == 'message')"
      message: More findings are not shown; `undangle scan` lists them.
    - expression: size(variables.riskWarnings) == 0
      messageExpression: "size(variables.riskWarnings) == 0 ? '' : variables.riskWarnings[0]"
    - expression: size(variables.bundleWarnings) == 0
      messageExpression: "size(variables.bundleWarnings) == 0 ? '' : variables.bundleWarnings[0]"
    - expression: params.spec.state != 'Full' || params.spec.settings.mode == 'audit'
      message: undangle's index is full, so a reference went unchecked; see `undangle status`.
  auditAnnotations:
    - key: service-missing
      valueExpression: >-
        size(variables.shown) == 0 ? ''
        : variables.messages.filter(m, m.check == 'service-missing').map(m, string(m.message)).join(' ')
    - key: port-missing
      valueExpression: >-
        size(variables.shown) == 0 ? ''
        : variables.messages.filter(m, m.check == 'port-missing').map(m, string(m.message)).join(' ')
    - key: no-endpoints
      valueExpression: >-
        size(variables.shown) == 0 ? ''
        : variables.messages.filter(m, m.check == 'no-endpoints').map(m, string(m.message)).join(' ')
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
    undangle.dev/off-switch: "true"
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
    undangle.dev/off-switch: "true"
spec:
  policyName: undangle-warn
  validationActions: [Warn]
  paramRef:
    selector:
      matchLabels:
        undangle.dev/instance: undangle
    parameterNotFoundAction: Allow
---
# Source: undangle/templates/policies.yaml
# The API server counts failed validations for each binding. This one leaves out the canaries, so its count is that of
# the rejected writes, which `undangle report` shows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: undangle-count
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
    undangle.dev/off-switch: "true"
spec:
  policyName: undangle
  validationActions: [Audit]
  matchResources:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    excludeResourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations]
        resourceNames: [undangle-fence]
        operations: [UPDATE]
        scope: Cluster
  paramRef:
    selector:
      matchLabels:
        undangle.dev/instance: undangle
    parameterNotFoundAction: Allow
