//! The one write that repairs the broken references of one object.

use jiff::Timestamp;

use super::edit::edited;
use super::{Author, Case, Change, CustomResources, Decision, Snapshot};
use crate::cluster::Api;
use crate::judge::{Finding, FixFlag, Reference, ReferrerName, Repair, UnreadableMark};

/// An object with broken references.
#[derive(Debug)]
pub struct Item {
    pub name: ReferrerName,
    pub cases: Vec<Case>,
    pub change: Option<Change>,
}

impl Item {
    /// The cases of one object must follow each other.
    pub(super) fn for_each_object(cases: Vec<Case>) -> Vec<Self> {
        let mut items = Vec::<Self>::new();
        for case in cases {
            let name = ReferrerName::from(&case.cause.subject);
            match items.last_mut().filter(|item| item.name == name) {
                Some(item) => item.cases.push(case),
                None => items.push(Self { name, cases: vec![case], change: None }),
            }
        }
        items
    }

    /// What its change repairs, and how.
    pub fn repaired(&self) -> impl Iterator<Item = (&Finding, &Repair)> {
        self.cases.iter().filter_map(|case| Some((&case.cause, case.chosen()?)))
    }

    /// Works out the change to the `stored` object, unless that no longer has the references that were `examined`.
    pub(super) fn plan(&mut self, stored: Option<Snapshot>, examined: &[Reference], now: Timestamp) {
        let is_as_examined = |stored: &Snapshot| {
            let current = stored.referrer().references;
            examined.iter().all(|reference| current.contains(reference))
        };
        let Some(before) = stored.filter(is_as_examined) else { return self.leave(Decision::ChangedMeanwhile) };
        let after = match self.edit(&before, now) {
            Err(error) => return self.leave(Decision::Unreadable(error)),
            Ok(None) if !before.finalizers().is_empty() => return self.leave(Decision::HasFinalizer),
            Ok(after) => after,
        };
        let repairs = self.repaired().map(|(found, how)| format!("{}: {}: {}", found.subject, found.cause, how.edit));
        self.change = Some(Change { repairs: repairs.collect(), before, after, custom_resources: None });
    }

    /// Adds them to the backup, if the change lets later writes drop some of their fields.
    pub(super) async fn save_custom_resources(&mut self, api: &Api) {
        let prunes = self.repaired().any(|(_, how)| how.needs == Some(FixFlag::DropConversion));
        if let Some(change) = self.change.as_mut().filter(|_| prunes) {
            change.custom_resources = Some(CustomResources::read(api, &change.before).await);
        }
    }

    /// `None` if the object is to be deleted.
    pub(super) fn edit(&self, before: &Snapshot, now: Timestamp) -> Result<Option<Snapshot>, UnreadableMark> {
        let now = Timestamp::from_second(now.as_second()).expect("it is a time already");
        let edits = self.cases.iter().flat_map(|case| {
            let edits = case.chosen().map(|repair| repair.edit.clone()).into_iter().chain(case.precaution());
            edits.map(|edit| (&case.cause.subject, case.cause.check, edit))
        });
        edited(before, edits, Author::Fix, now)
    }

    fn leave(&mut self, reason: Decision) {
        self.cases.iter_mut().filter(|case| case.chosen().is_some()).for_each(|case| case.decision = reason);
    }
}
