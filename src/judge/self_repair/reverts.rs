//! Ends a fight with an object's owner, such as an operator or a GitOps tool that puts back what it wants.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::judge::*;

const MOST_REVERTS: usize = 2;
const WINDOW: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(super) struct Reverts {
    undoings: BTreeMap<ReferrerName, Vec<Undoing>>,
    left_alone: BTreeSet<ReferrerName>,
}

/// A write that took repairs from an object. It was a revert if one of them is still needed afterwards.
struct Undoing {
    time: Timestamp,
    repairs: Vec<SelfRepaired>,
}

impl Reverts {
    pub fn note_write(&mut self, before: &Referrer, after: Option<&Referrer>, now: Timestamp) {
        let (mut repairs, left) = (before.self_repaired(), after.map(Referrer::self_repaired).unwrap_or_default());
        // `fix` takes the condition over while it works.
        let is_taken_over = |repair: &SelfRepaired| {
            after
                .and_then(|after| after.reference(repair.subject.webhook.as_deref()))
                .is_some_and(|it| it.spares_own_pods)
        };
        repairs.retain(|repair| !left.contains(repair) && !is_taken_over(repair));
        // It counts only if the APIService comes back with its backend still gone.
        if before.kind == Kind::ApiService && after.is_none() && before.live.not_served.is_some() {
            repairs.push(SelfRepaired::deleted(&before.name));
        }
        if !repairs.is_empty() {
            self.undoings.entry(before.into()).or_default().push(Undoing { time: now, repairs });
        }
    }

    /// Once an object needs no repair, as after a reinstall or with the annotation "off", its count starts again.
    pub fn leaves_alone(&mut self, name: ReferrerName, needed: &[SelfRepaired], now: Timestamp) -> bool {
        if let Some(undoings) = self.undoings.get_mut(&name) {
            undoings.retain(|it| now < it.time + WINDOW && it.repairs.iter().any(|repair| needed.contains(repair)));
            if undoings.len() >= MOST_REVERTS {
                self.left_alone.insert(name.clone());
            }
        }
        if needed.is_empty() {
            self.left_alone.remove(&name);
        }
        self.left_alone.contains(&name)
    }

    pub fn left_alone(&self) -> &BTreeSet<ReferrerName> {
        &self.left_alone
    }

    pub fn forget_old(&mut self, evidence: &Evidence, now: Timestamp) {
        self.undoings.retain(|_, undoings| undoings.last().is_some_and(|it| now < it.time + WINDOW));
        self.left_alone.retain(|name| evidence.referrers.iter().any(|it| it.kind == name.kind && it.name == name.name));
    }
}
