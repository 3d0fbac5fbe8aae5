//! The one way from a live cluster to a conclusion about each reference.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use anyhow::bail;

use super::Diagnosis;
use crate::cluster::Api;
use crate::evidence::live::{Gathering, Loader};
use crate::judge::{Clock, Gap, Reference, Referrer, ReferrerName, Stage, Unchecked};

pub struct Examination {
    /// The evidence, and the reads that failed.
    pub loader: Loader,
    /// One for each reference of the evidence, in its order, and then one for each policy binding.
    pub diagnoses: Vec<Diagnosis>,
}

impl Examination {
    /// Of the objects with these names, or of all if none is given. It fails only if there is no cluster to talk to.
    pub async fn of_objects(api: &Api, names: &[ReferrerName], wanted: &Gathering<'_>) -> anyhow::Result<Self> {
        let loader = Loader::of_referrers(api, names).await;
        if loader.evidence.referrers.is_empty()
            && let Some(read) = loader.failed.iter().find(|read| !read.is_forbidden())
        {
            bail!("{read}");
        }
        Ok(Self::of(api, loader, wanted).await)
    }

    /// Of the references that the `loader` has.
    pub async fn of(api: &Api, mut loader: Loader, wanted: &Gathering<'_>) -> Self {
        loader.gather(api, wanted).await;
        let clock = Clock { now: api.now(), grace: wanted.grace };
        let mut diagnoses = Vec::from_iter(Diagnosis::all(&loader.evidence, Stage::Scan, clock));
        link_victims(&mut diagnoses);
        Self { diagnoses, loader }
    }

    pub fn references(&self) -> impl Iterator<Item = (&Referrer, &Reference, &Diagnosis)> {
        let diagnosed = self.loader.evidence.references().zip(&self.diagnoses);
        diagnosed.map(|((referrer, reference), diagnosis)| (referrer, reference, diagnosis))
    }

    pub fn policy_bindings(&self) -> impl Iterator<Item = &Diagnosis> {
        self.diagnoses.iter().filter(|diagnosis| diagnosis.subject.kind.is_a_policy_binding())
    }

    pub fn unverified(&self) -> Unverified {
        Unverified(self.diagnoses.iter().filter_map(Diagnosis::unverified).cloned().collect())
    }
}

/// Connects each backend that cannot start with the broken webhooks in its way.
fn link_victims(diagnoses: &mut [Diagnosis]) {
    let broken = HashSet::<_>::from_iter(diagnoses.iter().filter_map(|it| Some(it.root_cause()?.subject.clone())));
    for Diagnosis { pods_need, blocked_by, .. } in diagnoses.iter_mut() {
        let others = pods_need.iter().filter(|it| broken.contains(&it.webhook) && !blocked_by.contains(it));
        blocked_by.extend(Vec::from_iter(others.cloned()));
    }
    let next = |it: &Diagnosis| Some((it.subject.clone(), it.victim_of()?.webhook.clone()));
    let next = HashMap::<_, _>::from_iter(diagnoses.iter().filter_map(next));
    for diagnosis in diagnoses {
        let chain = successors(next.get(&diagnosis.subject), |subject| next.get(*subject));
        diagnosis.root = chain.take(next.len()).last().filter(|end| !next.contains_key(*end)).cloned();
    }
}

/// The references that are neither shown to work nor to be broken, each with the reason.
#[derive(Clone, Debug, Default)]
pub struct Unverified(pub Vec<Unchecked>);

impl Unverified {
    /// Why a command that has found no fault has still not done its job. The user may have `named` the objects.
    pub fn unanswered(&self, named: bool) -> Option<String> {
        let was_to_be_called = |it: &&Unchecked| !matches!(it.gap, Gap::NotCalled | Gap::Ignored);
        self.0.iter().filter(was_to_be_called).find(|it| named || it.is_counted_as_failing).map(ToString::to_string)
    }
}
