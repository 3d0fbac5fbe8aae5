//! `breaks-reference`: changes to the Services, workloads and pods that references need.

mod changes;
mod foreseen;
mod prefilter;
mod releases;

use lab::{Cluster, Kind, Output, Target, objects, wait_until};
use serde_json::{Value, json};

use super::own_words;

const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle-backends";

/// A Service with a Deployment whose pods are ready. Gives their names.
fn backend(cluster: &Cluster, target: &Target, replicas: usize) -> Vec<String> {
    cluster.namespace(&target.namespace);
    cluster.client().create(&objects::service(target)).success();
    let pods = deploy(cluster, target, &target.name, replicas);
    cluster.wait_endpoints(target, replicas);
    pods
}

/// One more Deployment behind the target's Service.
fn deploy(cluster: &Cluster, target: &Target, name: &str, replicas: usize) -> Vec<String> {
    let mut deployment = objects::deployment(target);
    deployment["metadata"]["name"] = json!(name);
    deployment["spec"]["replicas"] = json!(replicas);
    // The Service's label is none of the Deployment's selector, so that an update can change it.
    deployment["spec"]["selector"]["matchLabels"] = json!({"own": name});
    deployment["spec"]["template"]["metadata"]["labels"]["own"] = json!(name);
    cluster.client().create(&deployment).success();
    cluster.ready_pods(&deployment);
    cluster.pods_of(&deployment)
}

fn refer(cluster: &Cluster, kind: Kind, target: &Target) -> Value {
    let referrer = kind.object(&target.name, target);
    cluster.client().create(&referrer).success();
    referrer
}

/// Runs kubectl in the namespace `shop`.
fn kubectl(cluster: &Cluster, line: &str) -> Output {
    cluster.kubectl(&Vec::from_iter(["-n", "shop"].into_iter().chain(line.split(' '))))
}

/// What undangle made the command print.
fn said(output: Output) -> Vec<String> {
    // Helm logs a warning in quotes.
    output.stderr.lines().filter_map(|line| own_words(line.trim_end_matches('"'))).collect()
}

/// The one line that a command gets, once the API server matches its object.
#[track_caller]
fn warning(cluster: &Cluster, line: &str) -> String {
    wait_until(line, || match &said(kubectl(cluster, line).success())[..] {
        [one] => Ok(one.clone()),
        other => Err(format!("{other:?}")),
    })
}

#[track_caller]
fn quiet(cluster: &Cluster, line: &str) {
    assert_eq!(kubectl(cluster, line).success().stderr, "", "{line}");
}

#[track_caller]
fn says(message: &str, words: &[&str]) {
    assert!(message.starts_with("breaks-reference: ") && words.iter().all(|it| message.contains(it)), "{message}");
}
