//! A referring object as people name it on a command line.

use std::fmt;
use std::str::FromStr;

use super::reference::{Kind, Reference, Referrer, Subject};
use crate::judge::text;

/// `KIND/NAME`, with the kind spelt in any way that kubectl takes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReferrerName {
    pub kind: Kind,
    pub name: String,
}

impl ReferrerName {
    /// As an argument, for undangle and kubectl alike.
    pub fn argument(&self) -> String {
        format!("{}/{}", word(self.kind), self.name)
    }

    /// Only for undangle.
    pub fn short_argument(&self) -> String {
        format!("{}/{}", short(self.kind), self.name)
    }

    /// The kind that a word names: singular, plural or short, with or without its group.
    pub fn kind(word: &str) -> Option<Kind> {
        let word = word.to_ascii_lowercase();
        let (resource, group) = word.split_once('.').unwrap_or((&word, ""));
        let group = group.strip_prefix("v1.").unwrap_or(group);
        Kind::ALL.into_iter().filter(|kind| group.is_empty() || group == kind.group()).find(|&kind| {
            let singular = resource.strip_suffix('s').unwrap_or(resource);
            singular.eq_ignore_ascii_case(kind.name()) || singular == short(kind)
        })
    }
}

/// Any way in which a command takes references.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReferenceName {
    Object(ReferrerName),
    /// As errors and `list` print it: a webhook's own name, or that of a CRD or an APIService.
    Own(String),
    /// Every reference to that Service.
    Service {
        namespace: Option<String>,
        name: String,
    },
}

impl ReferenceName {
    pub fn names(&self, referrer: &Referrer, reference: &Reference) -> bool {
        match self {
            Self::Object(object) => (object.kind, &object.name) == (referrer.kind, &referrer.name),
            Self::Own(name) => reference.webhook.as_ref().unwrap_or(&referrer.name) == name,
            Self::Service { namespace, name } => {
                let service = &reference.backend.service;
                service.name == *name && namespace.as_ref().is_none_or(|wanted| service.namespace == *wanted)
            }
        }
    }

    pub fn object(&self) -> Option<&ReferrerName> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }
}

impl FromStr for ReferenceName {
    type Err = String;

    fn from_str(argument: &str) -> Result<Self, String> {
        match argument.split_once('/') {
            // The API server insists on dots in all three kinds of name.
            None if argument.contains('.') => Ok(Self::Own(argument.into())),
            Some((kind, name)) if ["service", "services", "svc"].contains(&&*kind.to_ascii_lowercase()) => {
                let (namespace, name) = name.split_once('/').map_or((None, name), |(of, own)| (Some(of.into()), own));
                Ok(Self::Service { namespace, name: name.into() })
            }
            _ => argument.parse().map(Self::Object).map_err(|error| error + "; or a webhook's name, or service/NAME"),
        }
    }
}

impl From<ReferrerName> for ReferenceName {
    fn from(object: ReferrerName) -> Self {
        Self::Object(object)
    }
}

impl fmt::Display for ReferenceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(object) => object.fmt(f),
            Self::Own(name) => write!(f, "webhook {}", text::printable(name)),
            Self::Service { namespace, name } => {
                let namespace = namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
                write!(f, "a reference to Service {}", text::printable(&format!("{namespace}{name}")))
            }
        }
    }
}

/// The API server's rule for objects of every kind.
pub fn can_be_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

fn short(kind: Kind) -> &'static str {
    match kind {
        Kind::Validating => "vwc",
        Kind::Mutating => "mwc",
        Kind::Crd => "crd",
        Kind::ApiService => "apiservice",
        Kind::PolicyBinding => "validatingadmissionpolicybinding",
        Kind::MutatingPolicyBinding => "mutatingadmissionpolicybinding",
    }
}

/// The shortest word that kubectl knows too.
fn word(kind: Kind) -> String {
    if kind.has_webhooks() { kind.name().to_ascii_lowercase() } else { short(kind).into() }
}

impl FromStr for ReferrerName {
    type Err = String;

    fn from_str(argument: &str) -> Result<Self, String> {
        const KINDS: &str = "validatingwebhookconfiguration (vwc), mutatingwebhookconfiguration (mwc), crd, apiservice";
        let (word, name) = argument.split_once('/').ok_or(format!("expected KIND/NAME, with a kind of: {KINDS}"))?;
        let kind = Self::kind(word).ok_or(format!("this kind holds no reference; those that do are: {KINDS}"))?;
        if !can_be_name(name) {
            return Err("no object can have this name".into());
        }
        Ok(Self { kind, name: name.into() })
    }
}

impl From<&Subject> for ReferrerName {
    fn from(subject: &Subject) -> Self {
        Self { kind: subject.kind, name: subject.name.clone() }
    }
}

impl From<&Referrer> for ReferrerName {
    fn from(referrer: &Referrer) -> Self {
        Self { kind: referrer.kind, name: referrer.name.clone() }
    }
}

impl fmt::Display for ReferrerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, text::printable(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_spelt_as_for_kubectl() {
        for (word, kind) in [
            ("crds", Kind::Crd),
            ("customresourcedefinition.apiextensions.k8s.io", Kind::Crd),
            ("APIService", Kind::ApiService),
            ("mutatingwebhookconfigurations.v1.admissionregistration.k8s.io", Kind::Mutating),
            ("vwc", Kind::Validating),
        ] {
            assert_eq!(format!("{word}/a.b").parse(), Ok(ReferrerName { kind, name: "a.b".into() }));
        }
        for bad in ["crd", "crd/", "crd/a/b", "crd/..", "service/a", "apiservices.example.com/a"] {
            assert!(bad.parse::<ReferrerName>().is_err(), "{bad}");
        }
    }

    #[test]
    fn an_argument_reads_back_as_the_same_name() {
        for kind in Kind::ALL {
            let name = ReferrerName { kind, name: "a b;$(c)".into() };
            assert_eq!(name.argument().parse(), Ok(name));
        }
    }
}
