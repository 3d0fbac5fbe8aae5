//! Who installed a referring object.

use std::fmt;

use crate::judge::text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum InstalledBy {
    Helm {
        namespace: String,
        release: String,
    },
    ArgoCd {
        application: String,
    },
    /// `kind` is `HelmRelease` or `Kustomization`.
    Flux {
        kind: &'static str,
        namespace: String,
        name: String,
    },
    Olm {
        namespace: String,
        operator: String,
    },
    /// The add-on manager of a hosted cluster, in its `Reconcile` mode.
    Addon,
    Owner {
        kind: String,
        name: String,
    },
    /// Only the field manager of its oldest write is known: an operator that registers itself, or kubectl.
    Writer(String),
}

impl InstalledBy {
    /// The name that an installation's workloads most often carry in a label, or in their own names.
    pub fn release(&self) -> Option<&str> {
        match self {
            Self::Helm { release: name, .. } | Self::ArgoCd { application: name } | Self::Flux { name, .. } => {
                Some(name)
            }
            _ => None,
        }
    }

    /// Whether it names one installation, and not only a tool.
    pub fn is_specific(&self) -> bool {
        !matches!(self, Self::Writer(_) | Self::Addon)
    }
}

impl fmt::Display for InstalledBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::name(&match self {
            Self::Helm { namespace, release } => format!("Helm release {namespace}/{release}"),
            Self::ArgoCd { application } => format!("Argo CD application {application}"),
            Self::Flux { kind, namespace, name } => format!("Flux {kind} {namespace}/{name}"),
            Self::Olm { namespace, operator } => format!("ClusterServiceVersion {namespace}/{operator}"),
            Self::Addon => "the add-on manager".into(),
            Self::Owner { kind, name } => format!("owner {kind} {name}"),
            Self::Writer(manager) => format!("field manager {manager}"),
        }))
    }
}

/// What an object's annotations say of how it is installed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Installation {
    /// A Helm `pre-*` or Argo CD `PreSync` hook, which is applied before the Services of its release.
    pub is_early_hook: bool,
    /// The Helm release or Argo CD application whose removal deletes it: none for a hook, or an object that is kept.
    pub release: Option<InstalledBy>,
    /// An annotation asks for a `caBundle`, or something other than an installer has written the object.
    pub has_an_injector: bool,
}
