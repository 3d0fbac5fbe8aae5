{{- $name := include "undangle.name" . }}
{{- $labels := include "undangle.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "undangle.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- $group := (.Files.Get "files/alerts.yaml" | fromYaml).groups | first }}
{{- $rules := list }}
{{- $unknown := .Values.prometheusRule.skip }}
{{- range $group.rules }}
{{- if not (has .alert $.Values.prometheusRule.skip) }}{{ $rules = append $rules . }}{{ end }}
{{- $unknown = without $unknown .alert }}
{{- end }}
{{- with $unknown }}{{ fail (print "prometheusRule.skip names no alert: " (join ", " .)) }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels $labels | toYaml | nindent 4 }}
spec:
  groups:
    {{- set $group "rules" $rules | list | toYaml | nindent 4 }}
{{- end }}

{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.grafanaDashboard.labels $labels | toYaml | nindent 4 }}
data:
  undangle.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
