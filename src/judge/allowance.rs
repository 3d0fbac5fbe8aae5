//! The reasons for which a finding is let through.

use jiff::Timestamp;

use super::checks::Clock;
use super::{Check, Facts, Finding, Holder, Kind, Rules};

/// The field manager with which `undangle restore` writes.
pub const RESTORE_MANAGER: &str = "undangle-restore";

/// Who writes, and how.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub user: &'a str,
    pub manager: &'a str,
    pub dry_run: bool,
    /// This write brings Velero's restore label. The label stays on the object, so an old one counts for nothing.
    pub by_velero: bool,
    /// The holder as it was before an update.
    pub before: Option<&'a Holder>,
    /// Whether the facts are known to be current.
    pub confirmed: bool,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Allowance {
    Unchanged,
    Unconfirmed,
    SelfRegistration,
    Restore,
    FailOpen,
    Starting,
    NewNamespace,
    Installer,
    DryRun,
}

impl Allowance {
    /// In the order of trying, which the policy gate shares. A dry run comes last, because its warning says that
    /// the real write would be rejected.
    const ALL: [Self; 9] = [
        Self::Unchanged,
        Self::Unconfirmed,
        Self::SelfRegistration,
        Self::Restore,
        Self::FailOpen,
        Self::Starting,
        Self::NewNamespace,
        Self::Installer,
        Self::DryRun,
    ];

    pub fn id(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Unconfirmed => "unconfirmed",
            Self::SelfRegistration => "self-registration",
            Self::Restore => "restore",
            Self::FailOpen => "fail-open",
            Self::Starting => "starting",
            Self::NewNamespace => "new-namespace",
            Self::Installer => "installer",
            Self::DryRun => "dry-run",
        }
    }

    pub(super) fn find(finding: &Finding, write: &Write, facts: &Facts, rules: &Rules, strict: bool) -> Option<Self> {
        Self::ALL
            .into_iter()
            .filter(|allowance| allowance.is_for(finding.check) && (!strict || allowance.holds_in_strict()))
            .find(|allowance| allowance.applies(finding, write, facts, rules))
    }

    fn holds_in_strict(self) -> bool {
        matches!(self, Self::Unchanged | Self::Unconfirmed | Self::SelfRegistration | Self::Restore)
    }

    fn is_for(self, check: Check) -> bool {
        let everywhere = matches!(self, Self::Unconfirmed | Self::SelfRegistration | Self::DryRun);
        match check {
            // The fence is what makes the other allowances safe, so it has few itself.
            Check::ConversionBroken => everywhere || self == Self::Restore,
            Check::ServiceInUse => everywhere || self == Self::FailOpen,
            _ => true,
        }
    }

    fn applies(self, finding: &Finding, write: &Write, facts: &Facts, rules: &Rules) -> bool {
        let clock = Clock { now: write.at, grace: rules.grace };
        let namespace = finding.backend.service.namespace.as_str();
        match self {
            Self::Unchanged => write.before.iter().flat_map(|holder| &holder.references).any(|old| {
                old.webhook == finding.subject.webhook
                    && old.backend == finding.backend
                    && (finding.fails_open || !old.fails_open)
            }),
            Self::Unconfirmed => !write.confirmed,
            Self::SelfRegistration => write.user.starts_with(&format!("system:serviceaccount:{namespace}:")),
            Self::Restore => write.manager == RESTORE_MANAGER || write.by_velero,
            Self::FailOpen => finding.fails_open,
            Self::Starting => finding.since.is_some_and(|since| clock.within_grace(since)),
            Self::NewNamespace => {
                Self::can_be_new(namespace)
                    && facts.namespace_created(namespace).is_some_and(|created| clock.within_grace(created))
            }
            Self::Installer => finding.subject.kind == Kind::Crd && rules.is_installer(write.manager),
            Self::DryRun => write.dry_run,
        }
    }

    /// The system's namespaces are as old as the cluster: their age says nothing of an install.
    pub fn can_be_new(namespace: &str) -> bool {
        namespace != "default" && !namespace.starts_with("kube-")
    }
}
