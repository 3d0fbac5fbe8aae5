{{- define "undangle.webhook" -}}
clientConfig:
  service:
    name: {{ include "undangle.name" . }}
    namespace: {{ .Release.Namespace | quote }}
    path: /validate
    port: 443
admissionReviewVersions: [v1]
failurePolicy: Ignore
{{- end }}

{{- define "undangle.cel.newPorts" -}}
request.operation == 'CREATE' || object.spec.type != oldObject.spec.type
|| has(object.spec.ports) && object.spec.ports.exists(p,
!has(oldObject.spec.ports) || !oldObject.spec.ports.exists(old, old.port == p.port && old.protocol == p.protocol))
{{- end }}

{{- define "undangle.cel.plainText" -}}
object.spec.type != 'ExternalName' && (!has(object.spec.ports) || object.spec.ports.all(p, p.port in
{{ include "undangle.table.plainTextPorts" . }}))
{{- end }}

{{- if .Values.admission.enabled }}
{{- $policy := eq (include "undangle.gates" .) "both" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "undangle.name" . }}
  labels:
    {{- include "undangle.switchedLabels" . | nindent 4 }}
  annotations:
    undangle.dev/ignore: "true"
    # Or AKS would hide kube-system from these webhooks, and its new Services would not be pre-registered.
    admissions.enforcer/disabled: "true"
    {{- if eq .Values.tls.source "certManager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "undangle.name" . }}
    {{- end }}
webhooks:
  - name: references.undangle.dev
    {{- include "undangle.webhook" . | nindent 4 }}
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
    {{- include "undangle.webhook" . | nindent 4 }}
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE]
        scope: Namespaced
      {{- if $policy }}
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE]
        scope: Cluster
      {{- end }}
    matchConditions:
      - name: new-ports-or-canary
        expression: >-
          request.dryRun
          ? has(object.metadata.annotations) && 'undangle.dev/canary' in object.metadata.annotations
          : request.kind.kind != 'Service' ||
          {{- if $policy }}
          ({{ include "undangle.cel.newPorts" . | indent 10 | trim }})
          {{- else }}
          request.operation == 'CREATE'
          {{- end }}
          && !({{ include "undangle.cel.plainText" . | indent 10 | trim }})
  {{- if $policy }}

  # The same for Services with only plain-text ports. While nothing can be rejected, the server sets an objectSelector
  # here that matches nothing.
  - name: plain-text.announcements.undangle.dev
    {{- include "undangle.webhook" . | nindent 4 }}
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
          && ({{ include "undangle.cel.newPorts" . | indent 10 | trim }})
          && {{ include "undangle.cel.plainText" . | indent 10 | trim }}
  {{- end }}

  - name: deletions.undangle.dev
    {{- include "undangle.webhook" . | nindent 4 }}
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
# The server lists here the CRDs whose conversion is broken.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "undangle.name" . }}-fence
  labels:
    {{- include "undangle.switchedLabels" . | nindent 4 }}
  annotations:
    undangle.dev/ignore: "true"
    admissions.enforcer/disabled: "true"
{{- if include "undangle.backends" . }}
---
# The server lists here the Services, workloads and pods that references need, so that no other write calls it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "undangle.name" . }}-backends
  labels:
    {{- include "undangle.switchedLabels" . | nindent 4 }}
  annotations:
    undangle.dev/ignore: "true"
    admissions.enforcer/disabled: "true"
{{- end }}
{{- end }}
