//! `undangle serve`: starts the parts, and stops them in order.

pub mod body;
mod canaries;
mod connection;
pub mod handler;
mod leader_status;
pub mod listener;
mod routes;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use self::leader_status::{Gates, LeaderStatus};
use self::routes::Server;
use crate::cluster::{Api, Collection, Only, Store};
use crate::evidence::cache::{Cache, WorkloadCache};
use crate::guard::audit::{self, Audit, Events, Warnings, Writes};
use crate::guard::index::{
    ExemptionsReconciler, Heartbeat, IndexWriter, Mirror, Publisher, Settings, Shard, WriteMonitor,
};
use crate::guard::metrics::Metrics;
use crate::guard::report::Recorder;
use crate::guard::self_repair::{self, SelfRepair};
use crate::guard::tls::Certificates;
use crate::guard::webhook::{
    Gate, PlainTextSwitch, Registration, ServingPodsCache, ShownNotices, backends_webhook, fence_webhook,
};
use crate::guard::{Budget, Candidate, Install, Leadership};
use crate::judge::{Action, Allowance, Check, Kind, Known, Rules, SelfRepairKind};

/// Changes of referring objects that may wait to be judged; an install that brings more goes partly unrecorded.
const WRITES_QUEUE: usize = 1024;

pub struct Config {
    pub install: Install,
    pub identity: String,
    pub rules: Rules,
    pub gates: Gates,
    pub backends: bool,
    pub report: bool,
    pub self_repair: BTreeSet<SelfRepairKind>,
    pub audit: audit::Options,
    /// The first of these that can be bound is used.
    pub bind: Vec<IpAddr>,
    pub https_port: u16,
    pub http_port: u16,
    pub index_ttl: Duration,
    pub index_shards: usize,
    pub drain: Duration,
}

impl Config {
    async fn listen(&self, port: u16) -> anyhow::Result<TcpListener> {
        let addresses: Vec<_> = self.bind.iter().map(|&ip| SocketAddr::new(ip, port)).collect();
        TcpListener::bind(&addresses[..]).await.with_context(|| format!("cannot listen on port {port}"))
    }
}

pub async fn run(api: Api, certificates: Certificates, config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (draining, stop) = (CancellationToken::new(), CancellationToken::new());
    let (mut parts, mut listeners) = (JoinSet::new(), JoinSet::new());
    let server = Arc::new(start(&api, certificates, &config, draining.clone(), &mut parts));

    let http = config.listen(config.http_port).await?;
    listeners.spawn(listener::http(http, routes::health(server.clone()), stop.clone()));
    if config.gates.webhook() {
        let (https, tls) = (config.listen(config.https_port).await?, server.certificates.server_config());
        listeners.spawn(listener::https(https, tls, routes::admission(server.clone()), stop.clone()));
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), mode = config.rules.mode.id(), "serving");

    let Config { install, identity, .. } = &config;
    let candidate = Candidate { api: &api, install, identity, leadership: &server.leadership };
    let lead = async {
        // A leader with an empty cache could do nothing, and would keep one that can from leading.
        while !server.is_ready() && !draining.is_cancelled() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        candidate.run(|| server.leader_status().annotations(), &draining).await;
        Ok(())
    };
    let serve = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            // A replica that lacks a part must not go on looking healthy.
            ended = parts.join_next() => anyhow::bail!("a part of the server ended: {ended:?}"),
        }
        tracing::info!("draining");
        draining.cancel();
        // The API server goes on calling until it learns that this pod is leaving.
        tokio::time::sleep(if config.gates.webhook() { config.drain } else { Duration::ZERO }).await;
        stop.cancel();
        listeners.join_all().await;
        if config.report {
            server.recorder.finish().await;
        }
        Ok(())
    };
    tokio::try_join!(lead, serve).map(drop)
}

