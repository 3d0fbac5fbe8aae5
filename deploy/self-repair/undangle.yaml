# Generated from deploy/chart by `cargo xtask codegen`. Do not edit.
---
# Source: undangle/templates/self-repair.yaml
# The server writes here a backup of each APIService that it deletes. With no data in the manifest, an upgrade keeps them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: undangle-self-repair
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # They are needed for `undangle restore` after self-repair is turned off.
    helm.sh/resource-policy: keep
---
# Source: undangle/templates/self-repair.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: undangle-self-repair
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [update]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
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
---
# Source: undangle/templates/self-repair.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: undangle-self-repair
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
    undangle.dev/off-switch: "true"
  annotations:
    # Argo CD then creates it after the policy, and deletes it before.
    argocd.argoproj.io/sync-wave: "1"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: undangle-self-repair}
subjects:
  - {kind: ServiceAccount, name: undangle, namespace: "undangle-system"}
---
# Source: undangle/templates/self-repair.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: undangle-self-repair
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [undangle-self-repair]
    verbs: [get, patch]
---
# Source: undangle/templates/self-repair.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: undangle-self-repair
  namespace: "undangle-system"
  labels:
    app.kubernetes.io/name: undangle
    app.kubernetes.io/instance: "undangle"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: undangle-self-repair}
subjects:
  - {kind: ServiceAccount, name: undangle, namespace: "undangle-system"}
