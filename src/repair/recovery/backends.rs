//! Waiting for backends, and removing each webhook's condition as soon as the webhook answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::bail;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Event, Recovery};
use crate::cluster::Api;
use crate::diagnose::{Diagnosis, Examination, State};
use crate::evidence::live::{Admitted, BackOffSearch, Loader, Opening};
use crate::judge::*;
use crate::repair::apply::update;
use crate::repair::{ATTEMPTS, Author, Snapshot, marks};

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// How long a backend that has a ready endpoint gets for its certificate, if no condition is waiting for it.
const AFTER_READY: Duration = Duration::from_secs(10);

/// The references of one Service.
type Examined<'a> = Vec<(&'a Referrer, &'a Reference, &'a Diagnosis)>;

impl Recovery<'_> {
    /// Makes the controllers of these Services try again, until each answers, cannot come back, or the time is up.
    pub(super) async fn bring_up(&mut self, services: &BTreeSet<ServiceName>) {
        if services.is_empty() {
            return;
        }
        let (names, start) = (self.objects_that_call(services).await, Instant::now());
        let mut pending = BTreeMap::from_iter(services.iter().map(|name| (name.clone(), None::<Instant>)));
        let mut examination = self.examine(&names).await;
        loop {
            self.note_what_is_up(&examination);
            for name in Vec::from_iter(pending.keys().cloned()) {
                if self.advance(&name, &examination, &mut pending).await {
                    pending.remove(&name);
                }
            }
            if pending.is_empty() {
                return;
            }
            self.show_progress(&pending, &examination);
            let next = async {
                sleep((start.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                self.examine(&names).await
            };
            let Ok(next) = timeout_at(self.deadline, next).await else { break };
            examination = next;
        }
        pending.keys().for_each(|name| self.give_up(&of_service(name, &examination)));
    }

    /// Does what can be done for one Service now, and tells whether its wait is over. `pending` has the time since
    /// which each Service has had a ready endpoint.
    async fn advance(
        &mut self,
        name: &ServiceName,
        examination: &Examination,
        pending: &mut BTreeMap<ServiceName, Option<Instant>>,
    ) -> bool {
        let references = of_service(name, examination);
        if references.is_empty() {
            return examination.loader.failed.is_empty();
        }
        self.close(&references).await;
        let down = Vec::from_iter(references.iter().copied().filter(|(.., diagnosis)| !is_up(diagnosis)));
        if down.is_empty() {
            (self.tell)(Event::Answers(name.clone()));
            let marked = references.iter().filter(|(referrer, ..)| referrer.live.has_a_mark);
            for name in BTreeSet::from_iter(marked.map(|(referrer, ..)| ReferrerName::from(*referrer))) {
                if !self.plan.to_restore.contains(&name) {
                    (self.tell)(Event::ToRestore(name));
                }
            }
            return true;
        }
        let is_open = down.iter().any(|(_, reference, _)| reference.spares_own_pods);
        let lacks_endpoint = |it: &&Diagnosis| it.root_cause().is_some_and(|cause| cause.check == Check::NoEndpoints);
        let is_over = match down.iter().map(|(.., diagnosis)| *diagnosis).find(lacks_endpoint) {
            None => {
                let ready = pending.entry(name.clone()).or_default().get_or_insert_with(Instant::now);
                !is_open && ready.elapsed() > AFTER_READY
            }
            Some(diagnosis) if diagnosis.deadlock.is_some() => {
                self.name_who_undid(diagnosis).await;
                true
            }
            Some(diagnosis) if !diagnosis.blocked_by.is_empty() => {
                diagnosis.blocked_by.iter().any(|blocker| !pending.contains_key(&blocker.service))
            }
            Some(diagnosis) if fails_by_itself(&diagnosis.workload_status) => !is_open,
            Some(diagnosis) => {
                // Two mutating backends could wait for each other for ever.
                let may_wait = !is_open && references.iter().all(|(referrer, ..)| referrer.kind != Kind::Mutating);
                self.retry_backend(name, &diagnosis.workload_status, may_wait.then_some(examination)).await;
                false
            }
        };
        if is_over {
            self.give_up(&references);
        }
        is_over
    }

    /// With an `examination`, it waits for the mutating webhooks in that.
    async fn retry_backend(
        &mut self,
        service: &ServiceName,
        workload_status: &WorkloadStatus,
        examination: Option<&Examination>,
    ) {
        let WorkloadStatus::Exists { workload, trouble } = workload_status else { return };
        let short_in =
            async |namespace: &str| self.api.short_of_pods(&BackOffSearch::InNamespace(namespace.into())).await.0;
        let mut objects = Vec::new();
        match trouble {
            // The EndpointSlice controller backs off too.
            None => {
                objects.push(WorkloadName { kind: "Service".into(), name: service.name.clone(), ..workload.clone() })
            }
            Some(Trouble::Pod { trouble, .. }) if !matches!(trouble, PodTrouble::Terminating | PodTrouble::Ended) => {}
            Some(_) => {
                let own = Vec::from_iter(
                    short_in(&service.namespace).await.into_iter().filter(|it| it.workload == *workload),
                );
                if examination.is_some_and(|all| own.iter().any(|it| all.would_miss(it).is_some())) {
                    return;
                }
                objects.extend(own.into_iter().map(|it| it.object));
                if objects.is_empty() {
                    objects.push(workload.clone());
                }
            }
        }
        if self.plan.opened.contains(service) {
            let for_nodes = short_in("kube-system").await.into_iter().filter(|it| it.object.kind == "DaemonSet");
            objects.extend(for_nodes.filter(|it| it.failed_at.is_some()).map(|it| it.object));
        }
        self.retry(objects).await;
    }

    async fn close(&mut self, references: &Examined<'_>) {
        let (mut answering, mut openings) = (BTreeMap::<ReferrerName, Vec<_>>::new(), Vec::new());
        for (referrer, reference, diagnosis) in references {
            if reference.spares_own_pods && !reference.fails_open && is_up(diagnosis) {
                answering.entry((*referrer).into()).or_default().extend(reference.webhook.as_deref());
                openings.extend(opening(referrer, reference).filter(|_| referrer.kind == Kind::Mutating));
            }
        }
        for (name, webhooks) in answering {
            (self.tell)(match remove_conditions(self.api, &name, &webhooks).await {
                Ok(()) => Event::Closed(name),
                Err(error) => Event::NotClosed(name, error),
            });
        }
        let pods = Vec::from_iter(Admitted::find(self.api, &openings).await.objects.into_iter().map(|it| it.title));
        if !pods.is_empty() {
            (self.tell)(Event::Unmutated(pods));
        }
    }

    async fn name_who_undid(&mut self, diagnosis: &Diagnosis) {
        let is_in_the_plan = |name: &&ReferrerName| self.plan.changes().any(|(item, _)| item.name == **name);
        for name in Vec::from_iter(diagnosis.deadlock.iter().flatten().filter(is_in_the_plan)) {
            if let Ok(Some(live)) = Snapshot::read(self.api, name.kind, &name.name).await {
                (self.tell)(Event::Undone(name.clone(), text::name(live.meta().manager())));
            }
        }
    }

    fn give_up(&mut self, references: &Examined) {
        let down = || references.iter().filter(|(.., diagnosis)| !is_up(diagnosis));
        let open = BTreeSet::from_iter(down().filter(|it| it.1.spares_own_pods).map(|it| ReferrerName::from(it.0)));
        let refusing =
            down().filter(|(_, it, diagnosis)| it.spares_own_pods && diagnosis.still_refused.rollback.is_some());
        let refuse_a_rollback = BTreeSet::from_iter(refusing.map(|it| ReferrerName::from(it.0))).into_iter().collect();
        if let Some(cause) = down().find_map(|(.., diagnosis)| diagnosis.root_cause()) {
            (self.tell)(Event::StillDown {
                cause: cause.clone().into(),
                open: open.into_iter().collect(),
                refuse_a_rollback,
            });
        }
    }

    pub(super) fn note_what_is_up(&mut self, examination: &Examination) {
        self.up.extend(examination.diagnoses.iter().filter(|it| is_up(it)).map(|it| it.subject.clone()));
    }

    fn show_progress(&self, pending: &BTreeMap<ServiceName, Option<Instant>>, examination: &Examination) {
        let Some(first) = pending.keys().next() else { return };
        let cause = of_service(first, examination).into_iter().find_map(|(.., diagnosis)| diagnosis.root_cause());
        let more = if pending.len() > 1 { format!(" and {} more", pending.len() - 1) } else { String::new() };
        let state = cause.map_or("no answer yet", |cause| cause.detail().unwrap_or(&cause.cause));
        (self.progress)(format!("Waiting for Service {first}{more}: {state}"));
    }

    /// Where the user may not list them all, those of the plan.
    async fn objects_that_call(&self, services: &BTreeSet<ServiceName>) -> Vec<ReferrerName> {
        let named =
            |it: &ServiceName| ReferenceName::Service { namespace: Some(it.namespace.clone()), name: it.name.clone() };
        let listed = Loader::of_references(self.api, &Vec::from_iter(services.iter().map(named))).await;
        let planned = self.plan.cases().filter(|case| services.contains(&case.cause.backend.service));
        let planned = planned.map(|case| &case.cause.subject).chain(&self.plan.open).map(ReferrerName::from);
        listed.evidence.referrers.iter().map(ReferrerName::from).chain(planned).collect()
    }

    async fn examine(&self, names: &[ReferrerName]) -> Examination {
        Examination::of(self.api, Loader::of_referrers(self.api, names).await, &self.gathering()).await
    }
}

fn opening(referrer: &Referrer, reference: &Reference) -> Option<Opening> {
    let scope = referrer.scope(reference)?;
    Some(Opening { scope: scope.clone(), since: scope.own_pods.as_ref()?.time, only: scope.own_pods.clone() })
}

fn of_service<'a>(name: &ServiceName, examination: &'a Examination) -> Examined<'a> {
    examination.references().filter(|(_, reference, _)| reference.backend.service == *name).collect()
}

