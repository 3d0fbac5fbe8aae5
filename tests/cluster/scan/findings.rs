//! What `scan` finds without calling a backend.

use std::fs;
use std::process::Stdio;

use lab::{Authority, Cluster, Kind, Patch, Program, Run, Target, days_from_now, objects, wait_for};
use serde_json::{Value, json};

use super::{BIN, assert_contains, create, delete, only, scan, text, verdicts};

fn findings(cluster: &Cluster, args: &[&str]) -> Vec<Value> {
    super::findings(cluster, &[args, &["--no-probe"]].concat())
}

scenarios!(shared_scan:
    First [
        an_empty_cluster,
        each_kind,
        near_misses,
        workload_troubles,
        refused_pods,
        selected_ports,
        bundles,
        scopes,
        helm_release,
        one_entry_for_forty_crds,
        odd_names,
        output,
    ]
);

fn an_empty_cluster(cluster: &Cluster) {
    assert_eq!(scan(cluster, &[]).success().stdout, "Checked 0 references: no findings\n");
}

fn trusted(namespace: &str, name: &str) -> Target {
    Target::new(namespace, name).ca_bundle(Authority::default().bundle())
}

fn hook(cluster: &Cluster, id: &str, target: &Target) -> String {
    create(cluster, &Kind::Validating.object(id, target))
}

/// Runs the command that a finding suggests.
fn follow(cluster: &Cluster, finding: &Value) -> String {
    let words = shlex::split(text(&finding["fix"])).expect("a command");
    let output = match words[0].as_str() {
        "kubectl" => cluster.kubectl_command().args(&words[1..]).run(),
        _ => cluster.command(BIN).args(&words[1..]).args(["--yes", "--no-probe"]).current_dir(cluster.folder()).run(),
    };
    output.success().stdout
}

fn each_kind(cluster: &Cluster) {
    let healthy = cluster.backend(&Target::new("kinds", "healthy"));
    let unready = trusted("kinds", "down");
    cluster.unready_service(&unready);
    let cases = [
        (trusted("kinds", "absent"), "service-missing"),
        (healthy.target.clone().port(9443), "port-missing"),
        (unready, "no-endpoints"),
    ];
    for kind in Kind::ALL {
        for (target, check) in &cases {
            let object = kind.object(check, target);
            let finding = only(findings(cluster, &[&create(cluster, &object)]), &format!("error {check}"), "kinds/");
            assert_eq!((&finding["kind"], &finding["name"]), (&object["kind"], &object["metadata"]["name"]));
            assert_eq!(finding["service"], json!({"namespace": "kinds", "name": target.name, "port": target.port}));
            delete(cluster, &object);
        }
        let object = kind.object("healthy", &healthy.target);
        let name = create(cluster, &object);
        wait_for("a healthy reference to have no finding", || findings(cluster, &[&name]).is_empty());
        delete(cluster, &object);
    }

    let starting = hook(cluster, "starting", &cases[2].0);
    assert_contains(&scan(cluster, &[&starting]).success().stdout, "warning[no-endpoints]");
    scan(cluster, &[&starting, "--fail-on=warning"]).exits(1);
    scan(cluster, &[&starting, "--grace=0"]).exits(1);
    scan(cluster, &[&starting, "--grace=0", "--skip=no-endpoints"]).success();

    let mut open = Kind::Mutating.object("open", &cases[0].0);
    open["webhooks"][0]["failurePolicy"] = json!("Ignore");
    only(findings(cluster, &[&create(cluster, &open)]), "warning service-missing", "is not applied");

    let mut ignored = Kind::Mutating.object("ignored", &cases[0].0);
    ignored["metadata"]["annotations"] = json!({"undangle.dev/ignore": "service-missing"});
    let mut url = Kind::Mutating.object("url", &cases[0].0);
    url["webhooks"][0]["clientConfig"] = json!({"url": "https://127.0.0.1:1/"});
    let own = Kind::Mutating.object("own", &Target::new("default", "kubernetes"));
    for innocent in [ignored, url, own] {
        assert_eq!(findings(cluster, &[&create(cluster, &innocent)]), [Value::Null; 0]);
    }
}

