//! How each installer would undo a repair, and what prevents that.

use crate::judge::{Command, InstalledBy, Program, Repair, is_object_name, text};
use crate::repair::Item;

const SCALE: &str = "it may undo this repair. If so, scale that controller to zero first.";

/// A note, and the command that it introduces. `None` if only a person would undo the repair.
pub fn puts_back(by: &InstalledBy, item: &Item, repair: &Repair) -> Option<(String, Option<Command>)> {
    let annotate = |mark: &str| Program::Kubectl.with(&["annotate", &item.name.argument(), mark]);
    let is_deleted = item.change.as_ref().is_some_and(|change| change.after.is_none());
    Some(match by {
        InstalledBy::Olm { .. } => (format!("OLM undoes this repair for as long as {by} is installed."), None),
        InstalledBy::Addon => {
            ("The cluster's add-on manager undoes this repair until the add-on is switched off.".into(), None)
        }
        InstalledBy::Owner { .. } => (format!("If a controller runs for its {by}, {SCALE}"), None),
        // An apply leaves a condition that it does not know, and an operator in a deadlock does not run.
        _ if repair.breaks_a_deadlock() => return None,
        InstalledBy::Helm { .. } => (format!("The next upgrade or rollback of {by} undoes this repair."), None),
        InstalledBy::ArgoCd { application } => {
            let note = format!(
                "{by} undoes this repair at its next sync, or at once if self-heal is on. To prevent that, turn its \
                 automated sync off: in the ApplicationSet or parent application if it has one, and otherwise with argocd."
            );
            // An annotation holds this name, and anything could be a flag there.
            let is_a_name = application.split('/').all(is_object_name);
            (note, is_a_name.then(|| Program::ArgoCd.with(&["app", "set", application, "--sync-policy", "none"])))
        }
        InstalledBy::Flux { .. } if is_deleted => {
            (format!("{by} may create it again. To prevent that, remove it in Git too."), None)
        }
        InstalledBy::Flux { kind, .. } => {
            let (when, mark) = match *kind {
                "HelmRelease" => ("upgrades or corrects drift", "helm.toolkit.fluxcd.io/driftDetection=disabled"),
                _ => ("reconciles", "kustomize.toolkit.fluxcd.io/reconcile=disabled"),
            };
            let note = format!(
                "{by} undoes this repair when it next {when}. To have it skip this one object, until you remove the \
                 annotation again:"
            );
            (note, Some(annotate(mark)))
        }
        InstalledBy::Writer(manager) => (of_field_manager(manager)?, None),
    })
}

fn of_field_manager(manager: &str) -> Option<String> {
    let is = |names: &[&str]| names.iter().any(|name| manager.to_ascii_lowercase().starts_with(name));
    let next = |run| format!("The next {run} undoes this repair, unless you make the same change in its code.");
    match manager {
        // Helm leaves no mark but its field manager on what it installs from `crds/`, and never upgrades that.
        "helm" | "oc" => None,
        _ if is(&["kubectl", "undangle-", "before-first-apply"]) => None,
        _ if is(&["terraform", "hashicorp", "opentofu"]) => Some(next("`terraform apply`")),
        _ if is(&["pulumi"]) => Some(next("`pulumi up --refresh`")),
        _ if is(&["openapi-generator", "ansible"]) => Some(next("run of the script or playbook that applied it")),
        _ => Some(format!("If {} still runs, {SCALE}", text::name(manager))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::Kind;

    fn advice(by: InstalledBy) -> (String, Option<Command>) {
        let item = Item { name: "vwc/shop".parse().unwrap(), cases: Vec::new(), change: None };
        puts_back(&by, &item, &Repair::unblock(Kind::Validating).unwrap()).unwrap()
    }

    #[test]
    fn a_tool_that_a_person_runs_has_no_controller_to_scale() {
        for manager in ["Terraform", "HashiCorp", "terraform-provider-helm_v2.17.0_x5", "pulumi-kubernetes-1a2b"] {
            assert!(advice(InstalledBy::Writer(manager.into())).0.starts_with("The next `"), "{manager}");
        }
        assert!(advice(InstalledBy::Writer("kyverno".into())).0.contains("scale that controller"));
    }

    #[test]
    fn an_application_whose_name_is_a_flag_gets_no_command() {
        let command = |name: &str| advice(InstalledBy::ArgoCd { application: name.into() }).1;
        assert!(command("team/shop").is_some() && command("--server=example.com").is_none());
    }
}
