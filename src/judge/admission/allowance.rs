//! The reasons for which a finding is let through.

use strum::{IntoStaticStr, VariantArray};

use super::installer::{ORDERED_INSTALLERS, is_one_of};
use super::{Rules, Write};
use crate::judge::checks::resolve;
use crate::judge::{Check, Clock, Endpoints, Evidence, Finding, Grace, Kind, Reference, Referrer, can_be_new};

/// The field manager with which `undangle restore` writes.
pub const RESTORE_MANAGER: &str = "undangle-restore";

/// In the order of trying. A dry run comes last, because its warning says that the real write would be rejected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Allowance {
    Unchanged,
    Unconfirmed,
    SelfRegistration,
    Restore,
    FailOpen,
    Starting,
    NewNamespace,
    Installer,
    InstallerOrder,
    EmptyCrd,
    NoRules,
    PodsNotReady,
    Exempt,
    DryRun,
}

/// One finding in one write, with all that an allowance may look at.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub finding: &'a Finding,
    pub referrer: &'a Referrer,
    pub reference: &'a Reference,
    pub write: &'a Write<'a>,
    pub evidence: &'a Evidence,
    pub rules: &'a Rules,
}

impl Allowance {
    pub const ALL: &[Self] = <Self as VariantArray>::VARIANTS;

    pub fn id(self) -> &'static str {
        self.into()
    }

    /// Without these two, undangle could block a repair, or reject from facts that are out of date.
    pub fn can_be_turned_off(self) -> bool {
        !matches!(self, Self::Unchanged | Self::Unconfirmed)
    }

    /// Whether it means that the Service is likely to come in a moment.
    pub fn expects_the_service(self) -> bool {
        use Allowance::*;
        matches!(self, SelfRegistration | NewNamespace | Installer | InstallerOrder | EmptyCrd | NoRules)
    }

    pub fn holds_in_strict(self) -> bool {
        matches!(self, Self::Unchanged | Self::Unconfirmed | Self::SelfRegistration | Self::Restore | Self::Exempt)
    }

    fn is_for(self, check: Check) -> bool {
        let everywhere = matches!(self, Self::Unconfirmed | Self::SelfRegistration | Self::Exempt | Self::DryRun);
        match check {
            // The fence is what makes the other allowances safe, so it has few itself.
            Check::ConversionBroken => everywhere || self == Self::Restore,
            Check::ServiceInUse | Check::BreaksReference => everywhere || self == Self::FailOpen,
            _ => true,
        }
    }
}

impl Case<'_> {
    /// All that apply, in the order of trying.
    pub fn allowances(&self, strict: bool) -> Vec<Allowance> {
        let candidates = Allowance::ALL.iter().copied().filter(|allowance| allowance.is_for(self.finding.check));
        candidates.filter(|&allowance| self.is_on(allowance, strict) && self.applies(allowance, strict)).collect()
    }

    pub fn is_on(&self, allowance: Allowance, strict: bool) -> bool {
        !self.rules.without.contains(&allowance) && (!strict || allowance.holds_in_strict())
    }

    /// Whether the Service was created, or its endpoints changed, less than the grace ago.
    pub fn is_starting(&self) -> bool {
        self.finding.grace == Some(Grace::Starting)
    }

    fn clock(&self) -> Clock {
        Clock { now: self.write.at, grace: self.rules.grace }
    }

    fn applies(&self, allowance: Allowance, strict: bool) -> bool {
        let Self { finding, referrer, reference, write, evidence, rules } = *self;
        let service = &reference.backend.service;
        let namespace = service.namespace.as_str();
        match allowance {
            Allowance::Unchanged => self.old_reference().is_some_and(|(_, old)| {
                // `no-rules` let the webhook in unjudged, so it is judged when it begins to match requests.
                let gets_first_rules = old.intercepts.is_none() && reference.intercepts.is_some();
                // An installer that sets `Fail` again after `fix --unblock` only puts back what was there.
                old.backend == reference.backend
                    && (reference.fails_open || !old.fails_open || old.unblocked.is_some())
                    && !(gets_first_rules && self.is_on(Allowance::NoRules, strict))
            }),
            Allowance::Unconfirmed => !write.confirmed,
            Allowance::SelfRegistration => write.user.starts_with(&format!("system:serviceaccount:{namespace}:")),
            Allowance::Restore => write.manager == RESTORE_MANAGER || write.by_velero,
            Allowance::FailOpen => reference.fails_open,
            Allowance::Starting => self.is_starting(),
            Allowance::NewNamespace => {
                // An install creates a Service with all its ports.
                finding.check != Check::PortMissing
                    && can_be_new(namespace)
                    && evidence.namespace_created(namespace).is_some_and(|created| self.clock().within_grace(created))
            }
            Allowance::Installer => referrer.kind == Kind::Crd && is_one_of(write.manager, &rules.installers),
            Allowance::InstallerOrder => {
                referrer.installation.is_early_hook || is_one_of(write.manager, &ORDERED_INSTALLERS)
            }
            Allowance::EmptyCrd => {
                // `default` is what a template renders when nobody has set a namespace.
                let was_chosen = namespace != "default" && evidence.namespace_created(namespace).is_some();
                referrer.kind == Kind::Crd && write.creates && finding.check != Check::PortMissing && was_chosen
            }
            Allowance::NoRules => referrer.kind.has_webhooks() && reference.intercepts.is_none(),
            Allowance::PodsNotReady => {
                let port = evidence.service(service).present().and_then(|found| found.port(reference.backend.port));
                let worked = |(before, old)| resolve(before, old, evidence).is_none();
                port.is_some_and(|port| matches!(port.endpoints, Endpoints::NoneReady { has_unready: true, .. }))
                    && !self.old_reference().is_some_and(worked)
            }
            Allowance::Exempt => rules.exempts(service, write.exemptions, write.at),
            Allowance::DryRun => write.dry_run,
        }
    }

    /// What the same webhook, CRD or APIService pointed at before an update.
    fn old_reference(&self) -> Option<(&Referrer, &Reference)> {
        let before = self.write.before?;
        Some((before, before.reference(self.reference.webhook.as_deref())?))
    }
}
