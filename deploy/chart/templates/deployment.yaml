{{- $name := include "undangle.name" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "undangle.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "undangle.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      # The variables of a Service named undangle would begin with UNDANGLE_, and be read as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: undangle
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: UNDANGLE_MODE
              value: {{ .Values.mode | quote }}
            {{- with .Values.actions }}
            {{- $pairs := list }}
            {{- range $check, $action := . }}{{ $pairs = append $pairs (printf "%s=%s" $check $action) }}{{ end }}
            - name: UNDANGLE_ACTION
              value: {{ join "," $pairs | quote }}
            {{- end }}
            {{- if ne .Values.grace "5m" }}
            - name: UNDANGLE_GRACE
              value: {{ .Values.grace | quote }}
            {{- end }}
            {{- with .Values.installers }}
            - name: UNDANGLE_INSTALLER
              value: {{ join "," . | quote }}
            {{- end }}
            - name: UNDANGLE_GATES
              value: {{ include "undangle.gates" . | quote }}
            - name: UNDANGLE_PORT
              value: {{ .Values.ports.https | quote }}
            - name: UNDANGLE_METRICS_PORT
              value: {{ .Values.ports.metrics | quote }}
            - name: UNDANGLE_NAME
              value: {{ $name }}
            - name: UNDANGLE_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: UNDANGLE_IDENTITY
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            {{- if .Values.admission.enabled }}
            - {name: https, containerPort: {{ .Values.ports.https }}, protocol: TCP}
            {{- end }}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}, protocol: TCP}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
