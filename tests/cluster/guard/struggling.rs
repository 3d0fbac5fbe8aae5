//! Another product's hung webhook, Services that are refused, and pods that flap.

use std::time::{Duration, Instant};

use lab::{Client, Cluster, Kind, Node, Patch, Target, objects};
use serde_json::{Value, json};

use super::stream::wait_until_rejecting;
use super::{SHARDS, Seen, node, try_write, wait_for_gates};

fn write(client: &Client, target: &Target) -> Seen {
    Seen::of(&try_write(client, Kind::Validating, "x", target))
}

fn shard(client: &Client) -> Value {
    client.get(SHARDS).items()[0].clone()
}

/// A webhook that fails open, on every write of these resources.
fn everywhere(id: &str, target: &Target, resources: &str, timeout: u64) -> Value {
    let mut configuration = Kind::Validating.object(id, target);
    let webhook = &mut configuration["webhooks"][0];
    webhook["rules"] =
        json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": [resources]}]);
    (webhook["failurePolicy"], webhook["timeoutSeconds"], webhook["objectSelector"]) =
        (json!("Ignore"), json!(timeout), json!({}));
    configuration
}

/// Until the webhook is removed, healthy writes pass, and `status` and the metrics say what is wrong.
fn survives(cluster: &Cluster, node: &Node, mut hung: Value, problem: &str) {
    let (client, silent) = (cluster.client(), cluster.listen());
    hung["webhooks"][0]["clientConfig"] = json!({"url": format!("https://{}/", silent.local_addr().unwrap())});
    client.create(&hung).success();
    // With no write of a Service to give it away, and long before the index would expire.
    lab::wait_within(Duration::from_secs(40), "the policy to stop rejecting", || {
        write(client, &Target::new("default", "missing")).rejection.map_or(Ok(()), Err)
    });
    let healthy = Target::new("default", hung["metadata"]["name"].as_str().unwrap());
    client.create(&objects::service(&healthy)).success();
    assert_eq!(write(client, &healthy).rejection, None);

    let named = format!("pass through ValidatingWebhookConfiguration {0}, webhook {0}.lab.test. ", healthy.name);
    lab::wait_until("status to name the webhook", || {
        let status = node.undangle(&["status"]).exits(1);
        if status.stdout.contains(&named) && status.stdout.contains(problem) { Ok(()) } else { Err(status) }
    });
    assert_eq!(node.replicas()[0].metrics().sum("undangle_index_unguarded_shards", &[]), 1.0);

    client.delete(&objects::path(&hung)).success();
    node.wait_armed();
    wait_until_rejecting(cluster);
}

#[test]
fn another_products_hung_webhook_makes_the_policy_only_warn() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    let bystander = cluster.backend(&Target::new("default", "bystander"));
    node.install("enforce");
    cluster.client().create(&everywhere("bystander", &bystander.target, "*", 2)).success();
    let others = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["undangle-system"]});
    for (id, resources) in [("resources", "*"), ("subresources", "*/*")] {
        let mut hung = everywhere(id, &bystander.target, resources, 3);
        hung["webhooks"][0]["namespaceSelector"] = json!({"matchExpressions": [others]});
        survives(&cluster, &node, hung, "cannot be written in time");
    }
}

/// The API server runs a mutating webhook again for a patch that another write has overtaken.
#[test]
fn so_does_a_mutating_one_while_new_services_keep_the_leader_writing() {
    let cluster = Cluster::start();
    let (client, node, silent) = (cluster.client(), node(&cluster, &[]), cluster.listen());
    node.install("enforce");
    let mut hung = everywhere("mutating", &Target::new("", ""), "*/*", 10);
    hung["kind"] = json!("MutatingWebhookConfiguration");
    hung["webhooks"][0]["rules"][0]["apiGroups"] = json!(["undangle.dev"]);
    hung["webhooks"][0]["clientConfig"] = json!({"url": format!("https://{}/", silent.local_addr().unwrap())});
    client.create(&hung).success();

    let mut created = 0;
    lab::wait_within(Duration::from_secs(40), "the policy to stop rejecting", || {
        created += 1;
        client.create(&objects::service(&Target::new("default", format!("s{created}")))).success();
        write(client, &Target::new("default", "missing")).rejection.map_or(Ok(()), Err)
    });
    assert_eq!(shard(client)["status"]["behind"], true);
}

#[test]
fn status_names_a_webhook_that_fails_closed_on_the_index_or_on_the_canary() {
    let cluster = Cluster::start();
    let (client, node, silent) = (cluster.client(), node(&cluster, &[]), cluster.listen());
    node.install("enforce");
    for (id, group, problem) in
        [("index", "undangle.dev", "cannot be written in time"), ("canary", "", "The webhook gate cannot be tested")]
    {
        let mut hung = everywhere(id, &Target::new("", ""), "*/*", 1);
        let webhook = &mut hung["webhooks"][0];
        (webhook["failurePolicy"], webhook["rules"][0]["apiGroups"]) = (json!("Fail"), json!([group]));
        webhook["clientConfig"] = json!({"url": format!("https://{}/", silent.local_addr().unwrap())});
        client.create(&hung).success();
        let named = format!("pass through ValidatingWebhookConfiguration {id}, webhook {id}.lab.test. ");
        let status = lab::wait_until("status to name the webhook", || {
            let status = node.undangle(&["status"]);
            if status.stdout.contains(&named) && status.stdout.contains(problem) { Ok(status) } else { Err(status) }
        });
        status.exits(1);
        client.delete(&objects::path(&hung)).success();
    }
}

