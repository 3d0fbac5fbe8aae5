{{- if .Values.standalone }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: {{ .Values.hostNetwork | ternary "privileged" "restricted" }}
{{- end }}
