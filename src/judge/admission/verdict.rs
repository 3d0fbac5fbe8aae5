//! From a finding to a verdict, wherever the write was seen.

use std::collections::HashMap;

use strum::IntoStaticStr;

use super::allowance::Case;
use super::installer::{UNATTENDED_INSTALLERS, is_kubectl, is_one_of};
use super::{Action, Allowance, Mode, Origin, Rules, ServicePattern, Write, message};
use crate::judge::{Check, Clock, Evidence, Finding, Referrer, ServiceName, with_failing_requests};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub finding: Finding,
    pub action: Action,
    pub allowance: Option<Allowance>,
    pub shown: Shown,
    pub remark: Option<Remark>,
    /// Whether `enforce` rejects this write, whatever the mode and `--enforce-only` are now.
    pub would_reject: bool,
    /// How many more references it stands for.
    pub others: usize,
}

/// What the writer gets to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Shown {
    Nothing,
    /// A short line, for what is normal during an install.
    Notice,
    /// The whole message, as a warning or a rejection.
    Message,
}

/// What a message adds where no allowance applies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    Rejected { applying_again_helps: bool, allow_command: Option<String> },
    EnforceWouldReject,
    OutsideEnforceOnly,
}

impl Verdict {
    /// Neither a notice, nor for a write that `enforce` rejects.
    pub fn is_only_a_warning(&self) -> bool {
        self.action == Action::Warn && self.shown == Shown::Message && !self.would_reject
    }
}

impl Shown {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

impl Rules {
    /// On a finding about `referrer`. `None` if the check is switched off.
    pub fn verdict(
        &self,
        mut finding: Finding,
        referrer: &Referrer,
        write: &Write,
        evidence: &Evidence,
    ) -> Option<Verdict> {
        let check = finding.check;
        finding.apply_grace(Clock { now: write.at, grace: self.grace });
        let strongest = if write.must_be_admitted { Action::Warn } else { Action::Deny };
        let configured = Some(self.action(check).min(strongest)).filter(|&action| action != Action::Off)?;
        let reference = referrer.reference(finding.subject.webhook.as_deref())?;
        let case = Case { finding: &finding, referrer, reference, write, evidence, rules: self };

        let enforced_here = self.enforces_in(&reference.backend.service.namespace);
        let can_reject = configured == Action::Deny && enforced_here;
        let mut allowances = case.allowances(self.mode == Mode::Strict);
        allowances.retain(|&allowance| allowance != Allowance::DryRun || can_reject);
        let allowance = allowances.first().copied();
        let rejects = can_reject && allowance.is_none();
        let denied_in_enforce = self.action_in(Mode::Enforce, check).min(strongest) == Action::Deny;
        let would_reject = denied_in_enforce && case.allowances(false).is_empty();

        let remark = match (allowance, configured) {
            (None, Action::Deny) if enforced_here => Some(case.rejection()),
            (None, Action::Deny) => Some(Remark::OutsideEnforceOnly),
            (None, Action::Warn) if denied_in_enforce && enforced_here => Some(Remark::EnforceWouldReject),
            _ => None,
        };
        let (action, remark, would_reject) = match write.origin {
            Origin::WatchWithoutGate => (Action::Audit, None, would_reject),
            // It did get in, so something that a watch cannot show allowed it.
            Origin::WatchBehindGate if rejects => (Action::Warn, None, false),
            _ if rejects => (Action::Deny, remark, would_reject),
            _ => (configured.min(Action::Warn), remark, would_reject),
        };
        let shown = match action {
            Action::Off | Action::Audit => Shown::Nothing,
            Action::Warn => case.shown(&allowances),
            Action::Deny => Shown::Message,
        };
        let finding = with_failing_requests(finding, referrer, reference);
        Some(Verdict { finding, action, allowance, shown, remark, would_reject, others: 0 })
    }

    /// On the creation of a Service that a `service-missing` finding may have meant. It is never rejected.
    pub fn near_miss(&self, finding: Finding, referrer: &Referrer, created: &ServiceName) -> Option<Verdict> {
        let action = Some(self.action(finding.check).min(Action::Warn)).filter(|&action| action != Action::Off)?;
        let reference = referrer.reference(finding.subject.webhook.as_deref())?;
        Some(Verdict {
            finding: message::with_near_miss(with_failing_requests(finding, referrer, reference), created),
            action,
            allowance: None,
            shown: if action == Action::Warn { Shown::Message } else { Shown::Nothing },
            remark: None,
            would_reject: false,
            others: 0,
        })
    }
}

impl Case<'_> {
    fn rejection(&self) -> Remark {
        let (service, strict) = (&self.reference.backend.service, self.rules.mode == Mode::Strict);
        // At the second try the Service is there, but its pods are not.
        let passes_without_pods = self.rules.action(Check::NoEndpoints) != Action::Deny
            || (self.is_on(Allowance::Starting, strict) && self.rules.grace.is_positive());
        let applying_again_helps = matches!(self.finding.check, Check::ServiceMissing | Check::PortMissing)
            && is_kubectl(self.write.manager)
            && service.is_possible()
            && passes_without_pods;
        let allow_command = self.is_on(Allowance::Exempt, strict).then(|| {
            format!("undangle allow {}{}", ServicePattern::covering(service).argument(), self.rules.command_flags)
        });
        Remark::Rejected { applying_again_helps, allow_command }
    }

    /// For a write that is admitted with these allowances.
    fn shown(&self, allowances: &[Allowance]) -> Shown {
        let first = allowances.first().copied();
        let is_routine = match self.finding.check {
            _ if first == Some(Allowance::DryRun) || !self.reference.backend.service.is_possible() => false,
            Check::NoEndpoints => first.is_some() && self.is_starting(),
            // What was missing before this write too is no longer on its way.
            Check::ServiceMissing => {
                first != Some(Allowance::Unchanged) && allowances.iter().any(|one| one.expects_the_service())
            }
            Check::ServiceInUse => {
                self.write.deletes_from.is_some_and(|own| self.referrer.installation.release.as_ref() == Some(own))
            }
            Check::BreaksReference => self.write.within_release,
            _ => false,
        };
        let needless =
            self.finding.check == Check::NoEndpoints && is_one_of(self.write.manager, &UNATTENDED_INSTALLERS);
        match is_routine {
            false => Shown::Message,
            true if needless || !self.rules.notices => Shown::Nothing,
            true => Shown::Notice,
        }
    }
}

impl Verdict {
    /// For a change that breaks several references: of each group, the one that makes the most requests fail is named.
    pub fn widest_first(verdicts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut verdicts = Vec::from_iter(verdicts);
        verdicts.sort_by_key(|verdict| std::cmp::Reverse(verdict.finding.breadth));
        Self::grouped(verdicts)
    }

    /// Twenty webhooks on one dead Service make one message. Keeps the first of each group, in order.
    pub fn grouped(verdicts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut places = HashMap::new();
        let mut groups: Vec<Self> = Vec::new();
        for verdict in verdicts {
            let key = (verdict.finding.backend.clone(), verdict.action, verdict.allowance, verdict.shown);
            let place = *places.entry(key).or_insert(groups.len());
            match groups.get_mut(place) {
                Some(group) => group.others += 1,
                None => groups.push(verdict),
            }
        }
        groups
    }
}
