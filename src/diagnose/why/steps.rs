//! The commands with which `why` ends.

use std::collections::{BTreeMap, BTreeSet};

use super::{Culprit, Step};
use crate::cluster::IGNORE_ANNOTATION;
use crate::judge::*;

/// The safe steps first, and one `fix` for all the objects that need the same flags.
pub fn for_culprits<'a>(culprits: impl Iterator<Item = &'a Culprit>) -> Vec<Step> {
    let (mut steps, mut fixes) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    let mut step = |purpose, command| steps.push(Step { purpose, command });
    for culprit @ Culprit { diagnosis, cause, .. } in culprits {
        let (object, repair) = (ReferrerName::from(&cause.subject), culprit.repair());
        if diagnosis.deadlock.is_some() && !cause.silenced {
            let purpose =
                "To break the deadlock, letting only its own pods through (fix shows its plan, and asks first)";
            step(purpose, cause.next_command.clone());
            continue;
        }
        if cause.subject.kind.is_a_policy_binding() {
            step("If the policy is no longer wanted, to remove its binding", cause.next_command.clone());
        } else if repair.as_ref().is_none_or(|it| it.needs == Some(FixFlag::Unblock))
            && !matches!(&cause.next_command, Command::Fix(_, flags) if flags.contains(&FixFlag::Unblock))
        {
            step("To find or repair the cause", cause.next_command.clone());
        }
        let has_pod = matches!(diagnosis.workload_status, WorkloadStatus::Exists { trouble: Some(Trouble::Pod { ref trouble, .. }), .. } if !matches!(trouble, PodTrouble::CrashLoop { .. }));
        if has_pod && cause.is_starting() {
            step(
                "It may only be starting. To wait until it answers",
                Program::Undangle.with(&["wait", &object.argument()]),
            );
        }
        let Some(Repair { edit, needs, .. }) = repair else { continue };
        if cause.silenced {
            let command = Program::Kubectl.with(&["annotate", &object.argument(), &format!("{IGNORE_ANNOTATION}-")]);
            step("To remove the annotation that makes fix skip it", command);
        }
        let purpose = match (needs, edit) {
            (None, _) if cause.grace.is_some() => "To repair it, if no install is under way (fix asks first)",
            (None, _) => "To repair it (fix shows its plan, and asks first)",
            (_, Edit::Retarget(_)) => "To point it at that Service (fix states the risk, and asks first)",
            (_, Edit::DropConversion) => {
                "Reinstall what served the conversion. If you cannot, this stops the conversion, and may lose fields (fix asks first)"
            }
            _ => "To let requests through until it is repaired (fix states the risk, and asks first)",
        };
        let objects = fixes.entry((needs, purpose, diagnosis.fix_flags(cause, needs))).or_default();
        objects.insert(object);
        // The other configurations of its Service would go on failing requests.
        objects.extend(culprit.siblings.iter().filter(|_| needs.is_none()).cloned());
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
        let own = self.diagnosis.suggested_repair(&self.cause).filter(|it| {
            it.needs == Some(FixFlag::Retarget) || (it.needs != Some(FixFlag::Unblock) && self.cause.does_harm())
        });
        own.cloned().or_else(|| self.cause.unblock_by_name().filter(|_| !self.cause.is_of_control_plane))
    }
}
