# A plain Prometheus rule file, which the chart's PrometheusRule also holds. It assumes no job name.
groups:
  - name: undangle
    rules:
      - alert: UndangleBrokenReference
        # No `for`, which would start again when an outage gets worse and its check changes.
        expr: >-
          max by (cluster, namespace, check, kind) (undangle_dangling_references{severity="error"}) > 0
          and on (cluster, namespace, kind) undangle_dangling_references{severity="error"} offset 2m > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }}: {{ $value }} with {{ $labels.check }}"
          description: The API server calls a backend that cannot answer. `undangle scan` and the Dangling Events name it.

      # From the API server's own metrics, so it fires while undangle is down too. The calls of one `undangle scan` leave the
      # 2 minutes before `for` has passed.
      - alert: UndangleWebhookRejectingRequests
        expr: >-
          sum by (cluster, name) (
          rate(apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error"}[2m])) > 0
          and sum by (cluster, name) (
          increase(apiserver_admission_webhook_rejection_count{error_type="calling_webhook_error"}[5m])) > 10
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Requests keep failing because webhook {{ $labels.name }} cannot be called"
          description: "Run `undangle why {{ $labels.name }}`."

      - alert: UndangleWebhookOpen
        expr: max by (cluster, namespace) (undangle_self_repair_open_webhooks) > 0
        labels: {severity: warning}
        annotations:
          summary: "Webhooks that self-repair has set to Ignore: {{ $value }}"
          description: Their backends are gone, and their requests are admitted unchecked. `undangle status` lists them.

      - alert: UndangleSelfRepairStopped
        expr: max by (cluster, namespace) (undangle_self_repair_stopped_objects) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Objects that self-repair does not repair: {{ $value }}"
          description: Their owners revert the repair, or the write fails. The SelfRepairStopped Events name them.

      - alert: UndangleDoubtfulReference
        expr: >-
          max by (cluster, namespace, check, kind) (
          undangle_dangling_references{severity="warning",check!~"calls-failing|cert-expiring"}) > 0
          and on (cluster, namespace, kind) undangle_dangling_references{severity="warning"} offset 15m > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }}: {{ $value }} with {{ $labels.check }}"
          description: A webhook that fails open is being skipped, or a CA is about to expire. `undangle scan` names it.

      # Failed calls that make requests fail or wait are errors, and fire UndangleBrokenReference.
      - alert: UndangleCallsFailing
        expr: >-
          max by (cluster, namespace, kind) (undangle_dangling_references{check="calls-failing",severity="warning"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }}: calls keep failing for {{ $value }}"
          description: Most likely a webhook fails open, so writes are admitted without it. The Dangling Events name it.

      - alert: UndangleBackendCertificateExpiring
        expr: max by (cluster, namespace) (undangle_dangling_references{check="cert-expiring"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A backend's serving certificate is about to expire
          description: Every call to it will fail from then on. `undangle scan` names the pod and the time.

      - alert: UndangleCallCountersUnreadable
        expr: max by (cluster, namespace) (undangle_call_counters_readable) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: undangle cannot read the API server's metrics
          description: Failed calls go unreported. Allow it `get` on /metrics, or set the chart's audit.calls to false.

      - alert: UndangleWouldReject
        expr: sum by (cluster, namespace, kind) (increase(undangle_would_reject_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "enforce would have rejected a {{ $labels.kind }}"
          description: See `kubectl get events --namespace default --field-selector reason=WouldReject`.

      - alert: UndangleDown
        expr: absent(undangle_build_info)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of undangle is scraped
          description: Writes pass unchecked, and nothing is audited. Look at its pods.

      - alert: UndangleGateSilent
        # An average, because a gate that works only now and then would keep resetting `for`.
        expr: avg by (cluster, namespace, gate) (avg_over_time(undangle_canary_success[5m])) < 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.gate }} gate fails its regular dry-run test"
          description: Writes are admitted without this check. `undangle status` says what to do.

      - alert: UndangleNoLeader
        expr: max by (cluster, namespace) (undangle_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of undangle holds the Lease
          description: The index is not renewed. The replicas' logs say why.

      - alert: UndangleWatchesBroken
        expr: undangle_watches_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot watch the cluster"
          description: Check its RBAC and its path to the API server. Its log names the watch.

      - alert: UndangleEventsFailing
        expr: max by (cluster, namespace) (undangle_events_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: undangle cannot write Events
          description: Its Events do not show what is broken now. `undangle status` and its log say why.

      - alert: UndangleIndexExpired
        expr: min by (cluster, namespace) (undangle_index_age_seconds) > 90
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The index has expired
          description: The policy gate only warns until it is renewed. `undangle status` says what to do.

      - alert: UndangleIndexFull
        expr: max by (cluster, namespace) (undangle_index_unguarded_shards) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Parts of the index that reject nothing: {{ $value }}"
          description: They are full, or cannot be written in time, as when another webhook hangs. `undangle status` says what to do.

      - alert: UndangleCertificateExpiring
        expr: min by (cluster, namespace) (undangle_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: undangle's certificate expires within a week
          description: Renew it if it is your own. Otherwise the log of undangle or cert-manager says why it was not renewed.

      - alert: UndangleSlowReviews
        expr: >-
          histogram_quantile(0.99,
          sum by (cluster, namespace, le) (rate(undangle_review_duration_seconds_bucket[5m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: undangle slows writes
          description: One review in a hundred takes over half a second. Check its CPU and the API server's latency.