fn near_misses(cluster: &Cluster) {
    let gone = only(findings(cluster, &[&hook(cluster, "gone", &trusted("near", "x"))]), "error service-missing", "");
    assert_eq!(gone["fix"], "undangle fix validatingwebhookconfiguration/gone --grace 0");

    let moved = Target::new("far", "moved");
    cluster.unready_service(&moved);
    let name = hook(cluster, "moved", &trusted("near", "moved"));
    let hint = "A Service of this name is in `far`.";
    assert_eq!(only(findings(cluster, &[&name]), "error service-missing", hint)["fix"], "kubectl -n near get services");
    cluster.set_ready(&moved, true);
    assert_eq!(findings(cluster, &[&name])[0]["fix"], "kubectl -n near get services");
    for object in [name.as_str(), "service/moved"] {
        let release = ["meta.helm.sh/release-name=moved", "meta.helm.sh/release-namespace=far"];
        cluster.kubectl(&[&["annotate", "-n", "far", object], &release[..]].concat()).success();
    }
    assert_eq!(findings(cluster, &[&name])[0]["fix"], format!("undangle fix {name} --retarget --grace 0"));
    follow(cluster, &findings(cluster, &[&name])[0]);
    assert_eq!(findings(cluster, &[&name]), [Value::Null; 0]);
}

fn workload_troubles(cluster: &Cluster) {
    let (client, target) = (cluster.client(), trusted("troubles", "hook"));
    cluster.namespace("troubles");
    client.create(&objects::service(&target)).success();
    let name = hook(cluster, "troubles", &target);
    let trouble = |words| only(findings(cluster, &[&name]), "error no-endpoints", words);
    assert_eq!(trouble("its selector matches no Pod")["fix"], format!("undangle fix {name} --grace 0"));

    let mut deployment = objects::deployment(&target);
    deployment["spec"]["replicas"] = json!(0);
    client.create(&deployment).success();
    follow(cluster, &trouble("(Deployment troubles/hook is scaled to zero)"));
    let pods = || client.get("/api/v1/namespaces/troubles/pods");
    wait_for("the suggested command to bring a pod", || !pods().items().is_empty());
    let pod = text(&pods().items()[0]["metadata"]["name"]).to_owned();
    assert_contains(&follow(cluster, &trouble("of Deployment troubles/hook is pending")), &pod);

    cluster.set_pod_ready("troubles", &pod, false);
    trouble("is running, but not ready");
    let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let crashing = json!({"status": {"containerStatuses": [{"name": "main", "state": state}]}});
    client.patch(&format!("/api/v1/namespaces/troubles/pods/{pod}/status"), Patch::Merge, &crashing).success();
    let logs = format!("kubectl -n troubles logs {pod} -c main --previous");
    assert_eq!(trouble("keeps crashing in container main")["fix"], logs);

    cluster.set_pod_ready("troubles", &pod, true);
    wait_for("the finding to clear", || findings(cluster, &[&name]).is_empty());
}

/// The lab runs no StatefulSet controller, so the test writes the Event that it would.
fn refused_pods(cluster: &Cluster) {
    let (client, target) = (cluster.client(), trusted("refused", "hook"));
    cluster.namespace("refused");
    client.create(&objects::service(&target)).success();
    let name = hook(cluster, "refused", &target);
    let mut set = objects::deployment(&target);
    set["kind"] = json!("StatefulSet");
    set["spec"]["serviceName"] = json!("hook");
    let uid = client.create(&set).success().body["metadata"]["uid"].clone();
    only(findings(cluster, &[&name]), "error no-endpoints", "StatefulSet refused/hook has no pod");
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "refused", "name": "hook.1"},
        "involvedObject": {"namespace": "refused", "uid": uid}, "reason": "FailedCreate", "message": "exceeded quota",
    });
    client.create(&event).success();
    only(findings(cluster, &[&name]), "error no-endpoints", "cannot create its pods: exceeded quota");
    delete(cluster, &set);

    let mut deployment = objects::deployment(&target);
    deployment["spec"]["template"]["spec"]["serviceAccountName"] = json!("nobody");
    client.create(&deployment).success();
    wait_for("the ReplicaSet's refusal", || {
        text(&findings(cluster, &[&name])[0]["message"]).contains(r#"serviceaccount "nobody" not found"#)
    });
}

