//! The argument of every check.

use std::time::Duration;

use jiff::Timestamp;

use super::breaks_reference::Loss;
use super::service_in_use::Deletion;
use crate::judge::search::SearchResult;
use crate::judge::*;

/// One reference, with the evidence along its way to the pods. `None` is missing or unknown.
pub struct Route<'a> {
    pub referrer: &'a Referrer,
    pub reference: &'a Reference,
    pub evidence: &'a Evidence,
    pub now: Timestamp,
    pub name: &'a ServiceName,
    pub service: Option<&'a Service>,
    pub port: Option<&'a Port>,
    /// Those that the Service selects.
    pub workloads: Option<Vec<&'a Workload>>,
    pub backing: &'a Backing,
    /// What the admission request deletes.
    pub deletion: Option<&'a Deletion>,
    /// What the change under review does to a backend.
    pub loss: Option<&'a Loss>,
}

impl<'a> Route<'a> {
    pub fn new(referrer: &'a Referrer, reference: &'a Reference, evidence: &'a Evidence, now: Timestamp) -> Self {
        let name = &reference.backend.service;
        let service = evidence.service(name).present();
        let port = service.and_then(|service| service.port(reference.backend.port));
        let workloads = service.zip(evidence.workloads.get(&name.namespace));
        let workloads = workloads.map(|(service, all)| all.selected_by(&service.selector));
        let backing = evidence.backings.get(name).unwrap_or(&Backing::Unknown);
        Self { referrer, reference, evidence, now, name, service, port, workloads, backing, deletion: None, loss: None }
    }

    pub(super) fn scope(&self) -> Option<&'a Scope> {
        self.referrer.scope(self.reference)
    }

    /// The selected workloads that declare the target port, or all if none does.
    pub(super) fn servers(&self) -> Vec<&'a Workload> {
        let all = || self.workloads.iter().flatten().copied();
        let declaring: Vec<_> = all().filter(|one| self.port.is_some_and(|port| one.declares(&port.target))).collect();
        if declaring.is_empty() { all().collect() } else { declaring }
    }

    pub(super) fn probe(&self) -> Option<&'a Probe> {
        self.evidence.probes.get(&self.referrer.subject(self.reference))
    }

    /// The certificates that its pods showed to a probe, or to the audit.
    pub(super) fn presented(&self) -> impl Iterator<Item = &'a Presented> + use<'a> {
        let to_probe = self.probe().into_iter().flat_map(|probe| probe.certificates.iter().flatten());
        let to_audit = self
            .evidence
            .verified_port(self.reference)
            .and_then(|_| self.evidence.certificates.get(&self.reference.backend));
        to_probe.chain(to_audit.into_iter().flat_map(|all| all.iter()))
    }

    pub(super) fn reported(&self) -> Option<Reported> {
        self.evidence.reported.get(&self.referrer.subject(self.reference)).copied()
    }

    /// How long the API server waits for an answer.
    pub(super) fn timeout(&self) -> Duration {
        self.scope().map_or(Duration::from_secs(30), |scope| scope.timeout)
    }

    /// The port that a firewall must open.
    pub fn pod_port(&self) -> Option<u16> {
        let called = self.probe().and_then(|probe| probe.replies.iter().find_map(|(to, _)| to.as_ref()));
        called.map(|to| to.port).or_else(|| match &self.port?.target {
            TargetPort::Number(number) => Some(*number),
            named => self.servers().first()?.port(named),
        })
    }

    /// `None` unless its backend seems gone, and the cluster was searched for it.
    pub fn search(&self) -> Option<&'a SearchResult> {
        self.evidence.searches.get(self.name)
    }

    /// For a backend that seems gone. With a look-alike, only a conversion can be dropped, and only with its flag.
    pub(super) fn removal(&self) -> Option<Repair> {
        let search = self.search()?;
        let removal = Repair::remove(self.referrer, search.proof());
        match self.referrer.kind {
            _ if !search.has_look_alike() => Some(removal),
            Kind::Crd => {
                let is_unproven = !search.missing_reads().is_empty();
                Some(Repair { needs: Some(FixFlag::DropConversion), is_unproven, ..removal })
            }
            _ => None,
        }
    }

    pub(super) fn site(&self, field: fn(&Sites) -> &Location) -> Option<Location> {
        self.reference.sites.as_deref().map(field).cloned()
    }

    /// The advice, and where the Service is if the files hold it.
    pub(super) fn with_service_location(&self, advice: &str) -> String {
        let filed = self.evidence.files.as_ref().and_then(|files| files.services.get(self.name));
        filed.map_or(advice.into(), |filed| format!("{advice} The Service is at {}.", filed.location))
    }

    pub(super) fn kubectl_in_namespace(&self, arguments: &[&str]) -> Command {
        Program::Kubectl.with(&[&["-n", &self.name.namespace], arguments].concat())
    }

    pub(super) fn edit_service(&self) -> Command {
        self.kubectl_in_namespace(&["edit", "service", &self.name.name])
    }

    pub(super) fn edit_referrer(&self) -> Command {
        Program::Kubectl.with(&["edit", &ReferrerName::from(self.referrer).argument()])
    }

    pub(super) fn finding(&self, check: Check, cause: impl Into<String>, advice: impl Into<String>) -> Finding {
        let (Self { referrer, reference, .. }, definition) = (self, check.definition());
        let unused = referrer.defines.as_ref().is_some_and(|defined| !defined.converts);
        let effect = match referrer.kind {
            Kind::Crd if unused => {
                "conversion will fail once it gains a second version (with one, nothing is converted)"
            }
            Kind::Crd => "its objects cannot be converted between versions",
            Kind::ApiService => "its API is unavailable and no namespace can be deleted",
            _ if reference.fails_open => "this webhook is not applied to the requests that it matches",
            _ => "the requests that it matches fail",
        };
        Finding {
            check,
            part: definition.part,
            subject: referrer.subject(reference),
            backend: reference.backend.clone(),
            location: self.site(|sites| &sites.service),
            calls_fail: definition.severity != Some(Severity::Warning),
            fails_open: reference.fails_open,
            hangs_for: None,
            unused,
            probed: false,
            silenced: referrer.ignore.covers(check),
            since: None,
            when_new: WhenNew::MayPass,
            written: referrer.written,
            namespace_created: self
                .evidence
                .namespace_created(&self.name.namespace)
                .filter(|_| can_be_new(&self.name.namespace)),
            grace: None,
            cause: cause.into(),
            detail: None,
            effect: effect.into(),
            hint: None,
            advice: advice.into(),
            repair: (definition.repair)(self),
            next_command: (definition.next_command)(self),
        }
    }

    pub(super) fn unchecked(&self, check: Check, reason: String, gap: Gap) -> Unchecked {
        let (subject, backend) = (self.referrer.subject(self.reference), self.reference.backend.clone());
        Unchecked {
            check,
            subject,
            backend,
            url: self.reference.url.clone(),
            silenced: self.referrer.ignore.covers(check),
            reason,
            gap,
        }
    }
}

/// A clause for `lint`, whose findings may be about what exists only at run time.
pub(super) fn how_to_silence(check: Check) -> String {
    format!("silence this with --skip {check} or the annotation `undangle.dev/ignore: {check}`")
}
