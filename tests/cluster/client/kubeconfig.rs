//! Which cluster a command reaches.

use std::fs;

use lab::{Cluster, Kind, Run, Target};
use serde_json::{Value, json};

use super::BIN;

#[test]
fn kubeconfig_is_read_as_kubectl_reads_it_and_never_falls_back_to_the_pod() {
    let cluster = Cluster::start();
    cluster.client().create(&Kind::Validating.object("dangling", &Target::new("default", "gone"))).success();
    let folder = cluster.folder();
    let good: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    for (name, content) in [
        ("good", good.to_string()),
        ("empty", String::new()),
        ("unset", json!({"current-context": ""}).to_string()),
        ("clusters", json!({"clusters": good["clusters"], "users": good["users"]}).to_string()),
        ("contexts", json!({"contexts": good["contexts"], "current-context": "lab"}).to_string()),
        ("other", json!({"current-context": "other"}).to_string()),
        ("broken", "clusters: [".into()),
    ] {
        fs::write(folder.join(name), content).unwrap();
    }

    // The pod's own cluster is this one, so a command that falls back to it finds the dangling reference.
    fs::create_dir(folder.join("account")).unwrap();
    let token = good["users"][0]["user"]["token"].as_str().unwrap();
    for (name, content) in [("token", token), ("ca.crt", cluster.ca_pem()), ("namespace", "default")] {
        fs::write(folder.join("account").join(name), content).unwrap();
    }
    let in_a_pod = |list: &str, flags: &[&str]| {
        let mount = "mount -t tmpfs tmpfs /var/run && mkdir -p /var/run/secrets/kubernetes.io \
                     && cp -R account /var/run/secrets/kubernetes.io/serviceaccount && exec \"$@\"";
        let mut command = cluster.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", mount, "sh", BIN, "scan"]).args(flags);
        command.env("KUBERNETES_SERVICE_HOST", cluster.address().ip().to_string());
        command.env("KUBERNETES_SERVICE_PORT", cluster.address().port().to_string());
        command.env("KUBECONFIG", list).current_dir(&folder).run()
    };
    let outside = |list: &str, flags: &[&str]| {
        cluster.command(BIN).arg("scan").args(flags).env("KUBECONFIG", list).current_dir(&folder).run()
    };
    let check = |output: lab::Output, reaches: bool| {
        let output = output.exits(if reaches { 1 } else { 2 });
        assert_eq!(output.stdout.contains("service-missing"), reaches, "{output}");
        assert_eq!(output.stderr.to_lowercase().contains("kubeconfig"), !reaches, "{output}");
    };

    for (list, flags, reaches) in [
        ("good:missing", &[][..], true),
        ("missing:good", &["--context=lab"], true),
        (":empty:good:", &[], true),
        ("unset:good", &[], true),
        ("clusters:missing:contexts", &[], true),
        ("good:other", &[], true),
        ("other:good", &["--context=lab"], true),
        ("broken", &["--kubeconfig=good"], true),
        ("other:good", &[], false),
        ("good:broken", &[], false),
        ("good", &["--context=other"], false),
        ("good", &["--kubeconfig=missing"], false),
        ("missing", &[], false),
        ("empty", &[], false),
        ("", &["--context=lab"], false),
    ] {
        let mut kubectl = cluster.kubectl_command();
        kubectl.args(["config", "view", "--minify"]).args(flags).env("KUBECONFIG", list).current_dir(&folder);
        let chosen = kubectl.run();
        assert_eq!(chosen.stdout.contains(&cluster.address().to_string()), reaches, "{list}: {chosen}");
        check(outside(list, flags), reaches);
        check(in_a_pod(list, flags), reaches);
    }

    check(outside("", &[]), false);
    check(in_a_pod("", &[]), true);
    fs::create_dir_all(folder.join(".kube")).unwrap();
    fs::copy(folder.join("broken"), folder.join(".kube/config")).unwrap();
    check(in_a_pod("", &[]), false);
    fs::copy(folder.join("good"), folder.join(".kube/config")).unwrap();
    check(outside("", &[]), true);
}
