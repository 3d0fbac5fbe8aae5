//! What Helm, Argo CD and other tools note on the objects that they install.

use crate::cluster::Meta;
use crate::judge::{Installation, InstalledBy, only_applies_manifests};

impl Meta {
    pub fn installation(&self) -> Installation {
        let notes = &self.annotations;
        let is_early_hook = items(&notes.helm_hook).any(|hook| hook.to_ascii_lowercase().starts_with("pre-"))
            || items(&notes.argo_hook).any(|hook| hook == "PreSync");
        let outlives_its_release = notes.helm_hook.is_some()
            || notes.argo_hook.is_some()
            || items(&notes.helm_resource_policy).any(|policy| policy.eq_ignore_ascii_case("keep"))
            || items(&notes.argo_sync_options).any(|option| matches!(option, "Delete=false" | "Prune=false"));
        let release = self.helm_release().or_else(|| self.argo_application());
        let asks_for_a_bundle =
            [&notes.ca_from, &notes.ca_from_secret, &notes.ca_of_api_server, &notes.ca_of_openshift];
        let has_an_injector = asks_for_a_bundle.iter().any(|note| note.is_some())
            || self.managed_fields.iter().any(|it| it.subresource.is_empty() && !only_applies_manifests(&it.manager));
        Installation { is_early_hook, release: release.filter(|_| !outlives_its_release), has_an_injector }
    }

    /// The outermost installer: Flux drives Helm, and Argo CD applies what a chart renders.
    /// Failing all marks, the oldest field manager that `counts`.
    pub fn installed_by(&self, counts: impl Fn(&str) -> bool) -> Option<InstalledBy> {
        let labels = &self.labels;
        let flux = |kind, namespace: &Option<String>, name: &Option<String>| {
            Some(InstalledBy::Flux { kind, namespace: namespace.clone()?, name: name.clone()? })
        };
        let olm =
            || Some(InstalledBy::Olm { namespace: labels.olm_namespace.clone()?, operator: labels.olm_owner.clone()? });
        let addon = || (labels.addon_mode.as_ref()? == "Reconcile").then_some(InstalledBy::Addon);
        let owner =
            || self.owner_references.first().map(|o| InstalledBy::Owner { kind: o.kind.clone(), name: o.name.clone() });
        let writer = || {
            let writers = self
                .managed_fields
                .iter()
                .filter(|w| w.subresource.is_empty() && !w.manager.is_empty() && counts(&w.manager));
            writers.min_by_key(|writer| writer.time).map(|writer| InstalledBy::Writer(writer.manager.clone()))
        };
        flux("HelmRelease", &labels.flux_release_namespace, &labels.flux_release)
            .or_else(|| flux("Kustomization", &labels.flux_kustomization_namespace, &labels.flux_kustomization))
            .or_else(|| self.argo_application())
            .or_else(olm)
            .or_else(addon)
            .or_else(|| self.helm_release())
            .or_else(owner)
            .or_else(writer)
    }

    fn helm_release(&self) -> Option<InstalledBy> {
        let notes = &self.annotations;
        Some(InstalledBy::Helm {
            namespace: notes.helm_release_namespace.clone()?,
            release: notes.helm_release_name.clone()?,
        })
    }

    fn argo_application(&self) -> Option<InstalledBy> {
        let tracked = self.annotations.argo_tracking_id.as_deref().and_then(|id| id.split(':').next());
        // Charts set this label too, so it names an application only on what Argo CD has written.
        let by_argo = self.managed_fields.iter().any(|writer| writer.manager.starts_with("argocd"));
        let name =
            tracked.or(self.labels.argo_instance.as_deref()).or(self.labels.instance.as_deref().filter(|_| by_argo))?;
        // An application outside Argo CD's own namespace is tracked as NAMESPACE_NAME.
        Some(InstalledBy::ArgoCd { application: name.replacen('_', "/", 1) })
    }
}

fn items(list: &Option<String>) -> impl Iterator<Item = &str> {
    list.iter().flat_map(|list| list.split(',')).map(str::trim)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn of(metadata: Value) -> Installation {
        serde_json::from_value::<Meta>(metadata).unwrap().installation()
    }

    #[test]
    fn a_hook_or_a_kept_object_does_not_go_with_its_release() {
        for (key, value, is_early_hook, goes) in [
            ("other", "", false, true),
            ("helm.sh/hook", "post-install, Pre-Upgrade", true, false),
            ("helm.sh/hook", "post-install", false, false),
            ("argocd.argoproj.io/hook", "Sync,PreSync", true, false),
            ("helm.sh/resource-policy", "keep", false, false),
            ("argocd.argoproj.io/sync-options", "Replace=true, Delete=false", false, false),
            ("argocd.argoproj.io/sync-options", "Replace=true", false, true),
        ] {
            let annotations =
                json!({"meta.helm.sh/release-namespace": "a", "meta.helm.sh/release-name": "b", key: value});
            let release = goes.then(|| InstalledBy::Helm { namespace: "a".into(), release: "b".into() });
            assert_eq!(
                of(json!({"annotations": annotations})),
                Installation { is_early_hook, release, has_an_injector: false },
                "{value}"
            );
        }
    }

    #[test]
    fn argo_cd_names_its_application_in_three_ways() {
        let instance = json!({"app.kubernetes.io/instance": "shop"});
        for metadata in [
            json!({"annotations": {"argocd.argoproj.io/tracking-id": "shop:/Service:shop/hook"}}),
            json!({"labels": {"argocd.argoproj.io/instance": "shop"}}),
            json!({"labels": instance, "managedFields": [{"manager": "argocd-controller"}]}),
        ] {
            assert_eq!(of(metadata).release.unwrap().to_string(), "Argo CD application shop");
        }
        assert_eq!(of(json!({"labels": instance, "managedFields": [{"manager": "kubectl"}]})).release, None);
    }

    fn installed_by(metadata: Value) -> InstalledBy {
        serde_json::from_value::<Meta>(metadata).unwrap().installed_by(|_| true).unwrap()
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
            assert_eq!(installed_by(metadata).to_string(), expected);
        }
    }

    #[test]
    fn the_oldest_writer_counts_and_a_time_out_of_range_hides_none() {
        let wrote = |manager, year| json!({"manager": manager, "time": format!("{year}-12-31T23:59:59Z")});
        for writers in [vec![wrote("cainjector", 2027), wrote("kubectl", 2026)], vec![wrote("kubectl", 9999)]] {
            assert_eq!(installed_by(json!({"managedFields": writers})), InstalledBy::Writer("kubectl".into()));
        }
    }
}