/// Where no call is possible or permitted, a ready endpoint has to do.
fn is_up(diagnosis: &Diagnosis) -> bool {
    match diagnosis.state() {
        State::Works(_) => true,
        State::Broken(cause) => cause.is_undated,
        State::Unverified(why) => !matches!(why.gap, Gap::Unread | Gap::NotYet | Gap::Slow),
    }
}

/// No further try of its controller would help.
fn fails_by_itself(workload_status: &WorkloadStatus) -> bool {
    match workload_status {
        WorkloadStatus::Exists { trouble: Some(Trouble::Pod { trouble, .. }), .. } => trouble.fails_by_itself(),
        WorkloadStatus::Exists { trouble, .. } => matches!(trouble, Some(Trouble::ScaledToZero | Trouble::Suspended)),
        _ => true,
    }
}

async fn remove_conditions(api: &Api, name: &ReferrerName, webhooks: &[&str]) -> anyhow::Result<()> {
    for _ in 0..ATTEMPTS {
        let Some(live) = Snapshot::read(api, name.kind, &name.name).await? else { return Ok(()) };
        let mut object = live.content();
        for webhook in marks::webhooks_mut(&mut object).filter(|it| webhooks.iter().any(|name| it["name"] == *name)) {
            marks::set_condition(webhook, None);
        }
        match update(api, &live, &object.try_into().map_err(anyhow::Error::msg)?, Author::Fix).await {
            Err(error) if error.is_conflict() => {}
            written => return Ok(written?),
        }
    }
    bail!("another writer keeps changing it")
}
