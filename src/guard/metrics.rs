//! What `serve` counts. Every label's value comes from a fixed set, never from the cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::judge::{Check, Finding, Kind, Verdict};

type Labels<const N: usize> = [(&'static str, &'static str); N];

/// The gauges that are read off the server's state at each scrape.
pub struct Gauges {
    pub leader: Gauge,
    pub watches_healthy: Gauge,
    pub events_failing: Gauge,
    /// Families without labels, so that a value which does not exist yet is absent and not zero.
    pub certificate_expiry: Family<Labels<0>, Gauge>,
    pub index_age: Family<Labels<0>, Gauge>,
    pub index_shards: Gauge,
    pub index_unguarded_shards: Gauge,
    pub index_pending: Gauge,
}

/// What the audit learns of the backends. Only the leader has these, and only while that part is on.
pub struct BackendGauges {
    pub call_counters_readable: Family<Labels<0>, Gauge>,
    pods: Family<Labels<1>, Gauge>,
    first_expiry: Family<Labels<0>, Gauge>,
}

pub struct SelfRepairMetrics {
    actions: Family<Labels<1>, Counter>,
    pub open_webhooks: Gauge,
    pub stopped_objects: Gauge,
}

impl SelfRepairMetrics {
    /// A `count` of 0 makes the series exist, so that the first action shows as an increase.
    pub fn count(&self, action: &'static str, count: u64) {
        self.actions.get_or_create(&[("action", action)]).inc_by(count);
    }
}

pub struct CertificateSummary {
    pub checked_pods: usize,
    pub unchecked_pods: usize,
    pub first_expiry: Option<Timestamp>,
}

impl BackendGauges {
    pub fn certificates(&self, summary: Option<CertificateSummary>) {
        match &summary {
            Some(summary) => {
                self.pods.get_or_create(&[("certificate", "checked")]).set(summary.checked_pods as i64);
                self.pods.get_or_create(&[("certificate", "unchecked")]).set(summary.unchecked_pods as i64);
            }
            None => self.pods.clear(),
        }
        match summary.and_then(|summary| summary.first_expiry) {
            Some(time) => _ = self.first_expiry.get_or_create(&[]).set(time.as_second()),
            None => self.first_expiry.clear(),
        }
    }
}

/// A metric as the manual's reference shows it.
pub struct Description {
    pub name: &'static str,
    pub kind: String,
    pub help: &'static str,
}

struct Registered {
    registry: Registry,
    descriptions: Vec<Description>,
}

impl Registered {
    fn add<M: Metric + Clone>(&mut self, name: &'static str, help: &'static str, metric: M) -> M {
        self.descriptions.push(Description { name, kind: metric.metric_type().as_str().into(), help });
        self.registry.register(name, help, metric.clone());
        metric
    }
}

pub struct Metrics {
    registered: Registered,
    reviews: Family<Labels<2>, Counter>,
    review_duration: Family<Labels<1>, Histogram, fn() -> Histogram>,
    findings: Family<Labels<2>, Counter>,
    would_reject: Family<Labels<1>, Counter>,
    dangling: Family<Labels<3>, Gauge>,
    /// Keeps a scrape from seeing `dangling` while it is being refilled.
    refill: parking_lot::Mutex<()>,
    index_writes: Family<Labels<2>, Counter>,
    canary: Family<Labels<1>, Gauge>,
    pub gauges: Gauges,
    pub backends: BackendGauges,
    pub self_repair: SelfRepairMetrics,
}

