//! What Helm and Argo CD note on the objects that they install.

use crate::cluster::Meta;
use crate::judge::Installation;

impl Meta {
    pub fn installation(&self) -> Installation {
        let notes = &self.annotations;
        let is_early_hook = items(&notes.helm_hook).any(|hook| hook.to_ascii_lowercase().starts_with("pre-"))
            || items(&notes.argo_hook).any(|hook| hook == "PreSync");
        let outlives_its_release = notes.helm_hook.is_some()
            || notes.argo_hook.is_some()
            || items(&notes.helm_resource_policy).any(|policy| policy.eq_ignore_ascii_case("keep"))
            || items(&notes.argo_sync_options).any(|option| matches!(option, "Delete=false" | "Prune=false"));
        Installation { is_early_hook, release: self.release().filter(|_| !outlives_its_release) }
    }

    fn release(&self) -> Option<String> {
        let (notes, labels) = (&self.annotations, &self.labels);
        if let (Some(namespace), Some(name)) = (&notes.helm_release_namespace, &notes.helm_release_name) {
            return Some(format!("helm {namespace}/{name}"));
        }
        let tracked = notes.argo_tracking_id.as_deref().and_then(|id| Some(id.split_once(':')?.0));
        // Charts set this label too, so it names an application only on what Argo CD has written.
        let instance = labels.instance.as_deref().filter(|_| self.managers().any(|name| name.starts_with("argocd-")));
        tracked.or(labels.argo_instance.as_deref()).or(instance).map(|application| format!("argocd {application}"))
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
            let release = goes.then(|| "helm a/b".into());
            assert_eq!(of(json!({"annotations": annotations})), Installation { is_early_hook, release }, "{value}");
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
            assert_eq!(of(metadata).release.unwrap(), "argocd shop");
        }
        assert_eq!(of(json!({"labels": instance, "managedFields": [{"manager": "kubectl"}]})).release, None);
    }
}
