//! With kubectl.

use lab::{Response, Signal, wait_for};

use super::*;
use crate::guard::{Seen, node};

const PORT: &str = r#"--type=json -p=[{"op":"replace","path":"/spec/ports/0/port","value":8443}]"#;
const RELABEL: &str = r#"-p={"spec":{"template":{"metadata":{"labels":{"app":"other"}}}}}"#;
const RECREATE: &str =
    r#"-p={"spec":{"strategy":{"type":"Recreate","rollingUpdate":null},"template":{"spec":{"hostname":"a"}}}}"#;

fn evict(client: &lab::Client, pod: &str) -> Response {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    client.post(&format!("/api/v1/namespaces/shop/pods/{pod}/eviction"), &eviction)
}

#[test]
fn a_change_that_takes_the_last_backend_gets_a_warning_and_a_healthy_one_none() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let dry_run = client.with_query("dryRun=All");
    let [hook, pair, convert, open, other] =
        ["hook", "pair", "convert", "open", "other"].map(|it| Target::new("shop", it));
    let (pod, pair_pods) = (backend(&cluster, &hook, 1).remove(0), backend(&cluster, &pair, 2));
    let other_pod = [&other, &convert, &open].map(|target| backend(&cluster, target, 1).remove(0))[0].clone();
    let (bare, api) = (Target::new("shop", "bare"), Target::new("shop", "api"));
    cluster.ready_service(&bare);
    cluster.ready_service(&api);
    let referrer = refer(&cluster, Kind::Validating, &hook);
    for (kind, target) in [(Kind::Mutating, &pair), (Kind::Crd, &convert), (Kind::Mutating, &bare)] {
        refer(&cluster, kind, target);
    }
    let mut fails_open = Kind::Validating.object("open", &open);
    fails_open["webhooks"][0]["failurePolicy"] = json!("Ignore");
    client.create(&fails_open).success();
    node.install("enforce");

    let warns = |line: &str, words: &[&str]| says(&warning(&cluster, &format!("{line} --dry-run=server")), words);
    let is_quiet = |line: &str| quiet(&cluster, &format!("{line} --dry-run=server"));
    let fails = "these requests will fail: creating or updating any ConfigMap";
    warns(&format!("patch service hook {PORT}"), &["removes port 443 from Service shop/hook", fails, "if you undo"]);
    warns(
        "set selector service hook app=hok",
        &["selector of Service shop/hook (app=hok) matches no ready pod", fails],
    );
    cluster.unready_service(&Target::new("shop", "green"));
    warns("set selector service hook app=green", &["matches no ready pod"]);
    let target_port =
        |to| format!(r#"patch service hook -p={{"spec":{{"ports":[{{"port":443,"targetPort":{to}}}]}}}}"#);
    warns(&target_port("1234"), &["Service shop/hook declares its targetPort 1234"]);
    warns(&target_port(r#""tls""#), &["Service shop/hook declares its targetPort tls"]);
    let container_port = |port: &str| {
        format!(
            r#"patch deployment hook --type=json -p=[{{"op":"replace","path":"/spec/template/spec/containers/0/ports","value":[{port}]}}]"#
        )
    };
    warns(&container_port(r#"{"name":"https","containerPort":1234}"#), &["Service shop/hook declares its targetPort"]);
    warns("delete deployment hook", &["deletes Deployment hook, the last workload behind Service shop/hook", fails]);
    warns("scale deployment hook --replicas=0", &["scales Deployment hook", fails]);
    warns(r#"patch deployment hook -p={"spec":{"replicas":0}}"#, &["scales Deployment hook"]);
    warns(&format!("patch deployment hook {RELABEL}"), &["the new pod labels of Deployment hook"]);
    warns("delete deployment convert", &["CustomResourceDefinition widgets.convert", "in a version other than"]);
    warns("delete pod bare", &["deletes Pod bare"]);
    warns(
        "drain lab --pod-selector=app=hook",
        &[&format!("Pod {pod} is the last ready pod"), "when a new pod is ready"],
    );
    Seen::of(&evict(&dry_run, "bare")).warned("No Deployment, StatefulSet or DaemonSet will replace this pod.");
    Seen::of(&dry_run.delete("/apis/apps/v1/namespaces/shop/deployments")).warned("deletes Deployment hook");

    // These reach undangle, and are healthy.
    is_quiet("set selector service hook app=other");
    is_quiet("set selector service hook own=hook");
    is_quiet(r#"patch service hook -p={"spec":{"ports":[{"name":"more","port":9443}]}}"#);
    is_quiet(r#"patch deployment hook -p={"spec":{"template":{"metadata":{"labels":{"version":"2"}}}}}"#);
    is_quiet(&target_port(r#""https""#));
    is_quiet(&container_port(""));
    is_quiet(&format!("patch deployment hook {RECREATE}"));
    is_quiet("delete deployment hook --cascade=orphan");
    is_quiet(&format!("delete pod {pod}"));
    Seen::of(&evict(&dry_run, &pair_pods[0])).silent();

    // These do not reach it, so they cannot wait for it.
    let calls = || cluster.webhook_calls("backends.undangle.dev");
    let before = calls();
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Stop));
    for line in [
        "set image deployment/hook main=new",
        "scale deployment hook --replicas=3",
        "label service hook team=a",
        "delete deployment other",
        "scale deployment other --replicas=0",
        "set selector service other app=none",
        "delete deployment open",
    ] {
        is_quiet(line);
    }
    Seen::of(&evict(&dry_run, &other_pod)).silent();
    assert_eq!(calls(), before);
    is_quiet("delete deployment hook");
    assert_eq!(calls(), before + 1, "it fails open");
    node.replicas().iter().for_each(|replica| replica.signal(Signal::Cont));

    // A pod's replacement is covered by the list as it stands.
    let version = || client.get(CONFIGURATION).body["metadata"]["resourceVersion"].take();
    let (listed, deployment) = (version(), client.get("/apis/apps/v1/namespaces/shop/deployments/convert").body);
    kubectl(&cluster, "delete pod --selector=app=convert").success();
    cluster.wait_endpoints(&convert, 0);
    cluster.ready_pods(&deployment);
    let replacement = cluster.pods_of(&deployment).remove(0);
    wait_for("the new pod to be known", || !evict(&dry_run, &replacement).warnings.is_empty());
    assert_eq!(version(), listed);

    // A label that is added at run time is none of the template's.
    kubectl(&cluster, &format!("label pod {pod} leader=true")).success();
    quiet(&cluster, "set selector service hook leader=true");
    is_quiet(&format!("patch deployment hook {RELABEL}"));

    kubectl(&cluster, "cordon lab").success();
    warns("drain lab --pod-selector=app=pair", &["all ready pods of Service shop/pair are on node lab"]);

    // One command takes both workloads: only the second is the last.
    deploy(&cluster, &pair, "second", 1);
    cluster.wait_endpoints(&pair, 3);
    wait_for("the second workload", || client.get(CONFIGURATION).text.contains("deployments/shop/second"));
    is_quiet("delete deployment pair");
    says(&said(kubectl(&cluster, "delete deployment second pair").success()).concat(), &["deletes Deployment pair"]);

    let aggregated = refer(&cluster, Kind::ApiService, &api);
    warns(&format!("patch service api {PORT}"), &["APIService", "deleting any namespace"]);
    client.delete(&objects::path(&aggregated)).success();

    // However soon after the reference or the Service has gone.
    client.delete(&objects::path(&referrer)).success();
    Seen::of(&client.delete("/apis/apps/v1/namespaces/shop/deployments/hook")).silent();
    client.delete(&objects::path(&objects::service(&convert))).success();
    Seen::of(&client.delete("/apis/apps/v1/namespaces/shop/deployments/convert")).silent();
    client.delete(&objects::path(&Kind::Mutating.object("bare", &bare))).success();
    kubectl(&cluster, "delete service pair").success();
    wait_for("the list to empty", || client.get(CONFIGURATION).body["webhooks"].is_null());
}

#[test]
fn it_rejects_only_when_told_to_and_says_what_cannot_come_back() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[("UNDANGLE_ACTION", "breaks-reference=deny")]));
    let hook = Target::new("shop", "hook");
    let pod = backend(&cluster, &hook, 1).remove(0);
    let mut referrer = Kind::Validating.object("hook", &hook);
    referrer["webhooks"][0]["rules"][0]["resources"] = json!(["pods"]);
    referrer["webhooks"][0]["rules"][0]["operations"] = json!(["CREATE"]);
    referrer["webhooks"][0]["objectSelector"] = json!({"matchLabels": {"app": "hook"}});
    client.create(&referrer).success();
    node.install("warn");

    let preview = "scale deployment hook --replicas=0 --dry-run=server";
    let stuck = "The backend cannot come back, because webhook hook.lab.test intercepts the creation of its own pods.";
    says(&warning(&cluster, preview), &[stuck, "the write would be rejected"]);
    says(&said(kubectl(&cluster, "delete deployment hook").exits(1)).concat(), &[stuck, "`undangle allow shop/hook`"]);
    says(&said(kubectl(&cluster, "scale deployment hook --replicas=0").exits(1)).concat(), &[stuck]);
    says(&warning(&cluster, &format!("delete pod {pod} --dry-run=server")), &["stops the last ready pod", stuck]);
    says(&warning(&cluster, &format!("patch deployment hook {RECREATE} --dry-run=server")), &[stuck]);
    let controller = "--as=system:serviceaccount:kube-system:horizontal-pod-autoscaler --as-group=system:masters";
    assert!(!warning(&cluster, &format!("{preview} {controller}")).contains("rejected"));

    node.set_env("UNDANGLE_ACTION", "no-endpoints=warn");
    node.install("audit");
    let is_logged = |line: &Value| line["check"] == "breaks-reference" && line["action"] == "audit";
    wait_for("the record", || {
        quiet(&cluster, preview);
        node.logs().iter().any(is_logged)
    });

    node.set_env("UNDANGLE_ACTION", "breaks-reference=off");
    node.install("warn");
    wait_for("the webhook to go", || client.get(CONFIGURATION).body["webhooks"].is_null());

    node.set_env("UNDANGLE_ACTION", "breaks-reference=deny");
    node.install("enforce");
    warning(&cluster, preview);
    Seen::of(&evict(client, &pod)).warned(stuck);
}