impl Metrics {
    pub fn new(mode: &'static str) -> Self {
        let mut all = Registered { registry: Registry::with_prefix("undangle"), descriptions: Vec::new() };
        let info = all.add(
            "build_info",
            "Always 1, with the labels `version` and `mode`",
            Family::<Labels<2>, Gauge>::default(),
        );
        info.get_or_create(&[("version", env!("CARGO_PKG_VERSION")), ("mode", mode)]).set(1);
        let seconds: fn() -> Histogram =
            || Histogram::new([0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0]);
        let durations = Family::new_with_constructor(seconds);
        let metrics = Self {
            reviews: all.add("reviews", "Calls to the admission webhook, by `kind` and `outcome`: allowed, audited, warned, denied or invalid", Family::default()),
            review_duration: all.add("review_duration_seconds", "Time taken to answer a review, by `kind`", durations),
            findings: all.add("findings", "Findings in writes, by `check` and `action`: audit, warn or deny", Family::default()),
            would_reject: all.add("would_reject", "Admitted writes that enforce would reject, by `kind`", Family::default()),
            refill: Default::default(),
            dangling: all.add("dangling_references", "Findings that the audit reports, by `check`, `severity` and `kind`. It is absent while there are none", Family::default()),
            index_writes: all.add("index_writes", "Writes to the index, by `writer` (leader or announcer) and `result` (ok or error)", Family::default()),
            canary: all.add("canary_success", "Whether the `gate`, webhook or policy, worked on this replica's last dry-run test", Family::default()),
            gauges: Gauges {
                leader: all.add("leader", "Whether this replica holds the Lease", Gauge::default()),
                watches_healthy: all.add("watches_healthy", "Whether every watch is current", Gauge::default()),
                events_failing: all.add("events_failing", "Whether this replica has Events that it keeps failing to write", Gauge::default()),
                certificate_expiry: all.add("certificate_expiry_timestamp_seconds",
                    "When undangle's own serving certificate expires",
                    Family::default(),
                ),
                index_age: all.add("index_age_seconds", "Time since the oldest shard of the index was renewed. That happens at about 60, and it expires at 90", Family::default()),
                index_shards: all.add("index_shards", "Objects that make up the index", Gauge::default()),
                index_unguarded_shards: all.add("index_unguarded_shards",
                    "Shards that reject nothing, because they are full or cannot be written in time",
                    Gauge::default(),
                ),
                index_pending: all.add("index_pending_entries",
                    "Pre-registered Services that no watch has shown yet",
                    Gauge::default(),
                ),
            },
            backends: BackendGauges {
                call_counters_readable: all.add("call_counters_readable",
                    "Whether the API server's counts of failed calls could be read at the last try",
                    Family::default(),
                ),
                pods: all.add("backend_pods", "Ready pods of backends, by whether their `certificate` is checked or unchecked", Family::default()),
                first_expiry: all.add("backend_certificate_expiry_timestamp_seconds",
                    "When the first of the backends' serving certificates expires",
                    Family::default(),
                ),
            },
            self_repair: SelfRepairMetrics {
                actions: all.add("self_repair_actions",
                    "Changes by self-repair, by `action`: set-ignore, set-fail, add-condition, remove-condition or delete-apiservice",
                    Family::default(),
                ),
                open_webhooks: all.add("self_repair_open_webhooks",
                    "Webhooks that self-repair has set to Ignore",
                    Gauge::default(),
                ),
                stopped_objects: all.add("self_repair_stopped_objects",
                    "Objects that self-repair leaves alone or cannot write",
                    Gauge::default(),
                ),
            },
            registered: all,
        };
        // From zero, so that the first one shows as an increase.
        for kind in Kind::ALL {
            metrics.would_reject.get_or_create(&[("kind", kind.name())]).get();
        }
        metrics
    }

    pub fn descriptions(&self) -> &[Description] {
        &self.registered.descriptions
    }

    pub fn review(&self, kind: &'static str, outcome: &'static str, took: Duration) {
        self.reviews.get_or_create(&[("kind", kind), ("outcome", outcome)]).inc();
        self.review_duration.get_or_create(&[("kind", kind)]).observe(took.as_secs_f64());
    }

    pub fn finding(&self, verdict: &Verdict) {
        let labels = [("check", verdict.finding.check.id()), ("action", verdict.action.id())];
        self.findings.get_or_create(&labels).inc_by(1 + verdict.others as u64);
    }

    pub fn would_reject(&self, kind: &'static str) {
        self.would_reject.get_or_create(&[("kind", kind)]).inc();
    }

    /// Replaces what was reported before.
    pub fn dangling<'a>(&self, findings: impl Iterator<Item = &'a Finding>) {
        let mut counts = BTreeMap::<(Check, _, Kind), i64>::new();
        findings.for_each(|f| *counts.entry((f.check, f.severity(), f.subject.kind)).or_default() += 1);
        let _refill = self.refill.lock();
        self.dangling.clear();
        for ((check, severity, kind), count) in counts {
            let labels = [("check", check.id()), ("severity", severity.id()), ("kind", kind.name())];
            self.dangling.get_or_create(&labels).set(count);
        }
    }

    pub fn index_write(&self, writer: &'static str, ok: bool) {
        self.index_writes.get_or_create(&[("writer", writer), ("result", if ok { "ok" } else { "error" })]).inc();
    }

    pub fn canary(&self, gate: &'static str, works: bool) {
        self.canary.get_or_create(&[("gate", gate)]).set(works.into());
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let _refill = self.refill.lock();
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registered.registry)
            .expect("a String takes any write");
        text
    }
}
