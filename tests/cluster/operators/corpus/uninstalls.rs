//! Other projects' charts through install, upgrade and uninstall, with running backends and with self-repair on.

use lab::{Cluster, Installer, Kind, Program, Target, objects, wait_for};
use serde_json::{Value, json};

use super::installs;
use crate::guard::{node, own_words};
use crate::operators::install::{Install, is_service, kind, name, references};

const BACKENDS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle-backends";
const WITNESS: &str = "witness";

#[test]
#[ignore = "needs the corpus: set LAB_CORPUS (docs/contributing/development.md) and run `cargo xtask test`"]
fn self_repair_disturbs_no_chart_and_an_uninstall_prints_at_most_one_notice_for_each_backend() {
    let cluster = Cluster::start();
    // With no grace, nothing but its own rules keeps self-repair from acting.
    let node = node(&cluster, &[("UNDANGLE_GRACE", "0")]);
    node.install(&cluster.overlay("warn", "self-repair"));
    let (mut charts, mut backends, mut notices) = (0, 0, 0);
    let all = installs(true).into_iter().filter(|install| install.installer != Installer::Kubectl);
    for (mut install, helm) in all.zip([Program::Helm3, Program::Helm4].into_iter().cycle()) {
        let originals = install.objects.clone();
        install.objects.iter_mut().for_each(make_it_run_here);
        let deployments = backends_of(&install);
        if deployments.is_empty() {
            continue;
        }
        install.namespaces().into_iter().for_each(|namespace| cluster.namespace(namespace));
        let chart = cluster.folder().join("chart");
        install.write_chart(&chart);
        let release = [install.name.as_str(), "--namespace", &install.namespace];
        let flags = [chart.to_str().unwrap(), "--take-ownership", "--disable-openapi-validation"];
        cluster.helm(helm, &[&["install"], &release[..], &flags].concat()).success();
        for deployment in &deployments {
            cluster.ready_pods(deployment);
            let key = format!("/{}/{}'", deployment["metadata"]["namespace"].as_str().unwrap(), name(deployment));
            wait_for(&key, || cluster.client().get(BACKENDS).text.contains(&format!("'deployments{key}")));
        }

        // The pods exist now, so the webhooks can match them as they do in a real cluster.
        install.objects.iter_mut().zip(&originals).for_each(|(object, original)| match_new_pods(object, original));
        install.write_chart(&chart);
        let upgrade = || cluster.helm(helm, &[&["upgrade"], &release[..], &flags].concat()).success();
        upgrade();
        wait_for_self_repair(&cluster, charts);
        upgrade();

        let output = cluster.helm(helm, &[&["uninstall"], &release[..]].concat()).success();
        let own = output.stderr.lines().filter_map(own_words).filter(|line| line.starts_with("breaks-reference"));
        let own: Vec<_> = own.collect();
        assert!(own.len() <= deployments.len() && own.iter().all(|line| line.contains("This is normal")), "{output}");
        (charts, backends, notices) = (charts + 1, backends + deployments.len(), notices + own.len());
        // Helm leaves hooks and kept CRDs behind.
        let left = install.objects.iter().filter(|object| kind(object) != "Namespace");
        left.for_each(|object| drop(cluster.client().delete(&objects::path(object))));
    }
    let mut repairs = node.logs();
    repairs.retain(|line| line["event"] == "self-repair" && !line["name"].to_string().contains(WITNESS));
    let (conditions, others): (Vec<_>, Vec<_>) =
        repairs.iter().partition(|it| it["action"].to_string().contains("condition"));
    conditions.iter().for_each(|line| println!("{}", line["message"]));
    println!("{charts} charts with {backends} backends: {notices} notices");
    assert!(others.is_empty(), "{others:?}");
    assert!(charts > 0, "the corpus has no chart with a backend");
}

/// Its repair of a real leftover shows that it has seen the writes before that. Each has a name of its own,
/// because one that keeps coming back counts as reverted.
fn wait_for_self_repair(cluster: &Cluster, number: usize) {
    let leftover = Kind::Mutating.object(&format!("{WITNESS}-{number}"), &Target::new("gone", "hook"));
    let path = objects::path(&leftover);
    cluster.client().create(&leftover).success();
    wait_for("self-repair", || cluster.client().get(&path).body["webhooks"][0]["failurePolicy"] == "Ignore");
    cluster.client().delete(&path).success();
}

/// Gives each webhook on pods its own selector back, but only for their creation, which no upgrade here causes.
fn match_new_pods(object: &mut Value, original: &Value) {
    let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
    for (webhook, original) in webhooks.zip(original["webhooks"].as_array().into_iter().flatten()) {
        let mut resources =
            original["rules"].as_array().into_iter().flatten().flat_map(|it| it["resources"].as_array()).flatten();
        if resources.any(|resource| resource == "pods") {
            webhook["objectSelector"] =
                Some(original["objectSelector"].clone()).filter(Value::is_object).unwrap_or(json!({}));
            webhook["rules"] =
                json!([{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}]);
        }
    }
}

/// No pod answers here, so no webhook may be called. The accounts and classes that pods name are not installed.
fn make_it_run_here(object: &mut Value) {
    for webhook in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        webhook["objectSelector"] = json!({"matchLabels": {"lab.test/webhook": "none"}});
    }
    if let Some(pod) = object.pointer_mut("/spec/template/spec").and_then(Value::as_object_mut) {
        pod.retain(|field, _| field == "containers" || field == "volumes" || field == "initContainers");
        pod.insert("terminationGracePeriodSeconds".into(), json!(0));
    }
}

/// The Deployments behind its fail-closed webhooks and its APIServices.
fn backends_of(install: &Install) -> Vec<Value> {
    let of_kind = |wanted: fn(&Value) -> bool| install.objects.iter().filter(move |object| wanted(object));
    let is_installed = |object: &&Value| object["metadata"]["annotations"]["helm.sh/hook"].is_null();
    let needed = of_kind(|object| kind(object) != "CustomResourceDefinition").filter(is_installed).flat_map(|object| {
        references(object).into_iter().filter(|it| kind(object) == "APIService" || it.has_rules && !it.fails_open)
    });
    let services: Vec<_> =
        needed.filter_map(|it| install.objects.iter().find(|one| is_service(one, &it.service))).collect();
    let is_selected = |deployment: &&Value| {
        let labels = &deployment["spec"]["template"]["metadata"]["labels"];
        let mut selectors = services.iter().filter_map(|service| service["spec"]["selector"].as_object());
        selectors.any(|selector| selector.iter().all(|(key, value)| labels[key] == *value))
    };
    of_kind(|object| kind(object) == "Deployment").filter(is_selected).cloned().collect()
}
