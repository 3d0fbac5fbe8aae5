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
    pub workload_status: &'a WorkloadStatus,
    /// What the admission request deletes.
    pub deletion: Option<&'a Deletion>,
    /// What the change under review does to a backend.
    pub loss: Option<&'a Loss>,
    /// Whether the backend works. It is known only once the checks of the backend have run.
    pub works: Option<bool>,
    /// Of a webhook.
    pub scope: Option<&'a Scope>,
}

impl<'a> Route<'a> {
    pub fn new(referrer: &'a Referrer, reference: &'a Reference, evidence: &'a Evidence, now: Timestamp) -> Self {
        let name = &reference.backend.service;
        let service = evidence.service(name).present();
        let port = service.and_then(|service| service.port(reference.backend.port));
        let workloads = service.zip(evidence.workloads.get(&name.namespace));
        let workloads = workloads.map(|(service, all)| all.selected_by(&service.selector));
        let workload_status = evidence.workload_statuses.get(name).unwrap_or(&WorkloadStatus::Unknown);
        let (deletion, loss, works) = (None, None, None);
        let scope = referrer.scope(reference);
        Self {
            referrer,
            reference,
            evidence,
            now,
            name,
            service,
            port,
            workloads,
            workload_status,
            deletion,
            loss,
            works,
            scope,
        }
    }

    pub fn subject(&self) -> Subject {
        self.referrer.subject(self.reference)
    }

    /// "Service shop/hook", or the `url`.
    pub(super) fn backend_name(&self) -> String {
        self.reference.url.as_deref().map_or_else(|| format!("Service {}", self.name), text::name)
    }