/// Spawns everything that runs for as long as the server does.
fn start(
    api: &Api,
    certificates: Certificates,
    config: &Config,
    draining: CancellationToken,
    parts: &mut JoinSet<()>,
) -> Server {
    let Config { install, rules, gates, .. } = config;
    let (cache, leadership) = (Arc::new(Cache::default()), Leadership::default());
    let metrics = Arc::new(Metrics::new(rules.mode.id()));
    let mirror = gates.policy().then(Arc::<Mirror>::default);
    let (heartbeat, last_heartbeat) = watch::channel(Heartbeat::Unknown);

    let events = Arc::new(Events::new(cache.clone()));
    let (rewritten, changes) = mpsc::channel(WRITES_QUEUE);
    let mut readers = vec![rewritten];
    if !config.self_repair.is_empty() {
        let ((rewritten, writes), workloads) = (mpsc::channel(WRITES_QUEUE), Arc::<WorkloadCache>::default());
        readers.push(rewritten);
        parts.spawn(workloads.clone().follow(api.clone()));
        let shared = self_repair::Parts {
            api: api.clone(),
            install: install.clone(),
            cache: cache.clone(),
            leadership: leadership.clone(),
            metrics: metrics.clone(),
            events: events.clone(),
        };
        parts.spawn(SelfRepair::new(shared, config.self_repair.clone(), rules.grace).run(workloads, writes));
    }
    parts.spawn(cache.clone().follow(api.clone(), readers));
    let (settings, exemptions) = (Settings::of(rules), Arc::<Store<_>>::default());
    let action = settings.strongest_action();
    let index_writer = mirror.as_ref().map(|mirror| {
        let (pause_publisher, paused) = watch::channel(false);
        let publisher = Publisher {
            api: api.clone(),
            install: install.clone(),
            cache: cache.clone(),
            mirror: mirror.clone(),
            leadership: leadership.clone(),
            metrics: metrics.clone(),
            settings,
            exemptions: exemptions.clone(),
            heartbeat: last_heartbeat,
            paused,
            ttl: config.index_ttl,
            max_shards: config.index_shards,
        };
        let (index_writer, task) = IndexWriter::new(api, cache.clone(), mirror.clone(), metrics.clone(), action);
        parts.spawn(mirror.clone().follow(api.clone(), Shard::collection(), Only::Labelled(Shard::labels(install))));
        parts.spawn(publisher.run());
        parts.spawn(task);
        let (api, mirror, leadership) = (api.clone(), mirror.clone(), leadership.clone());
        parts.spawn(WriteMonitor { api, mirror, leadership, pause_publisher }.run());
        index_writer
    });
    let new_gate = |index_writer| Gate {
        rules: rules.clone(),
        api: api.clone(),
        cache: cache.clone(),
        backends: Arc::<ServingPodsCache>::default(),
        budget: Budget::default(),
        index_writer,
        install: gates.webhook().then(|| install.clone()),
        shown_notices: ShownNotices::new(leadership.clone()),
    };
    let gate = Arc::new(new_gate(index_writer));

    let has_backends = gates.webhook() && config.backends && rules.action(Check::BreaksReference) != Action::Off;
    if gates.webhook() {
        let shared = || (api.clone(), leadership.clone());
        let canaries = canaries::Canaries::new(api, install, metrics.clone(), config.index_ttl);
        parts.spawn(canaries.run(gates.policy(), heartbeat));
        parts.spawn(certificates.clone().reconcile(api.clone(), install.clone()));

        let [main, fence, for_backends] = install.configurations().map(|name| {
            let watched = Arc::<Store<_>>::default();
            parts.spawn(watched.clone().follow(api.clone(), Collection::of(Kind::Validating), Only::Named(name)));
            watched
        });
        if let Some(mirror) = mirror.clone() {
            let ((api, leadership), main) = (shared(), main.clone());
            parts.spawn(PlainTextSwitch { api, leadership, main, mirror, action }.follow());
        }
        if !rules.without.contains(&Allowance::Exempt) {
            let ((api, leadership), cache, mirror) = (shared(), cache.clone(), mirror.clone());
            let (install, stored) = (install.clone(), exemptions.clone());
            parts.spawn(ExemptionsReconciler { api, install, stored, cache, mirror, leadership }.follow());
        }
        parts.spawn(exemptions.follow(api.clone(), install.config_maps(), Only::Named(install.exemptions())));
        let registration =
            |own| Registration { api: api.clone(), leadership: leadership.clone(), main: main.clone(), own };
        let (cached, is_on) = (cache.clone(), rules.action(Check::ConversionBroken) != Action::Off);
        let wanted = move || if is_on { fence_webhook(&cached) } else { Known::Missing };
        parts.spawn(registration(fence).follow(cache.changes(), wanted));

        let (backends, is_on) = (gate.backends.clone(), has_backends);
        if is_on {
            parts.spawn(backends.clone().follow(api.clone(), cache.clone(), for_backends.clone()));
        }
        let wanted = move || match backends.all() {
            Some(all) => backends_webhook(&all).into(),
            None if is_on => Known::Unknown,
            None => Known::Missing,
        };
        parts.spawn(registration(for_backends).follow(gate.backends.changes(), wanted));
    }
    let recorder = Arc::new(Recorder::new(api.clone(), install.clone(), cache.clone(), rules.grace));
    if config.report {
        parts.spawn(recorder.clone().run());
    }
    let warnings = Arc::<Warnings>::default();
    parts.spawn(warnings.clone().run(cache.clone(), events.clone()));
    parts.spawn(events.clone().send(api.clone()));
    let writes = Writes {
        events: events.clone(),
        recorder: recorder.clone(),
        gate: new_gate(None),
        leadership: leadership.clone(),
        metrics: metrics.clone(),
        has_webhook_gate: gates.webhook(),
        has_policy_gate: gates.policy(),
    };
    parts.spawn(writes.run(changes));
    let (api, grace, options) = (api.clone(), rules.grace, config.audit.clone());
    let audit = Audit {
        api,
        cache,
        backends: gate.backends.clone(),
        leadership: leadership.clone(),
        metrics: metrics.clone(),
        events: events.clone(),
        grace,
        options,
    };
    parts.spawn(audit.run());

    Server {
        gates: *gates,
        has_backends,
        has_report: config.report,
        self_repair: config.self_repair.clone(),
        gate,
        mirror,
        leadership,
        certificates,
        metrics,
        recorder,
        warnings,
        events,
        draining,
        bodies: Default::default(),
    }
}
