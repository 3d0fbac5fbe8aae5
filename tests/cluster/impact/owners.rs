//! What the garbage collector deletes with a target, and what a controller brings back.

use lab::{Kind, Patch, Program, Target, objects, wait_for};
use serde_json::{Value, json};

use super::Scene;
use super::deletions::outcomes;
use super::nodes::assert_restart;
use crate::scan::{assert_contains, create};

impl Scene {
    /// A release named after its namespace.
    fn install(&self, name: &str, templates: &[Value]) {
        let chart = self.cluster.folder().join(name);
        std::fs::create_dir_all(chart.join("templates")).unwrap();
        std::fs::write(chart.join("Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0")).unwrap();
        let documents = Vec::from_iter(templates.iter().map(|object| format!("{object:#}")));
        std::fs::write(chart.join("templates/all.yaml"), documents.join("\n---\n")).unwrap();
        let args = ["install", "--create-namespace", "-n", name, name, chart.to_str().unwrap()];
        self.cluster.helm(Program::Helm3, &args).success();
    }

    /// Both are as kubectl takes them. The first owner is the controller.
    fn own(&self, namespace: &str, object: &str, owners: &[&str]) {
        let link = |(place, owner): (usize, &&str)| {
            let it = self.cluster.kubectl(&["get", "-n", namespace, owner, "-o=json"]).success().json();
            let (name, uid) = (&it["metadata"]["name"], &it["metadata"]["uid"]);
            json!({"apiVersion": it["apiVersion"], "kind": it["kind"], "name": name, "uid": uid, "controller": place == 0})
        };
        let patch = json!({"metadata": {"ownerReferences": Value::from_iter(owners.iter().enumerate().map(link))}});
        self.cluster.kubectl(&["patch", "-n", namespace, object, "--type=merge", "-p", &patch.to_string()]).success();
    }
}

pub fn an_object_goes_with_its_last_owner(scene: &Scene) {
    let (cluster, target) = (&scene.cluster, scene.backend("owned", &["spare"]));
    let set = cluster.kubectl(&["get", "-n=owned", "rs", "-o=name"]).success().stdout;
    assert_restart(&scene.lost(&["-n=owned", set.trim()], 1)[0], "yes", "until a new pod is ready");

    let mut other = objects::deployment(&Target::new("owned", "other"));
    other["spec"]["replicas"] = json!(0);
    create(cluster, &other);
    scene.own("owned", "svc/hook", &["deploy/other", "deploy/hook"]);
    assert_eq!(scene.lost(&["-n=owned", "deploy/other"], 0), json!([]));
    let both = scene.lost(&["-n=owned", "deploy/other", "deploy/hook"], 1);
    assert_eq!(both[0]["cause"], "the Service would be deleted");
    assert_restart(&both[0], "yes", "you would have to create the deleted objects again");

    scene.own("owned", "validatingwebhookconfiguration/owned", &["ns/owned"]);
    let shown = scene.run(&["ns/owned"]).success().stdout;
    assert_contains(&shown, "ok: its namespace would be deleted, but no reference to it would be left");

    let alias = Target::new("default", "alias");
    let mut service = objects::service(&alias);
    service["spec"] = json!({"type": "ExternalName", "externalName": format!("{}.cluster.local", target.dns_name())});
    let created = [service, Kind::Validating.object("alias", &alias)].map(|object| create(cluster, &object));
    let cause = "it is an ExternalName for Service owned/hook: its namespace would be deleted";
    assert_eq!(scene.lost(&["ns/owned"], 1)[0]["cause"], cause);
    cluster.kubectl(&["delete", &created[1]]).success();
}

pub fn a_release_takes_what_its_objects_own(scene: &Scene) {
    let (cluster, client) = (&scene.cluster, scene.cluster.client());
    let as_admin = |release: &str| {
        scene.run_as(cluster.kubeconfig(), &["-n", release, "--release", release, "-o=json"]).exits(1).json()["backends"].take()
    };
    scene.backend("engine", &["spare"]);
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "engines.lab.test"},
        "spec": {"group": "lab.test", "scope": "Namespaced", "names": {"plural": "engines", "kind": "Engine"}, "versions": [version]},
    });
    scene.install("operator", &[crd]);
    wait_for("the CRD", || client.get("/apis/lab.test/v1/engines").is_success());
    scene.install("engine", &[json!({"apiVersion": "lab.test/v1", "kind": "Engine", "metadata": {"name": "e"}})]);
    ["deploy/hook", "svc/hook"].iter().for_each(|object| scene.own("engine", object, &["engine/e"]));
    assert_eq!(outcomes(&as_admin("engine")[0]), ["breaks ValidatingWebhookConfiguration engine"]);
    assert_contains(&scene.run(&["-n=engine", "--release=engine"]).exits(2).stderr, "cannot get Engine engine/e");
    assert_restart(
        &scene.lost(&["-n=engine", "svc/hook"], 1)[0],
        "yes",
        "until the controller of Engine e restores it",
    );
    assert_eq!(scene.lost(&["-n=operator", "--release=operator"], 1)[0]["service"]["namespace"], "engine");

    // Its objects are only a Namespace and a ClusterRole.
    let object = |version, kind| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "held"}});
    scene.install("holder", &[object("v1", "Namespace"), object("rbac.authorization.k8s.io/v1", "ClusterRole")]);
    let held = Target::new("held", "hook");
    [objects::service(&held), Kind::Validating.object("held", &held)].iter().for_each(|it| drop(create(cluster, it)));
    assert_eq!(scene.lost(&["-n=holder", "--release=holder"], 1)[0]["cause"], "its namespace would be deleted");
    scene.own("held", "validatingwebhookconfiguration/held", &["clusterrole/held"]);
    let report = scene.run(&["-n=holder", "--release=holder", "-o=json"]).success().json();
    assert_eq!(outcomes(&report["backends"][0]), ["removed ValidatingWebhookConfiguration held"]);
    // The role cannot read the Engine, which is in another namespace.
    assert!(report["unchecked"].as_array().unwrap().iter().any(|it| it["name"] == "engine"), "{report:#}");

    let (kept, keep) = (Target::new("kept", "hook"), json!({"helm.sh/resource-policy": "keep"}));
    let mut services = [objects::service(&kept), objects::service(&Target::new("kept", "late"))];
    services[0]["metadata"]["annotations"] = keep.clone();
    scene.install("kept", &services);
    client.patch(&objects::path(&services[1]), Patch::Merge, &json!({"metadata": {"annotations": keep}})).success();
    for name in ["hook", "late"] {
        create(cluster, &Kind::Validating.object(&format!("kept-{name}"), &Target::new("kept", name)));
    }
    let report = scene.run(&["-n=kept", "--release=kept", "-o=json"]).exits(1).json();
    assert_eq!((&report["wouldBreak"], &report["notKept"]), (&json!(1), &json!(["Service kept/late"])));
    assert_eq!(report["backends"][0]["service"]["name"], "late");

    cluster.helm(Program::Helm3, &["uninstall", "-n=kept", "kept"]).success();
    assert_eq!(services.map(|service| client.get(&objects::path(&service)).status), [200, 404]);
}
