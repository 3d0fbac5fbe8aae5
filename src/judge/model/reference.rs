//! What points at a Service, and the objects that hold such pointers.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::check::Check;
use super::installed_by::{Installation, InstalledBy};
use super::intercepts::{Breadth, Intercepts};
use super::location::Sites;
use super::scope::{Scope, Scopes};
use super::self_repair::SelfRepairState;
use super::unblocked::Unblocked;
use crate::judge::text;

/// The kinds of object that make the API server call a Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Kind {
    #[serde(rename = "ValidatingWebhookConfiguration")]
    Validating,
    #[serde(rename = "MutatingWebhookConfiguration")]
    Mutating,
    #[serde(rename = "CustomResourceDefinition")]
    Crd,
    #[serde(rename = "APIService")]
    ApiService,
    /// It holds no reference, so it is not in [`Self::ALL`]. It can only be the subject of a finding.
    #[serde(rename = "ValidatingAdmissionPolicyBinding")]
    PolicyBinding,
    /// The same.
    #[serde(rename = "MutatingAdmissionPolicyBinding")]
    MutatingPolicyBinding,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Validating, Self::Mutating, Self::Crd, Self::ApiService];

    pub fn find(group: &str, name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.group() == group && kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Validating => "ValidatingWebhookConfiguration",
            Self::Mutating => "MutatingWebhookConfiguration",
            Self::Crd => "CustomResourceDefinition",
            Self::ApiService => "APIService",
            Self::PolicyBinding => "ValidatingAdmissionPolicyBinding",
            Self::MutatingPolicyBinding => "MutatingAdmissionPolicyBinding",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Validating | Self::Mutating | Self::PolicyBinding | Self::MutatingPolicyBinding => {
                "admissionregistration.k8s.io"
            }
            Self::Crd => "apiextensions.k8s.io",
            Self::ApiService => "apiregistration.k8s.io",
        }
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Validating => "validatingwebhookconfigurations",
            Self::Mutating => "mutatingwebhookconfigurations",
            Self::Crd => "customresourcedefinitions",
            Self::ApiService => "apiservices",
            Self::PolicyBinding => "validatingadmissionpolicybindings",
            Self::MutatingPolicyBinding => "mutatingadmissionpolicybindings",
        }
    }

    pub fn is_a_policy_binding(self) -> bool {
        matches!(self, Self::PolicyBinding | Self::MutatingPolicyBinding)
    }

    pub fn has_webhooks(self) -> bool {
        matches!(self, Self::Validating | Self::Mutating)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// In a reference both parts may be any text, so `Display` makes them printable.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ServiceName {
    pub namespace: String,
    pub name: String,
}

impl ServiceName {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The name that the API server expects in the backend's certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// `NAMESPACE/NAME` as it was written: for looking up, not for showing.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Whether a Service could have this name. If not, it is missing without a look, and must not reach a URL.
    pub fn is_possible(&self) -> bool {
        is_dns_label(&self.namespace) && is_dns_label(&self.name)
    }
}

pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

/// The system's namespaces are as old as the cluster: their age says nothing of an install.
pub fn can_be_new(namespace: &str) -> bool {
    namespace != "default" && !namespace.starts_with("kube-")
}

/// Whether a pod, a workload or a node could have this name. If not, it must not reach a URL or a CEL expression.
pub fn is_object_name(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    text.len() <= 253 && text.starts_with(char::is_alphanumeric) && text.bytes().all(is_allowed)
}

impl fmt::Display for ServiceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", text::name(&self.namespace), text::name(&self.name))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Backend {
    pub service: ServiceName,
    pub port: u16,
}

impl Backend {
    pub const DEFAULT_PORT: u16 = 443;

    /// The API server calls this one on its own loopback, whatever the Service's endpoints say.
    pub fn is_api_server(&self) -> bool {
        self.service.namespace == "default" && self.service.name == "kubernetes" && self.port == Self::DEFAULT_PORT
    }
}

/// Which reference a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub kind: Kind,
    pub name: String,
    pub webhook: Option<String>,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, text::printable(&self.name))?;
        match &self.webhook {
            Some(webhook) => write!(f, ", webhook {}", text::printable(webhook)),
            None => Ok(()),
        }
    }
}

/// How the API server checks the backend's certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trust {
    /// The `caBundle`, still in base64.
    Bundle(String),
    /// No `caBundle`: the system's roots.
    Empty,
    /// An APIService's `insecureSkipTLSVerify`.
    Unchecked,
}

/// One pointer at a backend.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The admission webhook's name; a CRD or an APIService has none.
    pub webhook: Option<String>,
    pub backend: Backend,
    pub path: Option<String>,
    /// `failurePolicy: Ignore`.
    pub fails_open: bool,
    pub trust: Trust,
    /// `None` for a webhook without rules, a CRD and an APIService.
    pub intercepts: Option<Intercepts>,
    /// Set if it is a `url`. Admission and the audit never see those.
    pub url: Option<String>,
    /// What `fix --unblock` changed, as far as that has not been undone.
    pub unblocked: Option<Box<Unblocked>>,
    /// It has the `matchCondition` that `fix` adds against a deadlock, and not that of self-repair.
    pub spares_own_pods: bool,
    /// Set if it comes from a file.
    pub sites: Option<Box<Sites>>,
}

