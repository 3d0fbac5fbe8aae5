//! The words of a verdict.

use super::{Allowance, Remark, Shown, Verdict};
use crate::judge::{Check, Finding, Intercepts, Kind, Reference, Referrer, ServiceName, text};

/// With a longer `NAMESPACE/NAME`, a notice ends briefly, so that it stays within 200 characters.
const SHORT_NAME_CHARS: usize = 70;

/// The resources that webhooks match most often: the plural, the kind, and whether it has a namespace.
const KINDS: [(&str, &str, bool); 12] = [
    ("pods", "Pod", true),
    ("deployments", "Deployment", true),
    ("statefulsets", "StatefulSet", true),
    ("daemonsets", "DaemonSet", true),
    ("jobs", "Job", true),
    ("services", "Service", true),
    ("ingresses", "Ingress", true),
    ("configmaps", "ConfigMap", true),
    ("secrets", "Secret", true),
    ("persistentvolumeclaims", "PersistentVolumeClaim", true),
    ("namespaces", "Namespace", false),
    ("nodes", "Node", false),
];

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
        // Only a call shows a wrong numeric `targetPort`.
        let probe = if check == Check::BreaksReference { " --probe" } else { "" };
        let advice = match service.len() + probe.len() <= SHORT_NAME_CHARS {
            true => format!("This is normal during {during}; if it lasts, run `undangle scan{probe}`."),
            false => "Later, run `undangle scan`.".into(),
        };
        format!("{check}: Service {service} {state}. {advice}")
    }
}

/// Replaces a finding's effect with the requests that will fail.
pub fn with_failing_requests(finding: Finding, referrer: &Referrer, reference: &Reference) -> Finding {
    const FAIL: &str = "these requests will fail";
    let effect = match (referrer.kind, &reference.intercepts) {
        _ if finding.check == Check::ConversionBroken => return finding,
        (Kind::Crd, _) => format!("{FAIL}: reading or writing its objects in a version other than the stored one"),
        (Kind::ApiService, _) => {
            format!("{FAIL}: reading or writing any object of its API, and deleting any namespace")
        }
        (_, None) => "this webhook will not work once it has rules".into(),
        (_, Some(rule)) if reference.fails_open => format!("this webhook is not applied when {}", rule.describe()),
        (_, Some(rule)) => format!("{FAIL}: {}", rule.describe()),
    };
    Finding { effect, ..finding }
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

/// "a, b or c".
fn one_of(words: Vec<String>) -> String {
    words.join(" or ").replacen(" or ", ", ", words.len().saturating_sub(2))
}

impl Intercepts {
    /// "creating any Pod, in every namespace".
    pub fn describe(&self) -> String {
        let verb = |operation: &String| match operation.as_str() {
            "CREATE" => "creating",
            "UPDATE" => "updating",
            "DELETE" => "deleting",
            "CONNECT" => "connecting to",
            _ => "writing",
        };
        let known = |resource: &str| KINDS.iter().find(|(plural, ..)| *plural == resource);
        let is_wildcard = |resource: &str| matches!(resource, "*" | "*/*");
        let noun = |resource: &String| match known(resource) {
            Some((_, kind, _)) => (*kind).into(),
            None if is_wildcard(resource) && self.every_group => "object".into(),
            None if is_wildcard(resource) => "object of its API groups".into(),
            None => text::name(resource),
        };
        // The scope `*` does not tell whether an unknown resource has a namespace.
        let has_namespace = |resource: &String| is_wildcard(resource) || known(resource).is_some_and(|kind| kind.2);
        let place = match self.namespaced {
            Some(false) => "",
            _ if self.selects_namespaces => ", in the namespaces that it selects",
            Some(true) => ", in every namespace",
            None if self.resources.iter().any(has_namespace) => ", in every namespace",
            None => "",
        };
        format!(
            "{} any {}{}{place}{}",
            one_of(self.operations.iter().map(verb).map(Into::into).collect()),
            one_of(self.resources.iter().map(noun).collect()),
            if self.selects_objects { " that it selects" } else { "" },
            if self.more { ", among others" } else { "" },
        )
    }
}
