//! Something is wrong on the way from the API server to a pod.

use lab::Cluster;
use serde_json::{Value, json};

use super::expect::*;
use super::fault::{Fault, bystander};
use super::hook::*;
use crate::repair::support::*;

scenarios!(shared_causes:
    Main [
        a_shared_selector,
        one_silent_replica_of_three,
        a_sidecar_that_hangs_up,
        a_network_policy,
        a_network_policy_that_opens_the_port,
        a_port_that_is_only_udp,
    ]
);
scenarios!(shared_unrouted: Main [a_headless_service, a_cluster_ip_that_is_not_routed]);
scenarios!(shared_evidence:
    // An APIService that fails breaks discovery.
    Last [an_api_with_one_bad_pod]
);

/// A command that asked one endpoint at random would seldom be right this often.
const TRIES: usize = 5;

fn a_shared_selector(cluster: &Cluster) {
    let mut hook = Manifest::new("crowded").install(cluster);
    let error = Fault::SharedSelector.provoke(&mut hook);
    for _ in 0..TRIES {
        let why = names(why_as_json(cluster, &error).exits(1), &["bystander"]);
        assert_eq!(each(&why, "check"), ["mixed-backends"], "{why}");
        hook.run("wait --timeout 0").exits(1);
    }
    names(hook.run("why").exits(1), &["mixed-backends"]);
    let own = hook.manifest.objects();
    finds_no(&lint(cluster, "", &own), "mixed-backends");
    finds(&lint(cluster, "--cluster", &own), "warning mixed-backends", &["bystander"]);
    finds(&lint(cluster, "", &[own, vec![bystander(&hook.manifest)]].concat()), "warning mixed-backends", &[]);
}

fn one_silent_replica_of_three(cluster: &Cluster) {
    let mut hook = Manifest::new("trio").replicas(3).install(cluster);
    let error = Fault::OneSilentReplica.provoke(&mut hook);
    let silent = &cluster.pods_of(&hook.manifest.deployment)[1];
    let answering = &cluster.pods_of(&hook.manifest.deployment)[0];
    names(why_of(cluster, error).exits(1), &[silent, answering, "leader election"]);
    hook.run("wait --timeout 0").exits(1);
    hook.run("scan --probe").exits(1);
}

fn a_sidecar_that_hangs_up(cluster: &Cluster) {
    let mut manifest = Manifest::new("meshed");
    let containers = manifest.deployment["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "istio-proxy", "image": "none"}));
    let mut hook = manifest.install(cluster);
    let error = Fault::HangUp.provoke(&mut hook);
    let tokens = ["istio-proxy", &POD_PORT.to_string()];
    names(why_of(cluster, error).exits(1), &tokens);
    names(hook.run("scan --probe").exits(1), &tokens);
}

fn policy(manifest: &Manifest, name: &str, port: u16) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"namespace": manifest.id, "name": name},
        "spec": {"podSelector": manifest.deployment["spec"]["selector"], "ingress": [{"ports": [{"port": port}]}]},
    })
}

/// Nothing enforces a policy in the lab, so the pod plays one whose packets are dropped.
fn a_network_policy(cluster: &Cluster) {
    let mut hook = Manifest::new("walled").install(cluster);
    let policy = policy(&hook.manifest, "metrics-only", 9090);
    create(cluster, &policy);
    let error = Fault::Silent.provoke(&mut hook);
    let tokens = ["metrics-only", &POD_PORT.to_string()];
    finds(
        &lint(cluster, "", &[hook.manifest.objects(), vec![policy.clone()]].concat()),
        "warning network-policy",
        &tokens,
    );
    let global =
        json!({"apiVersion": "cilium.io/v2", "kind": "CiliumClusterwideNetworkPolicy", "metadata": {"name": "all"}});
    finds_no(&lint(cluster, "", &[hook.manifest.objects(), vec![policy, global]].concat()), "network-policy");
    finds(&hook.run("scan -o json"), "warning network-policy", &tokens);
    names(why_of(cluster, error).exits(1), &tokens);
}

fn a_network_policy_that_opens_the_port(cluster: &Cluster) {
    let hook = Manifest::new("gated").install(cluster);
    let policies = vec![policy(&hook.manifest, "metrics", 9090), policy(&hook.manifest, "reviews", POD_PORT)];
    policies.iter().for_each(|policy| drop(create(cluster, policy)));
    finds_no(&lint(cluster, "", &[hook.manifest.objects(), policies].concat()), "network-policy");
    finds_no(&hook.run("scan -o json").success(), "network-policy");
}

/// With aggregator routing the API server overlooks the protocol, so no write is shown to fail.
fn a_port_that_is_only_udp(cluster: &Cluster) {
    let mut manifest = Manifest::new("datagram");
    manifest.service["spec"]["ports"][0]["protocol"] = json!("UDP");
    let hook = manifest.install(cluster);
    finds(&lint(cluster, "", &hook.manifest.objects()), "error port-missing", &["UDP"]);
    finds(&hook.run("scan -o json").exits(1), "error port-missing", &["UDP"]);
}

/// Needs an API server without aggregator routing.
fn a_headless_service(cluster: &Cluster) {
    let mut manifest = Manifest::new("direct");
    manifest.service["spec"]["clusterIP"] = json!("None");
    let hook = manifest.install(cluster);
    let error = hook.refused("cannot route to service with ClusterIP");
    finds(&lint(cluster, "", &hook.manifest.objects()), "warning headless-service", &[]);
    let by_url = json!({"url": format!("https://{}:{POD_PORT}/", hook.manifest.target.dns_name())});
    finds_no(&lint(cluster, "", &hook.manifest.clone().with("clientConfig", by_url).objects()), "port-missing");
    finds(&hook.run("scan --no-probe -o json").success(), "warning headless-service", &[]);
    finds(&hook.run("scan -o json").exits(1), "error headless-service", &[]);
    names(why_of(cluster, error).exits(1), &["headless-service"]);
    names(hook.run("wait --timeout 0").exits(1), &["headless"]);
}

/// Needs an API server without aggregator routing. Nothing forwards a cluster IP in the lab, and each pod answers.
fn a_cluster_ip_that_is_not_routed(cluster: &Cluster) {
    let hook = Manifest::new("unrouted").install(cluster);
    hook.refused("connection refused");
    finds(&hook.run("scan -o json").exits(1), "error calls-failing", &["cluster IP", "kube-proxy"]);
    hook.run("wait --timeout 0").exits(1);
}

fn an_api_with_one_bad_pod(cluster: &Cluster) {
    let mut hook = Manifest::new("twins").replicas(2).install(cluster);
    create(cluster, &lab::Kind::ApiService.object("twins", &hook.backend.target));
    let run = |line: &str| undangle(cluster, &format!("{line} apiservice/v1.twins.api.lab.test"));
    run("wait --timeout 60s").success();
    run("why").success();
    hook.backend.start_pod_with(1, &hook.backend.authority.issue("another.name.test"));
    for _ in 0..TRIES {
        run("why").exits(1);
        run("wait --timeout 0").exits(1);
    }
    let status = "501 Not Implemented";
    hook.backend.start_pod_as(1, lab::Behavior::Fixed { get: status, post: "400 Bad Request" });
    names(run("why").exits(1), &["501"]);
    run("wait --timeout 0").exits(1);
}
