//! `POST /validate` and `/validate/backends` over HTTPS; `/healthz`, `/readyz` and `/metrics` over HTTP.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use http::header::ALLOW;
use http::{HeaderValue, Method, StatusCode};
use hyper::body::Incoming;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::body::{Bodies, Body};
use super::handler::{Handler, Request, Response, plain_text, response};
use super::{Gates, LeaderStatus};
use crate::cluster::Health;
use crate::guard::Leadership;
use crate::guard::audit::{Events, Warnings, record};
use crate::guard::index::Mirror;
use crate::guard::metrics::Metrics;
use crate::guard::report::Recorder;
use crate::guard::tls::Certificates;
use crate::guard::webhook::{AdmissionRequest, BACKENDS_PATH, Called, Gate, Invalid};
use crate::judge::{SelfRepairKind, text};

/// A parser's error quotes the input, which may be long.
const CAUSE_CHARS: usize = 300;

pub struct Server {
    pub gates: Gates,
    pub has_backends: bool,
    pub has_report: bool,
    pub self_repair: BTreeSet<SelfRepairKind>,
    pub gate: Arc<Gate>,
    pub mirror: Option<Arc<Mirror>>,
    pub leadership: Leadership,
    pub certificates: Certificates,
    pub metrics: Arc<Metrics>,
    pub recorder: Arc<Recorder>,
    pub warnings: Arc<Warnings>,
    pub events: Arc<Events>,
    pub draining: CancellationToken,
    pub bodies: Bodies,
}

impl Server {
    fn watches(&self) -> Health {
        let index = self.mirror.as_ref().map_or(Health::Current, |mirror| mirror.health());
        self.gate.cache.view().health().min(index)
    }

    /// A watch that breaks later does not make it unready: it still answers, and says what it could not confirm.
    fn unready(&self) -> Option<&'static str> {
        if self.draining.is_cancelled() {
            Some("shutting down\n")
        } else if self.watches() == Health::NeverListed {
            Some("the caches are not filled yet\n")
        } else if self.gates.webhook() && self.certificates.expiry().is_none() {
            Some("there is no certificate yet\n")
        } else if self.has_backends && self.gate.backends.is_being_read() {
            Some("the backends' pods are not read yet\n")
        } else {
            None
        }
    }

    pub fn is_ready(&self) -> bool {
        self.unready().is_none()
    }

    pub fn leader_status(&self) -> LeaderStatus {
        let rules = &self.gate.rules;
        LeaderStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            mode: rules.mode,
            gates: self.gates,
            backends: self.has_backends,
            report: self.has_report,
            self_repair: self.self_repair.iter().copied().collect(),
            self_repair_stopped: self.metrics.self_repair.stopped_objects.get() as usize,
            events_error: self.events.error().map(|error| error.chars().take(CAUSE_CHARS).collect()),
            certificate_expires: self.certificates.expiry(),
            exemptions: rules.exemptions.clone(),
            enforce_only: rules.enforce_only.iter().cloned().collect(),
            without_allowances: rules.without.iter().map(|allowance| allowance.id().into()).collect(),
        }
    }
}

pub fn admission(server: Arc<Server>) -> Handler {
    const ONLY: &str = "only POST /validate is served here\n";
    Handler::new(move |request: Request| {
        let (server, is_post) = (server.clone(), request.method() == Method::POST);
        let called = match request.uri().path() {
            "/validate" => Some(Called::Main),
            BACKENDS_PATH => Some(Called::Backends),
            _ => None,
        };
        let body = request.into_body();
        async move {
            match called {
                Some(called) if is_post => validate(&server, body, called).await,
                Some(_) => wrong_method("POST", ONLY),
                None => plain_text(StatusCode::NOT_FOUND, ONLY),
            }
        }
    })
}

pub fn health(server: Arc<Server>) -> Handler {
    const ONLY: &str = "only GET /healthz, /readyz and /metrics are served here\n";
    Handler::new(move |request: Request| {
        let page: Option<fn(&Server) -> Response> = match request.uri().path() {
            "/healthz" => Some(|_| plain_text(StatusCode::OK, "ok\n")),
            "/readyz" => Some(ready),
            "/metrics" => Some(metrics),
            _ => None,
        };
        std::future::ready(match page {
            Some(page) if [Method::GET, Method::HEAD].contains(request.method()) => page(&server),
            Some(_) => wrong_method("GET,HEAD", ONLY),
            None => plain_text(StatusCode::NOT_FOUND, ONLY),
        })
    })
}

fn wrong_method(allowed: &'static str, why: &'static str) -> Response {
    let mut response = plain_text(StatusCode::METHOD_NOT_ALLOWED, why);
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

async fn validate(server: &Server, body: Incoming, called: Called) -> Response {
    let began = Instant::now();
    let parse = |body: Body| Ok((AdmissionRequest::parse(&body.review, called).map_err(refusal)?, body.share));
    // A parsed request can be as large as its body, and may have to wait for the API server.
    let (request, _share) = match server.bodies.read(body).await.and_then(parse) {
        Ok(parsed) => parsed,
        Err(refusal) => {
            server.metrics.review("Other", "invalid", began.elapsed());
            return refusal;
        }
    };
    let decision = server.gate.decide(&request).await;
    let kind = request.subject.kind();
    record(&server.metrics, kind, Some(&request.user), request.dry_run, decision.verdicts());
    server.recorder.reviewed(&request, decision.verdicts());
    if !request.dry_run {
        server.warnings.add(decision.verdicts());
    }
    server.metrics.review(kind, decision.outcome(), began.elapsed());
    response(StatusCode::OK, "application/json", decision.response(&request.uid))
}

fn refusal(invalid: Invalid) -> Response {
    let status =
        if matches!(invalid, Invalid::TooLarge) { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
    let cause: String = invalid.to_string().chars().take(CAUSE_CHARS).collect();
    plain_text(status, text::printable(&cause) + "\n")
}

fn ready(server: &Server) -> Response {
    match server.unready() {
        None => plain_text(StatusCode::OK, "ok\n"),
        Some(cause) => plain_text(StatusCode::SERVICE_UNAVAILABLE, cause),
    }
}

fn metrics(server: &Server) -> Response {
    let gauges = &server.metrics.gauges;
    gauges.leader.set(server.leadership.leads().into());
    gauges.events_failing.set(server.events.error().is_some().into());
    gauges.watches_healthy.set((server.watches() == Health::Current).into());
    if let Some(expiry) = server.certificates.expiry() {
        gauges.certificate_expiry.get_or_create(&[]).set(expiry.as_second());
    }
    if let Some(index) = server.mirror.as_ref().map(|mirror| mirror.summary()) {
        gauges.index_shards.set(index.shards as i64);
        gauges.index_unguarded_shards.set((index.full + index.strained) as i64);
        gauges.index_pending.set(index.pending as i64);
        gauges.index_age.clear();
        if let Some(renewed) = index.renewed {
            gauges.index_age.get_or_create(&[]).set(Timestamp::now().duration_since(renewed).as_secs());
        }
    }
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    response(StatusCode::OK, format, server.metrics.encode())
}
