//! Who installed a referring object, and whether they would put it back.

use std::fmt;

use serde::Deserialize;

use crate::cluster::{Owner, nullable, time_if_any};
use crate::judge::Labels;
use crate::judge::text::{self, shell};

/// The marks that installers leave in `metadata`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Marks {
    #[serde(deserialize_with = "nullable")]
    labels: Labels,
    #[serde(deserialize_with = "nullable")]
    annotations: Annotations,
    #[serde(deserialize_with = "nullable")]
    owner_references: Vec<Owner>,
    #[serde(deserialize_with = "nullable")]
    managed_fields: Vec<Writer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Annotations {
    #[serde(rename = "meta.helm.sh/release-name")]
    release: Option<String>,
    #[serde(rename = "meta.helm.sh/release-namespace")]
    release_namespace: Option<String>,
    #[serde(rename = "argocd.argoproj.io/tracking-id")]
    argo_tracking: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Writer {
    manager: String,
    subresource: String,
    #[serde(deserialize_with = "time_if_any")]
    time: Option<jiff::Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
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

/// How a repair would be undone. Both texts are printable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PutBack {
    /// A whole sentence.
    pub warning: String,
    /// The command that keeps it from happening, where there is one.
    pub suspend: Option<String>,
}

impl Marks {
    /// The outermost installer: Flux drives Helm, and Argo CD applies what a chart renders.
    pub(super) fn origin(&self) -> Option<Origin> {
        let label = |key: &str| self.labels.get(key).cloned();
        let flux = |kind, prefix| {
            let part = |part| label(&format!("{prefix}.toolkit.fluxcd.io/{part}"));
            Some(Origin::Flux { kind, namespace: part("namespace")?, name: part("name")? })
        };
        let olm = || Some(Origin::Olm { namespace: label("olm.owner.namespace")?, operator: label("olm.owner")? });
        let addon = || (label("addonmanager.kubernetes.io/mode")? == "Reconcile").then_some(Origin::Addon);
        let helm = || {
            let Annotations { release, release_namespace, .. } = &self.annotations;
            Some(Origin::Helm { namespace: release_namespace.clone()?, release: release.clone()? })
        };
        let owner =
            || self.owner_references.first().map(|o| Origin::Owner { kind: o.kind.clone(), name: o.name.clone() });
        let writer = || {
            let writers = self.managed_fields.iter().filter(|w| w.subresource.is_empty() && !w.manager.is_empty());
            writers.min_by_key(|writer| writer.time).map(|writer| Origin::Writer(writer.manager.clone()))
        };
        flux("HelmRelease", "helm")
            .or_else(|| flux("Kustomization", "kustomize"))
            .or_else(|| self.argo_application().map(|application| Origin::ArgoCd { application }))
            .or_else(olm)
            .or_else(addon)
            .or_else(helm)
            .or_else(owner)
            .or_else(writer)
    }

    fn argo_application(&self) -> Option<String> {
        let tracked = self.annotations.argo_tracking.as_deref().and_then(|id| id.split(':').next());
        // Nearly every chart sets this label, so alone it does not mean Argo CD.
        let by_argo = self.managed_fields.iter().any(|writer| writer.manager.starts_with("argocd"));
        let instance = self.labels.get("app.kubernetes.io/instance").filter(|_| by_argo);
        let name = tracked.or(self.labels.get("argocd.argoproj.io/instance").or(instance).map(String::as_str))?;
        // An application outside Argo CD's own namespace is tracked as NAMESPACE_NAME.
        Some(name.replacen('_', "/", 1))
    }
}

impl Origin {
    /// `None` if only a person would put the object back.
    pub fn puts_back(&self) -> Option<PutBack> {
        let (warning, suspend) = match self {
            Self::Helm { .. } => (format!("The next upgrade or rollback of {self} puts it back."), None),
            Self::ArgoCd { application } => (
                format!("{self} puts it back at its next sync, at once if it heals itself."),
                Some(format!("argocd app set {} --sync-policy none", shell(application))),
            ),
            Self::Flux { kind, namespace, name } => (
                format!("{self} puts it back when it next corrects drift."),
                Some(format!("flux suspend {} {} -n {}", kind.to_ascii_lowercase(), shell(name), shell(namespace))),
            ),
            Self::Olm { .. } => (format!("OLM puts it back for as long as {self} is installed."), None),
            Self::Addon => ("The cluster's add-on manager puts it back until the add-on is switched off.".into(), None),
            Self::Owner { .. } => (format!("If a controller runs for its {self}, it may put it back."), None),
            Self::Writer(manager) if is_run_by_hand(manager) => return None,
            Self::Writer(manager) => (format!("If {} still runs, it may put it back.", text::name(manager)), None),
        };
        Some(PutBack { warning, suspend })
    }
}

/// Helm leaves no mark but its field manager on what it installs from `crds/`, and never upgrades that.
fn is_run_by_hand(manager: &str) -> bool {
    ["kubectl", "undangle-restore", "before-first-apply"].iter().any(|tool| manager.starts_with(tool))
        || matches!(manager, "helm" | "oc")
}

impl fmt::Display for Origin {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn origin(metadata: Value) -> Origin {
        serde_json::from_value::<Marks>(metadata).unwrap().origin().unwrap()
    }

    #[test]
    fn the_outermost_installer_is_named() {
        let helm = json!({"meta.helm.sh/release-name": "r", "meta.helm.sh/release-namespace": "n"});
        let instance = json!({"app.kubernetes.io/instance": "shop"});
        let flux = json!({"helm.toolkit.fluxcd.io/name": "h", "helm.toolkit.fluxcd.io/namespace": "f"});
        for (metadata, expected) in [
            (json!({"annotations": helm, "labels": instance}), "Helm release n/r"),
            (json!({"annotations": helm, "labels": flux}), "Flux HelmRelease f/h"),
            (
                json!({"labels": instance, "managedFields": [{"manager": "argocd-controller"}]}),
                "Argo CD application shop",
            ),
            (json!({"annotations": {"argocd.argoproj.io/tracking-id": "team_a:/K:n/x"}}), "Argo CD application team/a"),
            (json!({"labels": {"olm.owner": "op.v1", "olm.owner.namespace": "n"}}), "ClusterServiceVersion n/op.v1"),
            (json!({"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}), "the add-on manager"),
            (json!({"ownerReferences": [{"kind": "KubeVirt", "name": "k"}]}), "owner KubeVirt k"),
            (json!({"labels": instance, "managedFields": [{"manager": "kyverno"}]}), "field manager kyverno"),
        ] {
            let origin = origin(metadata);
            assert_eq!(origin.to_string(), expected);
            assert!(origin.puts_back().is_some(), "{origin}");
        }
    }

    #[test]
    fn kubectl_puts_nothing_back() {
        let writers = json!([
            {"manager": "cainjector", "time": "2026-01-02T00:00:00Z"},
            {"manager": "kubectl-client-side-apply", "time": "2026-01-01T00:00:00Z"},
        ]);
        assert_eq!(origin(json!({"managedFields": writers})).puts_back(), None);
    }

    #[test]
    fn a_time_out_of_range_does_not_hide_the_writer() {
        let writers = json!([{"manager": "kyverno", "time": "9999-12-31T23:59:59Z"}]);
        assert_eq!(origin(json!({"managedFields": writers})), Origin::Writer("kyverno".into()));
    }

    #[test]
    fn a_mark_stays_text_in_the_command() {
        let origin = origin(json!({"annotations": {"argocd.argoproj.io/tracking-id": "a; b"}}));
        assert_eq!(origin.puts_back().unwrap().suspend.unwrap(), "argocd app set 'a; b' --sync-policy none");
    }
}
