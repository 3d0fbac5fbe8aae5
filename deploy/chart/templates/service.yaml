apiVersion: v1
kind: Service
metadata:
  name: {{ include "undangle.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "undangle.selector" . | nindent 4 }}
  ports:
    {{- if .Values.admission.enabled }}
    - {name: https, port: 443, targetPort: https, protocol: TCP}
    {{- end }}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
