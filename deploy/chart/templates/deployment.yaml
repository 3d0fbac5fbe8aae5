{{- $name := include "undangle.name" . }}
{{- $selector := include "undangle.selector" . | fromYaml }}
{{- $mounted := include "undangle.tls.mounted" . }}
{{- if and .Values.admission.enabled .Values.hostNetwork (eq (int .Values.ports.https) 10250) }}
{{- fail "with hostNetwork the kubelet has port 10250: set ports.https to one that is free on the nodes" }}
{{- end }}
{{- if and .Values.exemptions (has "exempt" (.Values.withoutAllowances | default list)) }}
{{- fail "exemptions have no effect while withoutAllowances has exempt" }}
{{- end }}
{{- if and .Values.admission.enabled (eq (int .Values.ports.https) (int .Values.ports.metrics)) }}
{{- fail "ports.https and ports.metrics must differ" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "undangle.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.strategy }}
    {{- toYaml .Values.strategy | nindent 4 }}
    {{- else if .Values.hostNetwork }}
    # A new pod may need the ports of an old one.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "undangle.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "undangle.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # The variables of a Service named undangle would begin with UNDANGLE_, and be read as flags.
      enableServiceLinks: false
      {{- range $field := list "hostNetwork" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      # Not a second spread constraint: the scheduler would ignore both on nodes that have no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- toYaml $selector | nindent 20 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        {{- $own := dict "labelSelector" (.labelSelector | default (dict "matchLabels" $selector)) }}
        {{- merge $own . | list | toYaml | nindent 8 }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: undangle
          {{- $tagged := printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
          image: {{ list $tagged .Values.image.digest | compact | join "@" | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: UNDANGLE_MODE
              value: {{ .Values.mode | quote }}
            {{- /* glibc then frees a large request body at once. Otherwise such bodies fragment the heap, up to near the limit. */}}
            - name: MALLOC_MMAP_THRESHOLD_
              value: "4194304"
            {{- with .Values.actions }}
            {{- $pairs := list }}
            {{- /* YAML reads a bare `off` as false. */}}
            {{- range $check, $action := . }}{{ $pairs = append $pairs (printf "%s=%s" $check ($action | default "off")) }}{{ end }}
            - name: UNDANGLE_ACTION
              value: {{ join "," $pairs | quote }}
            {{- end }}
            {{- if ne (toString .Values.grace) "5m" }}
            - name: UNDANGLE_GRACE
              value: {{ .Values.grace | quote }}
            {{- end }}
            {{- with .Values.installers }}
            - name: UNDANGLE_INSTALLER
              value: {{ join "," . | quote }}
            {{- end }}
            {{- with .Values.withoutAllowances }}
            - name: UNDANGLE_WITHOUT_ALLOWANCE
              value: {{ join "," . | quote }}
            {{- end }}
            {{- with .Values.exemptions }}
            - name: UNDANGLE_EXEMPTIONS
              {{- /* Kubernetes would replace $(NAME) in a reason with that variable. */}}
              value: {{ toJson . | replace "$" "\\u0024" | quote }}
            {{- end }}
            {{- with .Values.selfRepair }}
            - name: UNDANGLE_SELF_REPAIR
              value: {{ join "," . | quote }}
            {{- end }}
            {{- with .Values.enforceOnly }}
            - name: UNDANGLE_ENFORCE_ONLY
              value: {{ join "," . | quote }}
            {{- end }}
            {{- /* After `helm upgrade --reuse-values` from an older release, the value is absent. */}}
            {{- if eq (toString .Values.notices) "false" }}
            - name: UNDANGLE_NOTICES
              value: "false"
            {{- end }}
            {{- $switches := dict "BACKENDS" (list .Values.admission "backends") "REPORT" (list .Values.report "enabled") }}
            {{- $_ := set $switches "AUDIT_CALLS" (list .Values.audit "calls") }}
            {{- $_ := set $switches "AUDIT_CERTIFICATES" (list .Values.audit "certificates") }}
            {{- range $flag, $value := $switches }}
            {{- if not (include "undangle.on" $value) }}
            - name: UNDANGLE_{{ $flag }}
              value: "false"
            {{- end }}
            {{- end }}
            - name: UNDANGLE_LOG_LEVEL
              value: {{ .Values.logLevel | quote }}
            - name: UNDANGLE_GATES
              value: {{ include "undangle.gates" . | quote }}
            - name: UNDANGLE_PORT
              value: {{ .Values.ports.https | quote }}
            - name: UNDANGLE_METRICS_PORT
              value: {{ .Values.ports.metrics | quote }}
            - name: UNDANGLE_NAME
              value: {{ $name }}
            # A fieldRef is atomic: without its default apiVersion, server-side apply sees a change each time.
            - name: UNDANGLE_NAMESPACE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}
            - name: UNDANGLE_IDENTITY
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
            {{- if $mounted }}
            - name: UNDANGLE_TLS_CERT
              value: /etc/undangle/tls/tls.crt
            - name: UNDANGLE_TLS_KEY
              value: /etc/undangle/tls/tls.key
            {{- with include "undangle.tls.caKey" . }}
            - name: UNDANGLE_TLS_CA
              value: /etc/undangle/tls/{{ . }}
            {{- end }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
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
      {{- with $mounted }}
          volumeMounts:
            - {name: tls, mountPath: /etc/undangle/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ quote . }}}
      {{- end }}