---
# Source: undangle/templates/self-repair.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: undangle-self-repair
  labels:
    app.kubernetes.io/instance: undangle
    app.kubernetes.io/name: undangle-self-repair
    app.kubernetes.io/version: 0.1.0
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
      expression: request.userInfo.username == 'system:serviceaccount:undangle-system:undangle'
    - name: not-its-own-object
      expression: >-
        request.resource.resource != 'validatingwebhookconfigurations'
        || !(request.name in ['undangle', 'undangle-fence', 'undangle-backends'])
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
        variables.old.map(webhook, [string(webhook.name)] + webhook.?matchConditions.orValue([])
          .filter(it, it.name == 'undangle.dev/own-pods').map(it, string(it.expression))).filter(pair, size(pair) == 2)
    - name: addedConditions
      expression: |-
        variables.new.map(webhook, [string(webhook.name)] + webhook.?matchConditions.orValue([])
          .filter(it, it.name == 'undangle.dev/own-pods').map(it, string(it.expression))).filter(pair, size(pair) == 2)
        .filter(pair, !(pair in variables.oldConditions)).map(pair, pair[1])
  validations:
    - message: undangle may delete only an APIService that has a Service and is not Available, and only for selfRepair orphans.
      reason: Forbidden
      expression: |-
        variables.isUpdate || true && variables.mayRepair && has(dyn(oldObject).spec.service)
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
        && [["name","clientConfig","rules","matchPolicy","namespaceSelector","objectSelector","sideEffects","timeoutSeconds","admissionReviewVersions","reinvocationPolicy"]].all(known,
          known.all(field, variables.new.map(webhook, webhook[?field]) == variables.old.map(webhook, webhook[?field]))
          && (variables.new + variables.old).all(one, one.all(field, field in known || field in ['failurePolicy', 'matchConditions']
            || variables.new.map(webhook, webhook[?field]) == variables.old.map(webhook, webhook[?field]))))
        && variables.new.map(webhook, webhook.?matchConditions.orValue([]).filter(it, it.name != 'undangle.dev/own-pods'))
          == variables.old.map(webhook, webhook.?matchConditions.orValue([]).filter(it, it.name != 'undangle.dev/own-pods'))
    - message: undangle may set Ignore only for selfRepair orphans, and not on an object that has opted out.
      reason: Forbidden
      expression: |-
        !variables.isUpdate || true && variables.mayRepair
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
      expression: "!variables.isUpdate || size(variables.addedConditions) == 0 || true && variables.mayRepair"
    # With no backslash, a string in double quotes cannot hold code. So only the text around those strings is compared.
    - message: The matchCondition undangle.dev/own-pods does not have the form that undangle writes.
      reason: Forbidden
      expression: |-
        !variables.isUpdate || variables.addedConditions.all(text, !text.contains('\\') && [text.split('\n', 2)].all(lines,
          lines[0].startsWith('// ') && size(lines) == 2
          && [lines[1].findAll('(^|")[^"]*("|$)').join('')].all(form, form.endsWith("\n))))))")
            && [form.substring(0, size(form) - 7).split("\n  || ns == \"\" \u0026\u0026 (\n    resource in ['pods', 'pods/status']")].all(parts,
              parts[0] == "![request.userInfo.?username.orValue('')].exists(user,\n[request.?namespace.orValue('')].exists(ns,\n[request.?name.orValue('')].exists(name,\n[(request.resource.group == '' ? '' : request.resource.group + ':') + request.resource.resource\n  + (request.?subResource.orValue('') == '' ? '' : '/' + request.subResource)].exists(resource,\n[oldObject != null ? oldObject.?metadata.orValue({}) : object != null ? object.?metadata.orValue({}) : dyn({})].exists(meta,\n[user in ['system:kube-controller-manager', 'system:cloud-controller-manager'] || user.startsWith('system:node:')\n  || user.startsWith('system:serviceaccount:kube-system:') || user.startsWith('eks:')].exists(isSystem,\n  resource == 'nodes/status' || resource == 'nodes' \u0026\u0026 (isSystem || request.operation == 'CREATE')\n  || resource in ['storage.k8s.io:csinodes', 'serviceaccounts/token']\n    \u0026\u0026 (user.startsWith('system:node:') || user == 'system:kube-controller-manager')\n  || resource == 'coordination.k8s.io:leases' \u0026\u0026 ns in ['kube-node-lease', 'kube-system']\n  || ns == 'kube-system' \u0026\u0026 (resource == 'pods/binding'\n    || (resource == 'pods/status' || resource == 'pods' \u0026\u0026 user in\n      ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager'])\n    \u0026\u0026 meta.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DaemonSet'))\n  || request.operation == 'UPDATE'\n    \u0026\u0026 resource in ['services', 'apps:deployments', 'apps:replicasets', 'apps:statefulsets', 'apps:daemonsets']\n    \u0026\u0026 [object.metadata, meta].all(one, size(one.?annotations.orValue({})) \u003c= 200)\n    \u0026\u0026 object.metadata.?annotations[?'undangle.dev/retry'] != meta.?annotations[?'undangle.dev/retry']\n    \u0026\u0026 object.?spec == oldObject.?spec\n    \u0026\u0026 ['labels', 'ownerReferences', 'finalizers'].all(field, object.metadata[?field] == meta[?field])\n    \u0026\u0026 [object.metadata, meta].all(one, one.?annotations.orValue({}).all(key, key == 'undangle.dev/retry'\n      || object.metadata.?annotations[?key] == meta.?annotations[?key]))"
              && parts.all(part, part == parts[0] && parts.exists_one(other, other == part)
                || part.substring(size(part.find("^( \u0026\u0026 meta\\.\\?labels\\[\\?\"\"\\] == optional\\.of\\(\"\"\\))*"))) in ["\n      \u0026\u0026 (resource == 'pods/status' || request.operation == 'DELETE' \u0026\u0026 isSystem || request.operation == 'CREATE'\n        \u0026\u0026 user in ['system:serviceaccount:kube-system:daemon-set-controller', 'system:kube-controller-manager']\n        \u0026\u0026 object.spec.?serviceAccountName.orValue('default') == \"\")\n      \u0026\u0026 meta.?ownerReferences.orValue([]).exists(owner, owner.kind == \"\" \u0026\u0026 owner.name == \"\")\n    || resource == 'pods/binding' \u0026\u0026 name.matches(\"\")\n    || isSystem \u0026\u0026 (resource in ['apps:replicasets', 'apps:replicasets/status', 'apps:controllerrevisions']\n        \u0026\u0026 meta.?ownerReferences.orValue([]).exists(owner, owner.kind == \"\" \u0026\u0026 owner.name == \"\")\n      || resource == \"\" \u0026\u0026 name == \"\"\n      || resource == 'endpoints' \u0026\u0026 name == \"\"\n      || resource == 'discovery.k8s.io:endpointslices'\n        \u0026\u0026 meta.?labels[?'kubernetes.io/service-name'] == optional.of(\"\"))\n    || resource == 'coordination.k8s.io:leases' \u0026\u0026 user == \"\")","\n      \u0026\u0026 (resource == 'pods/status' || request.operation == 'DELETE' \u0026\u0026 isSystem || request.operation == 'CREATE'\n        \u0026\u0026 user in ['system:serviceaccount:kube-system:replicaset-controller', 'system:kube-controller-manager']\n        \u0026\u0026 object.spec.?serviceAccountName.orValue('default') == \"\")\n      \u0026\u0026 meta.?ownerReferences.orValue([]).exists(owner, owner.kind == 'ReplicaSet' \u0026\u0026 owner.name == \"\" + meta.?labels[?'pod-template-hash'].orValue(''))\n    || resource == 'pods/binding' \u0026\u0026 name.matches(\"\")\n    || isSystem \u0026\u0026 (resource in ['apps:replicasets', 'apps:replicasets/status', 'apps:controllerrevisions']\n        \u0026\u0026 meta.?ownerReferences.orValue([]).exists(owner, owner.kind == \"\" \u0026\u0026 owner.name == \"\")\n      || resource == \"\" \u0026\u0026 name == \"\"\n      || resource == 'endpoints' \u0026\u0026 name == \"\"\n      || resource == 'discovery.k8s.io:endpointslices'\n        \u0026\u0026 meta.?labels[?'kubernetes.io/service-name'] == optional.of(\"\"))\n    || resource == 'coordination.k8s.io:leases' \u0026\u0026 user == \"\")","\n      \u0026\u0026 (resource == 'pods/status' || request.operation == 'DELETE' \u0026\u0026 isSystem || request.operation == 'CREATE'\n        \u0026\u0026 user in ['system:serviceaccount:kube-system:statefulset-controller', 'system:kube-controller-manager']\n        \u0026\u0026 object.spec.?serviceAccountName.orValue('default') == \"\")\n      \u0026\u0026 meta.?ownerReferences.orValue([]).exists(owner, owner.kind == \"\" \u0026\u0026 owner.name == \"\")\n    || resource == 'pods/binding' \u0026\u0026 name.matches(\"\")\n    || isSystem \u0026\u0026 (resource in ['apps:replicasets', 'apps:replicasets/status', 'apps:controllerrevisions']\n        \u0026\u0026 meta.?ownerReferences.orValue([]).exists(owner, owner.kind == \"\" \u0026\u0026 owner.name == \"\")\n      || resource == \"\" \u0026\u0026 name == \"\"\n      || resource == 'endpoints' \u0026\u0026 name == \"\"\n      || resource == 'discovery.k8s.io:endpointslices'\n        \u0026\u0026 meta.?labels[?'kubernetes.io/service-name'] == optional.of(\"\"))\n    || resource == 'coordination.k8s.io:leases' \u0026\u0026 user == \"\")"])))))
---
# Source: undangle/templates/self-repair.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: undangle-self-repair
  labels:
    app.kubernetes.io/instance: undangle
    app.kubernetes.io/name: undangle-self-repair
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: undangle-self-repair
  validationActions: [Deny]

