//! What `fix` does about each broken reference.

use jiff::SignedDuration;

use crate::diagnose::Diagnosis;
use crate::evidence::live::Calls;
use crate::judge::{Edit, Finding, FixFlag, Grace, MissingRead, Repair, Severity, UnreadableMark};

/// What the person who runs `fix` has chosen.
#[derive(Clone, Debug)]
pub struct Policy {
    pub grace: SignedDuration,
    pub flags: Vec<FixFlag>,
    pub calls: Calls,
    /// The objects were named on the command line.
    pub named: bool,
}

/// A reference that is broken.
#[derive(Debug)]
pub struct Case {
    pub diagnosis: Diagnosis,
    pub cause: Finding,
    /// The one that is made, or else the one that a flag would make.
    pub repair: Option<Repair>,
    pub decision: Decision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Repair,
    /// Its object needs no change: `fix` makes its backend's controller try again, and waits for it.
    ComesBack,
    NoSafeRepair,
    /// The webhook fails open, and holds no request up.
    BlocksNothing,
    /// A read that could have shown the backend is missing.
    Unproven,
    /// A deletion would leave the object in force until its finalizer goes, and could not be undone.
    HasFinalizer,
    Unreadable(UnreadableMark),
    Needs(FixFlag),
    /// Its deadlock passes through a webhook that the user did not name.
    NeedsOthers,
    /// It fails the same requests as a webhook that the user did name.
    NotNamed,
    TooEarly(Grace),
    ChangedMeanwhile,
}

impl Policy {
    pub fn has(&self, flag: FixFlag) -> bool {
        self.flags.contains(&flag)
    }

    /// Naming the object says that it is failing now, so neither the grace nor the kind of fault matters.
    pub fn unblocks_by_name(&self) -> bool {
        self.named && self.has(FixFlag::Unblock)
    }

    pub(super) fn cases(&self, diagnoses: Vec<Diagnosis>) -> Vec<Case> {
        diagnoses.into_iter().filter_map(|diagnosis| self.decide(diagnosis.reported())).collect()
    }

    fn decide(&self, diagnosis: Diagnosis) -> Option<Case> {
        let cause = diagnosis.root_cause()?.clone();
        let retargets =
            |it: &Repair| it.needs == Some(FixFlag::Retarget) && (it.suggested || self.has(FixFlag::Retarget));
        if cause.fails_open && !cause.does_harm() && !cause.repair.as_ref().is_some_and(retargets) {
            return Some(Case { diagnosis, cause, repair: None, decision: Decision::BlocksNothing });
        }
        let is_a_deadlock = cause.repair.as_ref().is_some_and(Repair::breaks_a_deadlock);
        let decision = match (&cause.repair, cause.grace) {
            // It does not pass by itself, however new it is.
            _ if is_a_deadlock => Decision::Repair,
            (None, _) => Decision::NoSafeRepair,
            (Some(Repair { needs: Some(flag), .. }), _) if !self.has(*flag) => Decision::Needs(*flag),
            (Some(Repair { is_unproven: true, .. }), _) if !self.has(FixFlag::IgnoreNearMisses) => Decision::Unproven,
            (_, Some(grace)) => Decision::TooEarly(grace),
            (_, None) => Decision::Repair,
        };
        let unblocks = if is_a_deadlock {
            self.unblocks_by_name() || (self.has(FixFlag::Unblock) && cause.grace.is_none())
        } else {
            let does_more = cause.repair.iter().any(|it| it.needs != Some(FixFlag::Unblock));
            self.unblocks_by_name() && !(decision == Decision::Repair && does_more)
        };
        let (repair, decision) = match cause.unblock_by_name() {
            Some(unblock) if unblocks => (Some(unblock), Decision::Repair),
            _ => (cause.repair.clone(), decision),
        };
        Some(Case { diagnosis, cause, repair, decision })
    }
}

impl Case {
    /// Its repair, if that is to be made.
    pub fn chosen(&self) -> Option<&Repair> {
        self.repair.as_ref().filter(|_| self.decision == Decision::Repair)
    }

    pub fn breaks_a_deadlock(&self) -> bool {
        self.chosen().is_some_and(Repair::breaks_a_deadlock)
    }

    /// A repair that stays when the run ends, unlike one that breaks a deadlock.
    pub fn gets_a_lasting_repair(&self) -> bool {
        self.chosen().is_some() && !self.breaks_a_deadlock()
    }

    /// An installer sets `Fail` again at its next upgrade or sync, and that must not bring a deadlock back.
    pub fn precaution(&self) -> Option<Edit> {
        let sets_ignore = matches!(self.chosen()?.edit, Edit::IgnoreFailures | Edit::IgnoreAndShorten);
        let to_spare = &self.diagnosis.to_spare;
        (sets_ignore && !to_spare.is_empty()).then(|| Edit::SpareOwnPods(to_spare.clone()))
    }

    /// What else `scan` shows as an error of this reference.
    pub fn other_errors(&self) -> impl Iterator<Item = &Finding> {
        self.diagnosis.findings.iter().filter(|it| it.severity() == Severity::Error && **it != self.cause)
    }

    /// The missing reads that keep its reference from being removed.
    pub fn needed_reads(&self) -> &[MissingRead] {
        if self.decision == Decision::Unproven { self.diagnosis.missing_reads() } else { &[] }
    }
}
