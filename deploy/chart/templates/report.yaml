{{- if include "undangle.on" (list .Values.report "enabled") }}
# The server writes here what `undangle report` shows. With no data in the manifest, an upgrade keeps the record.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "undangle.name" . }}-report
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
{{- end }}
