{{/* The name of the Service, from which the server derives the names of its other objects. */}}
{{- define "undangle.name" -}}
{{- $derived := contains "undangle" .Release.Name | ternary .Release.Name (printf "undangle-%s" .Release.Name) -}}
{{- .Values.fullnameOverride | default $derived | replace "." "-" | trunc 56 | trimSuffix "-" -}}
{{- end }}

{{- define "undangle.selector" -}}
app.kubernetes.io/name: undangle
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "undangle.labels" -}}
{{ include "undangle.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- if not .Values.standalone }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
{{- end }}

{{/* both, webhook or none: the server's --gates. */}}
{{- define "undangle.gates" -}}
{{- if not .Values.admission.enabled -}}
none
{{- else if and .Values.admission.policy (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) -}}
both
{{- else -}}
webhook
{{- end -}}
{{- end }}
