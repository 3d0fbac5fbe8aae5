//! What `fix` can do about a reference, and at what risk. `docs/repair.md` has the table.

use std::collections::BTreeSet;
use std::fmt;

use super::command::FixFlag;
use crate::judge::model::{Kind, OWN_PODS_CONDITION, OwnWorkload, Referrer, ServiceName};
use crate::judge::search::Gone;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    pub edit: Edit,
    /// The flag that the user must pass for this repair.
    pub needs: Option<FixFlag>,
    /// Whole sentences.
    pub risk: &'static str,
    /// False if there is no evidence for the repair: `fix` then makes it on request, but never suggests it.
    pub suggested: bool,
    /// It takes the backend for gone without a complete search, so it also needs `--ignore-near-misses`.
    pub is_unproven: bool,
}

/// What is done to one reference.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    RemoveWebhook,
    IgnoreFailures,
    ShortenTimeout,
    IgnoreAndShorten,
    DeleteApiService,
    DropConversion,
    Retarget(ServiceName),
    SpareOwnPods(BTreeSet<OwnWorkload>),
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RemoveWebhook => f.write_str("remove the webhook"),
            Self::IgnoreFailures => f.write_str("set the webhook's failurePolicy to Ignore"),
            Self::ShortenTimeout => f.write_str("set the webhook's timeoutSeconds to 1"),
            Self::IgnoreAndShorten => {
                f.write_str("set the webhook's failurePolicy to Ignore, and its timeoutSeconds to 1")
            }
            Self::DeleteApiService => f.write_str("delete the APIService"),
            Self::DropConversion => f.write_str("set the conversion strategy to None"),
            Self::SpareOwnPods(workloads) => {
                let names = BTreeSet::from_iter(workloads.iter().map(ToString::to_string));
                let names = Vec::from_iter(names).join(" and ");
                write!(
                    f,
                    "add the matchCondition {OWN_PODS_CONDITION} so that {names} can start, and remove it once the webhook answers"
                )
            }
            Self::Retarget(service) => write!(f, "point it at Service {service}"),
        }
    }
}

const API_LOST: &str =
    "Its API is no longer served. A namespace that is deleted meanwhile leaves that API's objects behind.";
const PRUNES: &str = "Objects are served without conversion. The next write of an object permanently drops the fields \
                      that differ between its versions, and `undangle restore` cannot bring them back.";

impl Repair {
    /// For a backend that seems gone.
    pub fn remove(referrer: &Referrer, proof: Option<Gone>) -> Self {
        let is_unproven = proof.is_none();
        let (edit, risk) = match referrer.kind {
            Kind::Validating => (Edit::RemoveWebhook, "Requests that this webhook would have denied are admitted."),
            Kind::Mutating => {
                (Edit::RemoveWebhook, "Objects are stored without the changes that this webhook used to make.")
            }
            Kind::ApiService => (Edit::DeleteApiService, API_LOST),
            Kind::PolicyBinding | Kind::MutatingPolicyBinding => unreachable!("a binding holds no reference"),
            Kind::Crd if referrer.defines.as_ref().is_some_and(|defined| !defined.converts) => {
                (Edit::DropConversion, "None for the stored objects: with one version, nothing is converted.")
            }
            Kind::Crd if referrer.deleting => {
                (Edit::DropConversion, "The CRD is being deleted, and its objects go with it.")
            }
            Kind::Crd => {
                return Self {
                    edit: Edit::DropConversion,
                    needs: Some(FixFlag::DropConversion),
                    risk: PRUNES,
                    suggested: true,
                    is_unproven,
                };
            }
        };
        Self { edit, needs: None, risk, suggested: true, is_unproven }
    }

    pub fn spare_own_pods(workloads: BTreeSet<OwnWorkload>) -> Self {
        let risk = "Meanwhile it is not applied to those pods, to Nodes, to the system's Leases and to the DaemonSet \
                    pods of kube-system. All other requests still fail.";
        Self { edit: Edit::SpareOwnPods(workloads), needs: None, risk, suggested: true, is_unproven: false }
    }

    pub fn breaks_a_deadlock(&self) -> bool {
        matches!(self.edit, Edit::SpareOwnPods(_))
    }

    /// For a backend that may come back. A CRD has no such repair.
    pub fn unblock(kind: Kind) -> Option<Self> {
        let (edit, risk) = match kind {
            Kind::Validating => {
                (Edit::IgnoreFailures, "While this webhook is down, requests that it would deny are admitted.")
            }
            Kind::Mutating => (
                Edit::IgnoreFailures,
                "While this webhook is down, objects are stored without the changes that it makes.",
            ),
            Kind::ApiService => (Edit::DeleteApiService, API_LOST),
            Kind::Crd | Kind::PolicyBinding | Kind::MutatingPolicyBinding => return None,
        };
        Some(Self { edit, needs: Some(FixFlag::Unblock), risk, suggested: true, is_unproven: false })
    }
}
