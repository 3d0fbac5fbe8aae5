//! What `breaks-reference` adds to `helm uninstall` of other projects' charts.

use lab::{Cluster, Installer, Program, objects, wait_for};
use serde_json::{Value, json};

use super::installs;
use crate::guard::{node, own_words};
use crate::operators::install::{Install, is_service, kind, name, references};

const BACKENDS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle-backends";

#[test]
#[ignore = "needs the corpus: set LAB_CORPUS (docs/development.md) and run `cargo xtask test`"]
fn uninstalling_a_chart_prints_at_most_one_more_notice_for_each_backend() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    node.install("enforce");
    let (mut charts, mut backends, mut notices) = (0, 0, 0);
    let all = installs(true).into_iter().filter(|install| install.installer != Installer::Kubectl);
    for (mut install, helm) in all.zip([Program::Helm3, Program::Helm4].into_iter().cycle()) {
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

        let output = cluster.helm(helm, &[&["uninstall"], &release[..]].concat()).success();
        let own = output.stderr.lines().filter_map(own_words).filter(|line| line.starts_with("breaks-reference"));
        let own: Vec<_> = own.collect();
        assert!(own.len() <= deployments.len() && own.iter().all(|line| line.contains("This is normal")), "{output}");
        (charts, backends, notices) = (charts + 1, backends + deployments.len(), notices + own.len());
        // Helm leaves hooks and kept CRDs behind.
        let left = install.objects.iter().filter(|object| kind(object) != "Namespace");
        left.for_each(|object| drop(cluster.client().delete(&objects::path(object))));
    }
    println!("{charts} charts with {backends} backends: {notices} notices");
    assert!(charts > 0, "the corpus has no chart with a backend");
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