fn selected_ports(cluster: &Cluster) {
    let (client, target) = (cluster.client(), trusted("ports", "hook"));
    cluster.ready_service(&target);
    client.create(&objects::deployment(&target)).success();
    let name = hook(cluster, "ports", &target);
    assert_eq!(findings(cluster, &[&name]), [Value::Null; 0]);

    let mut other = objects::deployment(&target);
    other["metadata"]["name"] = json!("other");
    other["spec"]["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80}]);
    client.create(&other).success();
    only(findings(cluster, &[&name]), "warning mixed-backends", "Deployment other");

    let misnamed = json!({"spec": {"ports": [{"name": "https", "port": 443, "targetPort": "webhook"}]}});
    client.patch(&objects::path(&objects::service(&target)), Patch::Merge, &misnamed).success();
    wait_for("the port to lose its endpoints", || {
        verdicts(&findings(cluster, &[&name])) == ["error no-endpoints", "error target-port-missing"]
    });
}

fn bundles(cluster: &Cluster) {
    let target = Target::new("bundles", "hook");
    cluster.ready_service(&target);
    let empty = hook(cluster, "empty", &target);
    assert_contains(&scan(cluster, &[&empty, "--no-probe"]).success().stdout, "warning[ca-invalid]");
    only(findings(cluster, &[&empty]), "error ca-invalid", "is still empty");

    let valid = |id, from, until| {
        let bundle = Authority::valid(days_from_now(from)..days_from_now(until)).bundle();
        findings(cluster, &[&hook(cluster, id, &target.clone().ca_bundle(bundle))])
    };
    only(valid("expired", -9, -1), "error ca-invalid", "expired at");
    only(valid("expiring", -360, 5), "warning ca-expiring", "expires at");
    assert_eq!(valid("short-lived", -1, 5), [Value::Null; 0]);
}

/// These webhooks match real requests, so each is deleted before the next write.
fn scopes(cluster: &Cluster) {
    let target = trusted("scopes", "hook");
    cluster.ready_service(&target);
    let mut object = Kind::Validating.object("scopes", &target);
    let webhook = &mut object["webhooks"][0];
    webhook["rules"][0]["resources"] = json!(["pods"]);
    webhook["objectSelector"] = json!({});
    webhook["namespaceSelector"] = json!({"matchExpressions": [{"key": "spared", "operator": "DoesNotExist"}]});
    let name = create(cluster, &object);
    assert_eq!(verdicts(&findings(cluster, &[&name])), ["warning self-deadlock", "warning blocks-system"]);
    cluster.kubectl(&["label", "namespace", "scopes", "spared=yes"]).success();
    assert_eq!(verdicts(&findings(cluster, &[&name])), ["warning blocks-system"]);
    cluster.kubectl(&["label", "namespace", "kube-system", "spared=yes"]).success();
    assert_eq!(findings(cluster, &[&name]), [Value::Null; 0]);
    delete(cluster, &object);
}

fn helm_release(cluster: &Cluster) {
    let chart = cluster.folder().join("chart");
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: shop\nversion: 1.0.0\n").unwrap();
    let object = Kind::Validating.object("charted", &trusted("default", "charted"));
    fs::write(chart.join("templates/webhook.yaml"), object.to_string()).unwrap();
    cluster.helm(Program::Helm3, &["install", "shop", chart.to_str().unwrap()]).success();
    assert_eq!(findings(cluster, &["vwc/charted"])[0]["installer"], "Helm release default/shop");
    let expected = "\
Service default/charted
  error[service-missing]: Service default/charted does not exist
    In      ValidatingWebhookConfiguration charted, webhook charted.lab.test  (Helm release default/shop)
    Effect  these requests fail: creating or updating any ConfigMap that it selects, in every namespace
    Advice  Create the Service, or correct the reference.
    Run     undangle fix validatingwebhookconfiguration/charted --grace 0

Checked 1 reference: 1 error
";
    assert_eq!(scan(cluster, &["vwc/charted", "--grace=0"]).exits(1).stdout, expected);
}

/// With the CRDs that hold no reference, there are more than one page takes.
fn one_entry_for_forty_crds(cluster: &Cluster) {
    let target = trusted("forty", "converter");
    for number in 0..55 {
        let mut crd = Kind::Crd.object(&format!("n{number:02}"), &target);
        match number {
            ..15 => crd["spec"]["conversion"] = json!({"strategy": "None"}),
            15..35 => crd["spec"]["versions"].as_array_mut().unwrap().truncate(1),
            _ => {}
        }
        create(cluster, &crd);
    }
    let all = findings(cluster, &[]);
    assert_eq!(all.iter().filter(|finding| finding["service"]["namespace"] == "forty").count(), 40);
    let view = scan(cluster, &["--grace=0"]).exits(1).stdout;
    let entries: Vec<_> = view.split("\n\n").filter(|entry| entry.contains("forty")).collect();
    assert!(entries.len() == 1 && entries[0].lines().count() < 25, "{view}");
    assert_eq!(entries[0].matches("and 15 more").count(), 2, "{view}");
    // `fix` repairs by itself only those with one version.
    let (errors, warnings) = entries[0].split_once("  warning[").expect("those with one version are warnings");
    assert!(
        errors.ends_with("kubectl -n forty get services\n") && warnings.ends_with("undangle fix --grace 0"),
        "{view}"
    );
}

/// A referring object's own name is a DNS name, but what it points at and its annotations may be any text.
fn odd_names(cluster: &Cluster) {
    let namespace = "../a b;$(c) '\u{1b}[2J?#\n";
    let mut object = Kind::Validating.object("odd", &trusted(namespace, "\u{1b}[2J"));
    object["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "\u{1b}[2J"});
    let name = create(cluster, &object);
    let view = cluster.command(BIN).args(["scan", "--probe", &name]).env("CLICOLOR_FORCE", "1").run().exits(1).stdout;
    assert!(view.contains("\u{1b}[1m") && !view.contains("\u{1b}[2J"), "{view:?}");
    let fix = text(&scan(cluster, &[&name, "-o=json"]).json()["findings"][0]["fix"]).replace("kubectl", "printf %s,");
    let words = cluster.command("/bin/bash").args(["-c", &fix]).run().success().stdout;
    assert_eq!(words, format!("-n,{namespace},get,services,"));
}

fn output(cluster: &Cluster) {
    let name = hook(cluster, "printed", &trusted("printed", "absent"));
    let sarif = scan(cluster, &[&name, "-o=sarif"]).exits(1).json();
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "service-missing");
    assert!(scan(cluster, &[&name, "-o=github"]).exits(1).stdout.starts_with("::error"));
    assert_contains(
        &scan(cluster, &["vwc/none"]).exits(2).stderr,
        "ValidatingWebhookConfiguration none does not exist",
    );

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = cluster.command(BIN).arg("scan").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((closed.status.code(), closed.stderr), (Some(1), Vec::new()));

    cluster.stop_api_servers();
    assert_contains(&scan(cluster, &[]).exits(2).stderr, "cannot reach the API server");
    cluster.restart_api_servers();
}