    /// The selected workloads that declare the target port, or all if none does.
    pub(super) fn servers(&self) -> Vec<&'a Workload> {
        let all = || self.workloads.iter().flatten().copied();
        let declaring: Vec<_> = all().filter(|one| self.port.is_some_and(|port| one.declares(&port.target))).collect();
        if declaring.is_empty() { all().collect() } else { declaring }
    }

    pub(super) fn probe(&self) -> Option<&'a Probe> {
        self.evidence.probes.get(&self.subject())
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

    pub fn real_call(&self) -> Option<&'a RealCall> {
        self.evidence.real_calls.get(&self.subject())
    }

    pub fn answers_a_real_call(&self) -> bool {
        self.real_call() == Some(&RealCall::Answered)
    }

    /// For a webhook behind an aggregated API, the API server's own probe of that API counts.
    pub fn answers_probes(&self) -> bool {
        let is_available = || self.aggregated_api() == Some(&None);
        self.probe().is_some_and(|probe| probe.all_answered() || is_available())
    }

    /// The state of the APIService that serves a webhook which points back at the API server.
    pub(super) fn aggregated_api(&self) -> Option<&'a Option<NotServed>> {
        self.evidence.aggregated_apis.as_ref()?.get(&self.reference.aggregated_api()?)
    }

    /// The error that the user or an object's status reports, unless a real call has given a newer result.
    pub(super) fn reported(&self) -> Option<Failure> {
        let is_outdated = matches!(self.real_call(), Some(RealCall::Answered | RealCall::Failed(_)));
        self.evidence.reported.get(&self.subject()).copied().filter(|_| !is_outdated)
    }

    pub(super) fn failed_call(&self) -> Option<&'a FailedCall> {
        match self.real_call()? {
            RealCall::Failed(call) => Some(call),
            // Someone's own object failed in the same way, so the made-up one is not the reason.
            RealCall::FailedOnMadeUpObject(call) if self.reported() == Some(call.failure()) => Some(call),
            _ => None,
        }
    }

    /// How the API server's own calls fail, as far as an error tells.
    pub(super) fn failure(&self) -> Option<Failure> {
        self.failed_call().map(FailedCall::failure).or(self.reported())
    }

    /// The API server counts by name, so the counts may be those of an earlier installation. `None` if it has none.
    pub(super) fn has_counted_answers(&self) -> Option<bool> {
        self.evidence.has_answered.get(&self.subject()).copied()
    }

    /// How long the API server waits for an answer.
    pub(super) fn timeout(&self) -> Duration {
        self.scope.map_or(Duration::from_secs(30), |scope| scope.timeout)
    }

    /// A provider's webhook can have a `url` that names a Service of the cluster in which the control plane runs.
    pub(super) fn may_be_in_another_cluster(&self) -> bool {
        self.reference.url.is_some() && self.evidence.namespaces_created.get(&self.name.namespace) == Some(&None)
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

    /// For a backend that seems gone. With a near miss, only a conversion can be dropped, and only with its flag.
    pub(super) fn removal(&self) -> Option<Repair> {
        let search = self.search()?;
        let removal = Repair::remove(self.referrer, search.proof());
        match self.referrer.kind {
            _ if !search.has_near_miss() => Some(removal),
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

    /// The patch that gives the Service its right `targetPort`, if its pods' ports leave no doubt.
    pub(super) fn correct_target_port(&self) -> Option<Command> {
        let right = self.servers().first()?.webhook_port()?.number;
        let patch = serde_json::json!({"spec": {"ports": [{"port": self.port?.number, "targetPort": right}]}});
        Some(self.kubectl_in_namespace(&["patch", "service", &self.name.name, "-p", &patch.to_string()]))
    }

    /// An EndpointSlice can name a pod in any way, and after `pod/` no name is taken for a flag.
    pub(super) fn describe_pod(&self, name: &str) -> Command {
        self.kubectl_in_namespace(&["describe", &format!("pod/{name}")])
    }

    pub(super) fn edit_referrer(&self) -> Command {
        Program::Kubectl.with(&["edit", &ReferrerName::from(self.referrer).argument()])
    }

    pub(super) fn finding(&self, check: Check, cause: impl Into<String>, advice: impl Into<String>) -> Finding {
        let (Self { referrer, reference, .. }, definition) = (self, check.definition());
        let test = check.of_reference().expect("only the checks of a reference have a route");
        let unused = referrer.defines.as_ref().is_some_and(|defined| !defined.converts);
        let effect = match (referrer.kind, reference.intercepts.as_ref().map(Intercepts::describe)) {
            (Kind::Crd, _) if unused => {
                "conversion will fail once it gains a second version (with one, nothing is converted)".into()
            }
            (Kind::Crd, _) => "its objects cannot be converted between versions".into(),
            (Kind::ApiService, _) => "its API is unavailable and no namespace can be deleted".into(),
            (_, None) => "this webhook will not work once it has rules".into(),
            (_, Some(requests)) if reference.fails_open => format!("this webhook is not applied when {requests}"),
            (_, Some(requests)) => format!("these requests fail: {requests}"),
        };
        let breadth = if reference.fails_open || unused { Breadth::default() } else { reference.breadth() };
        Finding {
            check,
            part: definition.part,
            subject: referrer.subject(reference),
            backend: reference.backend.clone(),
            non_service: reference.url.clone().filter(|_| !reference.names_a_service()).map(NonService::Url),
            location: self.site(|sites| &sites.service),
            calls_fail: definition.severity != Some(Severity::Warning),
            fails_open: reference.fails_open,
            hangs_for: None,
            unused,
            is_undated: false,
            silenced: referrer.ignore.covers(check),
            since: None,
            when_new: WhenNew::MayPass,
            installed: None,
            written: referrer.written,
            namespace_created: self
                .evidence
                .namespace_created(&self.name.namespace)
                .filter(|_| can_be_new(&self.name.namespace)),
            grace: None,
            known_cause: None,
            is_of_control_plane: false,
            cause: cause.into(),
            detail: None,
            effect,
            breadth,
            hint: None,
            advice: advice.into(),
            repair: (test.repair)(self),
            next_command: (test.next_command)(self),
        }
    }

    /// For a finding that holds only if some `namespaces`, whose labels are unknown, have none.
    pub(super) fn unverified_without_labels(&self, possible: &Finding, namespaces: &str) -> Unchecked {
        let is_of_files = self.evidence.files.as_ref().is_some_and(|files| !files.with_cluster);
        let why = if is_of_files { "are not in the files; --cluster reads them" } else { "are not known" };
        let reason = format!("it is unverified whether {}, because the labels of {namespaces} {why}", possible.cause);
        self.unchecked(possible.check, reason, Gap::Minor)
    }

    /// For a check that `finds` nothing, but would if the webhook's `matchConditions` let the request through.
    pub(super) fn unverified_by_condition(&self, finds: impl Fn(&Route) -> Option<Finding>) -> Option<Unchecked> {
        let mut scope = self.scope.filter(|scope| !scope.conditions.is_empty())?.clone();
        let undecided = Vec::from_iter(scope.conditions.extract_if(.., |it| it.constant().is_none()));
        let without = Route { scope: Some(&scope), workloads: self.workloads.clone(), ..*self };
        let possible = finds(&without).filter(|_| finds(self).is_none())?;
        let names = Vec::from_iter(undecided.iter().map(|condition| text::name(&condition.name))).join(", ");
        let reason = format!(
            "it is unverified whether {}, because undangle does not evaluate its matchConditions ({names})",
            possible.cause
        );
        Some(self.unchecked(possible.check, reason, Gap::Minor))
    }

    pub fn unchecked(&self, check: Check, reason: String, gap: Gap) -> Unchecked {
        let (subject, backend) = (self.referrer.subject(self.reference), self.reference.backend.clone());
        Unchecked {
            check,
            subject,
            backend,
            non_service: self.reference.url.clone().map(NonService::Url),
            silenced: self.referrer.ignore.covers(check),
            reason,
            gap,
            is_counted_as_failing: false,
        }
    }
}

/// A clause for `lint`, whose findings may be about what exists only at run time.
pub(super) fn how_to_silence(check: Check) -> String {
    format!("silence this with --skip {check} or the annotation `undangle.dev/ignore: {check}`")
}
