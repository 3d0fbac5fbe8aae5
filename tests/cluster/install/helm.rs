use lab::{Cluster, Program, Run, repository, wait_until};
use serde_json::{Value, json};

use super::*;
use crate::guard;

#[test]
fn helm_3_with_every_value_set() {
    let values = json!({
        "mode": "enforce", "actions": {"service-in-use": "off", "no-endpoints": "warn"}, "grace": "1m30s",
        "installers": ["helm", "argocd-*"], "logLevel": "debug",
        "extraEnv": [{"name": "UNDANGLE_INDEX_SHARDS", "value": "8"}],
        "image": {"repository": "registry.example.com/undangle", "tag": "1", "digest": format!("sha256:{:064}", 0)},
        "imagePullSecrets": [{"name": "pull"}],
        "podLabels": {"team": "platform"}, "podAnnotations": {"note": "a: b"},
        "priorityClassName": "system-cluster-critical", "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "hostNetwork": true, "ports": {"https": 9443, "metrics": 9080},
        "serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}, "grafanaDashboard": {"enabled": true},
    });
    let cluster = Cluster::start();
    define(&cluster, "monitoring.coreos.com", "ServiceMonitor");
    define(&cluster, "monitoring.coreos.com", "PrometheusRule");
    lifecycle(&cluster, Program::Helm3, "guard", "platform", &values);
}

#[test]
fn helm_4_with_awkward_names() {
    let longest = format!("1.undangle-{}", "x".repeat(42));
    lifecycle(&Cluster::start(), Program::Helm4, &longest, "123", &json!({"mode": "enforce"}));
}

fn lifecycle(cluster: &Cluster, helm: Program, release: &str, namespace: &str, values: &Value) {
    let node = guard::node(cluster, &[]);
    let install = || {
        let installed = node.helm(helm, release, namespace, values).success();
        assert_eq!(installed.stderr, "");
        node.wait_rolled_out();
        let advice = installed.stdout.lines().find_map(|line| line.trim().strip_prefix("undangle status")).unwrap();
        let status: Vec<_> = ["status"].into_iter().chain(advice.split_whitespace()).collect();
        wait_until("the command in the notes to pass", || node.undangle(&status).into_result());
        wait_until_rejecting(cluster);
    };

    install();
    let before = registered(cluster);
    install();
    assert_eq!(registered(cluster), before, "an upgrade keeps the caBundle");
    // As Argo CD does it: render, then compare with a server-side dry run.
    let mut template = cluster.command(helm.path());
    template.args(["template", release, "--namespace", namespace, "--values=-"]).arg(repository("deploy/chart"));
    let rendered = template.run_with(values.to_string()).success().stdout;
    cluster.kubectl_with(&["diff", "--server-side", "--field-manager=argocd-controller", "-f=-"], rendered).success();

    cluster.helm(helm, &["uninstall", release, "--namespace", namespace]).success();
    nothing_is_left(cluster);
    let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
    wait_for("the CA's key to go", || cluster.client().get(&secrets).success().items().is_empty());
    install();

    delete_namespace_first(cluster, namespace);
    install();
}
