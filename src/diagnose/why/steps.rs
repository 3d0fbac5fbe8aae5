//! The commands with which `why` ends.

use std::collections::{BTreeMap, BTreeSet};

use super::{Culprit, Step};
use crate::cluster::IGNORE_ANNOTATION;
use crate::judge::*;

/// The safe steps first, and one `fix` for all the objects that need the same flags.
pub fn for_culprits<'a>(culprits: impl Iterator<Item = &'a Culprit>) -> Vec<Step> {
    let (mut steps, mut fixes) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    let mut step = |purpose, command| steps.push(Step { purpose, command });
    for culprit @ Culprit { diagnosis, cause } in culprits {
        let (object, repair) = (ReferrerName::from(&cause.subject), culprit.repair());
        if repair.as_ref().is_none_or(|it| it.needs == Some(FixFlag::Unblock)) && culprit.locked_out().is_none() {
            step("To get at the cause", cause.next_command.clone());
        }
        let has_pod = matches!(diagnosis.backing, Backing::Exists { trouble: Some(Trouble::Pod { .. }), .. });
        if has_pod && cause.severity() == Severity::Warning {
            step(
                "It may only be starting. To wait until it answers",
                Program::Undangle.with(&["wait", &object.argument()]),
            );
        }
        let Some(Repair { edit, needs, .. }) = repair else { continue };
        if cause.silenced {
            let command = Program::Kubectl.with(&["annotate", &object.argument(), &format!("{IGNORE_ANNOTATION}-")]);
            step("To let fix see it, which its annotation prevents", command);
        }
        let purpose = match (needs, edit) {
            (None, _) if cause.grace.is_some() => "To repair it, if no install is under way (fix asks first)",
            (None, _) => "To repair it (fix shows its plan, and asks first)",
            (_, Edit::Retarget(_)) => "To point it at that Service (fix states the risk, and asks first)",
            (_, Edit::DropConversion) => {
                "Reinstall what served the conversion. If that cannot be, at the risk of losing fields (fix asks first)"
            }
            _ => "To get past it meanwhile (fix states the risk, and asks first)",
        };
        fixes.entry((needs, purpose, diagnosis.fix_flags(cause, needs))).or_default().insert(object);
    }
    for ((_, purpose, flags), objects) in fixes {
        let mut objects = Vec::from_iter(objects);
        objects.sort_by_key(ReferrerName::argument);
        step(purpose, Command::Fix(objects, flags));
    }
    steps
}

/// Each command once, and those of one purpose together.
pub fn grouped(mut steps: Vec<Step>) -> Vec<Step> {
    let (purposes, mut seen): (Vec<_>, _) = (steps.iter().map(|step| step.purpose).collect(), BTreeSet::new());
    steps.sort_by_key(|step| purposes.iter().position(|purpose| *purpose == step.purpose));
    steps.retain(|step| seen.insert(step.command.clone()));
    steps
}

impl Culprit {
    /// The one to suggest. The suggested command names the object, so `--unblock` can do all that it can.
    pub fn repair(&self) -> Option<Repair> {
        let own = self.diagnosis.suggested_repair(&self.cause).filter(|it| it.needs != Some(FixFlag::Unblock));
        own.cloned().or_else(|| self.cause.unblock_by_name())
    }
}
