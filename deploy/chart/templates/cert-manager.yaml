{{- define "undangle.certManager.head" -}}
apiVersion: cert-manager.io/v1
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" .root | nindent 4 }}
{{- end }}

{{- if and .Values.admission.enabled (eq .Values.tls.source "certManager") }}
{{- $name := include "undangle.name" . }}
{{- if not .Values.tls.certManager.issuerRef }}
{{ include "undangle.certManager.head" (dict "root" . "kind" "Issuer" "name" (print $name "-root")) }}
spec:
  selfSigned: {}
---
{{ include "undangle.certManager.head" (dict "root" . "kind" "Certificate" "name" (print $name "-ca")) }}
spec:
  isCA: true
  commonName: undangle CA
  duration: 43800h0m0s
  # With the same key, the renewed CA still vouches for the certificate that the pods have not yet replaced.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  secretName: {{ $name }}-ca
  issuerRef: {name: {{ $name }}-root}
---
{{ include "undangle.certManager.head" (dict "root" . "kind" "Issuer" "name" $name) }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
{{ include "undangle.certManager.head" (dict "root" . "kind" "Certificate" "name" $name) }}
spec:
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  secretName: {{ include "undangle.tls.mounted" . }}
  issuerRef:
    {{- .Values.tls.certManager.issuerRef | default (dict "name" $name) | toYaml | nindent 4 }}
{{- end }}
