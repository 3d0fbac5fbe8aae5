{{/* The name of the Service, from which the server derives the names of its other objects. */}}
{{- define "undangle.name" -}}
{{- $derived := regexMatch "^([a-z].*)?undangle" .Release.Name | ternary .Release.Name (printf "undangle-%s" .Release.Name) -}}
{{- .Values.fullnameOverride | default $derived | replace "." "-" | trunc 56 | trimAll "-" -}}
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

{{/* For the objects that the off switch deletes. */}}
{{- define "undangle.switchedLabels" -}}
{{ include "undangle.labels" . }}
undangle.dev/off-switch: "true"
{{- end }}

{{/* What a command needs to find this install, each flag with a space in front. */}}
{{- define "undangle.flags" -}}
{{- $name := include "undangle.name" . -}}
{{ if ne .Release.Namespace "undangle-system" }} --namespace {{ .Release.Namespace }}{{ end }}
{{- if ne $name "undangle" }} --name {{ $name }}{{ end }}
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

{{/* "true" unless that value is false. After `helm upgrade --reuse-values` from an older release, it is absent. */}}
{{- define "undangle.on" -}}
{{- if ne (toString (get (index . 0 | default dict) (index . 1))) "false" }}true{{ end -}}
{{- end }}

{{/* "true" if the webhook of breaks-reference is installed. */}}
{{- define "undangle.backends" -}}
{{- if .Values.admission.enabled }}{{ include "undangle.on" (list .Values.admission "backends") }}{{ end -}}
{{- end }}

{{/* The Secret whose files the pod serves, if any. */}}
{{- define "undangle.tls.mounted" -}}
{{- if not .Values.admission.enabled -}}
{{- else if eq .Values.tls.source "certManager" -}}
{{ include "undangle.name" . }}-serving
{{- else if eq .Values.tls.source "secret" -}}
{{ required "tls.source=secret needs tls.secret.name" .Values.tls.secret.name }}
{{- end -}}
{{- end }}

{{/* The key of that Secret which the server writes into the caBundle, if any. */}}
{{- define "undangle.tls.caKey" -}}
{{- if eq .Values.tls.source "secret" }}{{ .Values.tls.secret.caKey }}{{ end -}}
{{- end }}
