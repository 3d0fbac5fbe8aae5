//! What follows the changes: the backends come up, what was opened is closed, and the other workloads get their pods.

mod backends;
mod retry;
mod workloads;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::{Decision, Plan};
use crate::cluster::Api;
use crate::diagnose::{BackingOff, Examination};
use crate::evidence::live::{BackOffSearch, Gathering, Loader};
use crate::judge::{Finding, ReferrerName, ServiceName, ShortOfPods, Subject, WorkloadName, WorkloadStatus};

/// Something that happened on the way.
#[derive(Debug)]
pub enum Event {
    Answers(ServiceName),
    /// The condition against a deadlock was removed.
    Closed(ReferrerName),
    /// The pods that started without a mutating webhook's changes meanwhile, such as "Pod kube-system/cni-x".
    Unmutated(Vec<String>),
    /// It has come back, and has the record of an earlier `--unblock`.
    ToRestore(ReferrerName),
    NotClosed(ReferrerName, anyhow::Error),
    /// Its condition was removed by this field manager, and the deadlock is back.
    Undone(ReferrerName, String),
    /// `open` are the configurations that keep their condition.
    StillDown {
        cause: Box<Finding>,
        open: Vec<ReferrerName>,
        /// Those of them that refuse a change to the backend's workload.
        refuse_a_rollback: Vec<ReferrerName>,
    },
    /// With the pods that it has now.
    Retried(ShortOfPods),
    /// Its controller has tried again, and has created no pod.
    StillShort(ShortOfPods),
    /// A new pod would not pass this mutating webhook, which is down.
    HeldBack(ShortOfPods, Subject),
    /// A printable clause on a read or a write that failed.
    NotRetried(String),
}

pub struct Recovery<'a> {
    api: &'a Api,
    plan: &'a Plan,
    deadline: Instant,
    progress: &'a dyn Fn(String),
    tell: &'a mut dyn FnMut(Event),
    /// The references that were seen to be up.
    up: HashSet<Subject>,
    /// When each object was last written, or `None` if that failed.
    retried: HashMap<WorkloadName, Option<Instant>>,
}

impl<'a> Recovery<'a> {
    /// Gives the references that have come back.
    pub async fn run(
        api: &'a Api,
        plan: &'a Plan,
        timeout: Duration,
        progress: &'a dyn Fn(String),
        tell: &'a mut dyn FnMut(Event),
    ) -> HashSet<Subject> {
        let (deadline, up, retried) = (Instant::now() + timeout, HashSet::new(), HashMap::new());
        let mut recovery = Self { api, plan, deadline, progress, tell, up, retried };
        recovery.bring_up(&plan.opened).await;
        if !plan.retries.is_empty() || plan.cases().any(|case| case.decision == Decision::ComesBack) {
            recovery.bring_back_the_rest().await;
        }
        recovery.up
    }

    async fn bring_back_the_rest(&mut self) {
        let mut examination = self.examine_all().await;
        let backends = self.backends_to_wait_for(&examination);
        if !backends.is_empty() {
            self.bring_up(&backends).await;
            examination = self.examine_all().await;
        }
        self.note_what_is_up(&examination);
        self.retry_workloads(&examination).await;
    }

    /// Those that the same failure has kept from starting. Whoever unblocks a webhook does not want to wait for it.
    fn backends_to_wait_for(&self, examination: &Examination) -> BTreeSet<ServiceName> {
        let backing_off = BTreeSet::from_iter(self.backing_off(examination).map(|it| it.controller.workload));
        let planned = self.plan.cases().filter(|case| case.decision == Decision::ComesBack);
        let mut services = BTreeSet::from_iter(planned.map(|case| case.cause.backend.service.clone()));
        for (_, reference, diagnosis) in examination.references().filter(|(.., it)| it.root_cause().is_some()) {
            if matches!(&diagnosis.workload_status, WorkloadStatus::Exists { workload, trouble: Some(_) } if backing_off.contains(workload))
            {
                services.insert(reference.backend.service.clone());
            }
        }
        for (_, reference, _) in examination.references().filter(|(_, it, _)| it.unblocked.is_some()) {
            services.remove(&reference.backend.service);
        }
        &services - &self.plan.opened
    }

    /// If the user named objects, only what the plan has shown.
    fn backing_off(&self, examination: &Examination) -> impl Iterator<Item = BackingOff> + use<'a> {
        let plan = self.plan;
        let planned = BTreeSet::from_iter(plan.retries.iter().map(|it| &it.controller.workload));
        let all = examination.backing_off().into_iter();
        all.filter(move |it| !plan.policy.named || planned.contains(&it.controller.workload))
    }

    async fn examine_all(&self) -> Examination {
        (self.progress)("Looking for workloads that back off".into());
        let wanted = Gathering { back_offs: Some(BackOffSearch::Everywhere), ..self.gathering() };
        Examination::of(self.api, Loader::of_referrers(self.api, &[]).await, &wanted).await
    }

    fn gathering(&self) -> Gathering<'static> {
        Gathering { calls: self.plan.policy.calls, ..Gathering::default() }
    }
}