impl Reference {
    /// How much fails with it, if it fails closed and is in use.
    pub fn breadth(&self) -> Breadth {
        self.intercepts.as_ref().map_or(Breadth::OWN_KINDS, Intercepts::breadth)
    }

    /// Not so for a `url` whose host does not spell a Service's name.
    pub fn names_a_service(&self) -> bool {
        self.url.is_none() || !self.backend.service.namespace.is_empty()
    }

    /// The name of the APIService that serves a webhook which points back at the API server.
    pub fn aggregated_api(&self) -> Option<String> {
        let path = self.path.as_deref().filter(|_| self.backend.is_api_server())?;
        let ["", "apis", group, version, ..] = path.split('/').collect::<Vec<_>>()[..] else { return None };
        Some(format!("{version}.{group}"))
    }

    /// All of undangle's webhooks fail open. One that does not could block writes, and so is treated like any other.
    pub fn is_undangles_own(&self) -> bool {
        self.fails_open && self.webhook.as_ref().is_some_and(|name| name.ends_with(".undangle.dev"))
    }
}

/// The checks that the annotation `undangle.dev/ignore` silences.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ignore(Vec<Check>);

impl Ignore {
    /// Any separator will do; an unknown word silences nothing.
    pub fn parse(annotation: &str) -> Self {
        let annotation = annotation.to_ascii_lowercase();
        let words: Vec<_> = annotation.split(|c| !matches!(c, 'a'..='z' | '-')).collect();
        let named = |check: &Check| words.contains(&"true") || words.contains(&check.id());
        Self(Check::ALL.iter().copied().filter(named).collect())
    }

    pub fn covers(&self, check: Check) -> bool {
        self.0.contains(&check)
    }
}

/// What a CRD defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomResource {
    pub group: String,
    pub plural: String,
    /// With one version, the conversion webhook is never called.
    pub converts: bool,
    /// Whether it is called for objects that are created from now on. A retired version does not count for those.
    pub converts_new: bool,
    pub stored_version: Option<String>,
    pub served_versions: Vec<String>,
}

/// An object that holds references.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Referrer {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub references: Vec<Reference>,
    pub ignore: Ignore,
    /// Its last write other than to its status. A file has none.
    pub written: Option<Timestamp>,
    pub deleting: bool,
    pub defines: Option<CustomResource>,
    pub installation: Installation,
    pub scopes: Scopes,
    pub self_repair: SelfRepairState,
    pub live: Live,
}

/// What only the live loader reads of a referring object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Live {
    pub installed_by: Option<InstalledBy>,
    pub not_served: Option<NotServed>,
    pub created: Option<Timestamp>,
    /// Its `spec` or its webhooks have changed since then.
    pub was_changed: bool,
    /// It has the annotation of `fix --unblock`, whatever that says.
    pub has_a_mark: bool,
}

/// A CRD that is not Established, or an APIService that is not Available.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotServed {
    /// The printable message of its condition, once it has one.
    pub message: Option<String>,
    pub since: Option<Timestamp>,
}

impl Referrer {
    /// `None` unless the reference is a webhook's, and its rules were read.
    pub fn scope(&self, reference: &Reference) -> Option<&Scope> {
        self.scopes.get(reference.webhook.as_ref()?)
    }

    /// That of the webhook of this name, or with `None` the only one of a CRD or an APIService.
    pub fn reference(&self, webhook: Option<&str>) -> Option<&Reference> {
        self.references.iter().find(|reference| reference.webhook.as_deref() == webhook)
    }

    pub fn subject(&self, reference: &Reference) -> Subject {
        Subject { kind: self.kind, name: self.name.clone(), webhook: reference.webhook.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ignore_annotation_takes_true_or_a_list() {
        assert!(Ignore::parse("True").covers(Check::NoEndpoints));
        let two = Ignore::parse("port-missing, no-endpoints");
        assert!(two.covers(Check::PortMissing) && two.covers(Check::NoEndpoints));
        assert!(!two.covers(Check::ServiceMissing));
        assert_eq!(Ignore::parse("false"), Ignore::default());
        assert!(!Ignore::parse("target-port-missing").covers(Check::PortMissing));
    }

    #[test]
    fn a_name_that_would_change_a_url_is_no_service() {
        assert!(ServiceName::new("shop", "hook-1").is_possible());
        for name in ["", "..", "a/b", "a?b", "Hook", &"x".repeat(64)] {
            assert!(!ServiceName::new("shop", name).is_possible(), "{name}");
        }
    }
}
