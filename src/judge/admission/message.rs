//! The words of a verdict.

use super::{Allowance, Remark, Shown, Verdict};
use crate::judge::{Check, Finding, ServiceName};

/// With a longer `NAMESPACE/NAME`, a notice ends briefly, so that it stays within 200 characters.
const SHORT_NAME_CHARS: usize = 70;

impl Verdict {
    /// The whole finding: for a warning, a rejection, the log and the audit annotation.
    pub fn message(&self) -> String {
        let mut message = self.finding.to_string();
        if self.others > 0 {
            message += &format!(" The same holds for {} more.", self.others);
        }
        if let Some(allowance) = self.allowance {
            message += &format!(" Allowance: {}.", allowance.id());
            message += match allowance {
                Allowance::DryRun => " As things stand, the write would be rejected.",
                Allowance::Unconfirmed => " This may be out of date.",
                _ => "",
            };
        }
        match &self.remark {
            None => {}
            Some(Remark::Rejected { applying_again_helps, allow_command }) => {
                if *applying_again_helps {
                    message += " If the Service comes later in this file, applying again will pass.";
                }
                if self.finding.check == Check::BreaksReference {
                    message += " If this is one step of an upgrade or uninstall, repeat it after the other steps.";
                }
                message.extend(allow_command.iter().map(|run| format!(" To let it through for an hour, run `{run}`.")));
            }
            Some(Remark::EnforceWouldReject) => message += " Switching to enforce would reject this write.",
            Some(Remark::OutsideEnforceOnly) => {
                message += " It is admitted only because the Service's namespace is not in enforceOnly.";
            }
        }
        message
    }

    /// What the writer reads, if anything.
    pub fn shown_text(&self) -> Option<String> {
        match self.shown {
            Shown::Nothing => None,
            Shown::Notice => Some(self.notice()),
            Shown::Message => Some(self.message()),
        }
    }

    /// It names no object and no allowance, so that kubectl prints it once for all that share the Service.
    fn notice(&self) -> String {
        let (check, service) = (self.finding.check, self.finding.backend.service.to_string());
        let (state, during) = match check {
            Check::NoEndpoints => ("has no ready endpoint", "an install"),
            Check::ServiceInUse => ("is still referenced", "an uninstall"),
            Check::BreaksReference => ("loses its backend", "an upgrade or uninstall"),
            _ => ("does not exist yet", "an install"),
        };
        let advice = match service.len() <= SHORT_NAME_CHARS {
            true => format!("This is normal during {during}; if it lasts, run `undangle scan`."),
            false => "Later, run `undangle scan`.".into(),
        };
        format!("{check}: Service {service} {state}. {advice}")
    }
}

/// For the writer of the Service `created`, who may know nothing of the reference.
pub(super) fn with_near_miss(finding: Finding, created: &ServiceName) -> Finding {
    let cause = format!("{} (did it mean {created}, which is being created?)", finding.cause);
    Finding {
        cause,
        advice: "If it did, correct the reference, or this Service's name or namespace.".into(),
        ..finding
    }
}