#[test]
fn so_does_one_that_takes_the_lease_away() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    node.install("enforce");
    survives(
        &cluster,
        &node,
        everywhere("leases", &Target::new("", ""), "leases", 10),
        "No undangle replica is the leader",
    );
}

#[test]
fn refused_services_affect_no_other_namespace_and_are_never_taken_for_ready() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    cluster.namespace("kube-full");
    let none = json!({"services": "0"});
    let metadata = json!({"namespace": "kube-full", "name": "none"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": none}});
    client.create(&quota).success();
    // The lab runs no quota controller.
    let status = json!({"status": {"hard": none, "used": none}});
    client.patch(&format!("{}/status", objects::path(&quota)), Patch::Merge, &status).success();
    node.install("enforce");
    let refuse = |service: &Value| assert!(client.create(service).message().contains("exceeded quota"));

    let external = Target::new("kube-full", "external");
    let mut service = objects::service(&external);
    service["spec"] = json!({"type": "ExternalName", "externalName": "hook.example"});
    refuse(&service);
    lab::wait_for("the policy to have the entry", || write(client, &external).rejection.is_none());
    write(client, &external).noticed("no-endpoints");

    let before = shard(client)["metadata"]["generation"].as_u64().unwrap();
    (0..230).for_each(|n| refuse(&objects::service(&Target::new("kube-full", format!("s{n}")))));
    write(client, &Target::new("default", "missing")).rejected("service-missing");
    write(client, &Target::new("kube-full", "missing")).warned("Allowance: unconfirmed.");
    let writes = shard(client)["metadata"]["generation"].as_u64().unwrap() - before;
    assert!(writes < 80, "{writes} writes to the index");
    assert!(node.undangle(&["status"]).success().stdout.contains("in namespace kube-full"));
}

#[test]
fn services_on_plain_text_ports_skip_undangle_unless_it_can_reject() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let reviews = || -> f64 {
        let of_services =
            |replica: &lab::Replica| replica.metrics().sum("undangle_reviews_total", &[("kind", "Service")]);
        node.replicas().iter().map(of_services).sum()
    };
    let mut created = 0;
    let mut is_heard = |port| {
        let before = reviews();
        created += 1;
        client.create(&objects::service(&Target::new("default", format!("s{created}")).port(port))).success();
        reviews() > before
    };

    node.install("warn");
    lab::wait_for("port 80 to skip undangle", || !is_heard(80));
    for port in undangle::judge::PLAIN_TEXT_PORTS {
        assert!(!is_heard(port), "{port}");
    }
    assert!(is_heard(443) && is_heard(4343));
    cluster.kubectl(&["diff", "-k", lab::repository("deploy/warn").to_str().unwrap()]).success();

    // The manifests still say `warn`.
    cluster
        .kubectl(&["-n", "undangle-system", "set", "env", "deployment/undangle", "UNDANGLE_ACTION=port-missing=deny"])
        .success();
    node.wait_armed();
    lab::wait_for("port 80 to reach undangle", || is_heard(80));
}

#[test]
fn a_service_that_nothing_names_is_listed_as_unready_only_once_that_has_lasted() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let [flapping, named] = ["flapping", "named"].map(|name| Target::new("default", name));
    cluster.ready_service(&flapping);
    cluster.ready_service(&named);
    client.create(&Kind::Validating.object("named", &named)).success();
    node.install("strict");
    wait_for_gates(client, &flapping, |seen| *seen == Seen::default());
    let is_unready =
        |name| shard(client)["spec"]["services"].as_str().unwrap().contains(&format!("default/{name} 443="));

    let began = Instant::now();
    cluster.set_ready(&flapping, false);
    cluster.set_ready(&named, false);
    lab::wait_for("the referenced Service", || is_unready("named"));
    assert!(!is_unready("flapping") || began.elapsed() >= Duration::from_secs(10));
    lab::wait_for("the other one", || is_unready("flapping"));
    write(client, &flapping).rejected("no-endpoints");
}

#[test]
fn an_object_without_managed_fields_is_told_the_true_reason() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let healthy = Kind::Validating.object("cleared", &Target::new("default", "kubernetes"));
    let path = objects::path(&client.create(&healthy).success().body);
    client.patch(&path, Patch::Merge, &json!({"metadata": {"managedFields": [{}]}})).success();
    node.install("enforce");
    let dangling = |name| Kind::Validating.object("cleared", &Target::new("default", name));

    let seen = Seen::of(&client.patch(&path, Patch::Merge, &dangling("missing")));
    seen.warned("Allowance: unconfirmed. The object has no managedFields");
    assert!(!seen.warnings.concat().contains("out of date"), "{seen:?}");
    // As the message says.
    client.apply(&healthy).success();
    Seen::of(&client.patch(&path, Patch::Merge, &dangling("other"))).rejected("service-missing");
}

#[test]
fn without_the_policy_gate_a_configuration_is_recorded_as_one_that_enforce_would_reject() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    let values = json!({"mode": "enforce", "admission": {"policy": false}});
    node.helm(lab::Program::Helm3, "undangle", "undangle-system", &values).success();
    node.wait_rolled_out();
    lab::wait_for("a leader", || node.replicas().iter().any(|one| one.metrics().sum("undangle_leader", &[]) == 1.0));

    Seen::of(&cluster.client().create(&Kind::Validating.object("bad", &Target::new("default", "missing")))).silent();
    let line = lab::wait_until("the finding", || {
        node.logs().into_iter().find(|line| line["event"] == "finding").ok_or("none")
    });
    assert_eq!(
        [&line["action"], &line["shown"], &line["would_reject"]],
        [&json!("audit"), &json!("nothing"), &json!(true)]
    );
}
