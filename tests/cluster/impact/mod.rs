//! `undangle impact`. The scenarios share one control plane, each with a namespace and nodes of its own.

mod deletions;
mod drains;
mod nodes;
mod owners;

use std::path::{Path, PathBuf};

use lab::{Cluster, ClusterOptions, Kind, Output, Run, Target};
use serde_json::{Value, json};

use self::deletions::*;
use self::nodes::*;
use self::owners::*;
use crate::roles::Role;
use crate::scan::{BIN, assert_contains, create};

pub struct Scene {
    pub cluster: Cluster,
    /// Has only the role of `docs/impact.md`.
    reader: PathBuf,
}

scenarios!(shared_impact:
    First [
        only_the_last_ready_pod_counts,
        what_is_missing_or_unread_is_no_all_clear,
        a_budget_protects_exactly_when_an_eviction_is_refused,
        some_pods_cannot_move,
        webhooks_that_gate_pods_decide_the_restart,
        the_backend_also_needs_its_replica_set_status_and_endpoints,
        each_kind_of_reference_has_its_effect,
        a_release_takes_its_own_references_but_not_its_crds,
        an_object_goes_with_its_last_owner,
        a_release_takes_what_its_objects_own,
        an_endpoint_may_be_unready_or_no_pod,
        a_new_pod_must_be_admitted_and_selected,
    ]
);

impl Scene {
    pub fn start() -> Self {
        let controller_manager_flags = vec!["--controllers=disruption".into()];
        let cluster = Cluster::start_with(ClusterOptions { controller_manager_flags, ..Default::default() });
        cluster.schedulable_node("spare");
        Self { reader: Role::documented("docs/impact.md").account(&cluster, "reader"), cluster }
    }

    fn run_as(&self, kubeconfig: &Path, args: &[&str]) -> Output {
        self.cluster.command(BIN).arg("impact").args(args).env("KUBECONFIG", kubeconfig).run()
    }

    fn run(&self, args: &[&str]) -> Output {
        self.run_as(&self.reader, args)
    }

    /// The lost backends.
    #[track_caller]
    fn lost(&self, args: &[&str], code: i32) -> Value {
        self.run(&[args, &["-o=json"]].concat()).exits(code).json()["backends"].take()
    }

    /// A Deployment `hook` in a new namespace, behind a webhook with that namespace's name.
    fn backend(&self, namespace: &str, nodes: &[&str]) -> Target {
        let target = Target::new(namespace, "hook");
        nodes.iter().for_each(|node| self.cluster.schedulable_node(node));
        self.cluster.deploy_on(&target, nodes);
        create(&self.cluster, &Kind::Validating.object(namespace, &target));
        target
    }
}

fn what_is_missing_or_unread_is_no_all_clear(scene: &Scene) {
    scene.backend("pair", &["pair-a", "pair-b"]);
    for (args, words) in [
        (&["spare", "nod\u{1b}e"][..], "Node nod?e does not exist"),
        (&["--selector", "zone=none"], "no node matches the selector zone=none"),
        (&["--selector", "a b"], "cannot list nodes"),
        (&["deploy/hook"], "Deployment default/hook does not exist"),
        (&["deploy", "hook"], "write other targets as KIND/NAME, such as deploy/NAME"),
        (&["pair"], "such as namespace/pair"),
        (&["spare", "--context=lba"], "the kubeconfig has no context named lba"),
        (&["ns/absent"], "Namespace absent does not exist"),
        (&["-n", "kube-system", "configmap/kube-root-ca.crt"], "cannot be of kind configmap"),
        (&["--release", "absent"], "no object of Helm release default/absent"),
        (&["node/.."], "no object can have this name"),
        (&[], "required"),
    ] {
        let output = scene.run(args).exits(2);
        assert_contains(&output.stderr, words);
        assert_eq!(output.stdout, "");
    }
    let role = Role::documented("docs/impact.md");
    // This backend has none of these.
    for resource in
        role.resources().into_iter().filter(|it| !["statefulsets", "daemonsets", "clusterroles"].contains(it))
    {
        let limited = role.without(resource).account(&scene.cluster, resource);
        let output = scene.run_as(&limited, &["pair-a"]).exits(2);
        assert_contains(&output.stderr, &format!(r#"resource "{resource}""#));
        assert!(!output.stdout.contains("would break\n"), "{output}");
        if resource == "pods" {
            let lost = scene.run_as(&limited, &["pair-a", "pair-b", "-o=json"]).exits(2).json()["backends"][0].take();
            assert_eq!(lost["restart"]["possible"], "unknown");
            assert_eq!(lost["disruptionBudget"]["protects"], json!(null));
        }
    }
}
