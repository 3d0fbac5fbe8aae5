{{/* Generated from src/judge by tests/generated. Do not edit. */}}

{{- define "undangle.table.allowancesInStrict" -}}
['unchanged', 'unconfirmed', 'self-registration', 'restore', 'exempt']
{{- end }}

{{- define "undangle.table.otherAllowances" -}}
['fail-open', 'starting', 'new-namespace', 'installer-order', 'no-rules', 'pods-not-ready', 'dry-run']
{{- end }}

{{- define "undangle.table.allowancesThatExpectTheService" -}}
['self-registration', 'new-namespace', 'installer-order', 'no-rules']
{{- end }}

{{- define "undangle.table.orderedInstallers" -}}
['istio-operator', 'olm', 'olm.operatorframework.io']
{{- end }}

{{- define "undangle.table.unattendedInstallers" -}}
['helm', 'helm-controller', 'kustomize-controller', 'argocd-controller', 'argocd-application-controller']
{{- end }}

{{- define "undangle.table.unattendedPrefixes" -}}
['terraform-provider-helm']
{{- end }}

{{- define "undangle.table.kinds" -}}
{'pods': 'Pod', 'deployments': 'Deployment', 'statefulsets': 'StatefulSet', 'daemonsets': 'DaemonSet', 'jobs': 'Job', 'services': 'Service', 'ingresses': 'Ingress', 'configmaps': 'ConfigMap', 'secrets': 'Secret', 'persistentvolumeclaims': 'PersistentVolumeClaim', 'namespaces': 'Namespace', 'nodes': 'Node'}
{{- end }}

{{- define "undangle.table.clusterScopedKinds" -}}
['namespaces', 'nodes']
{{- end }}

{{- define "undangle.table.plainTextPorts" -}}
[53, 80, 1433, 2181, 3000, 3306, 4222, 4317, 4318, 5000, 5432, 5672, 6379, 8000, 8080, 8081, 9090, 9092, 9100, 9200, 11211, 27017]
{{- end }}
