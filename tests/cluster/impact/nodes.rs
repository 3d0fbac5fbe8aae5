//! Nodes as targets.

use lab::{Kind, Patch, Run, Target, objects, wait_for};
use serde_json::{Value, json};

use super::Scene;
use crate::scan::{BIN, assert_contains, create};

pub fn only_the_last_ready_pod_counts(scene: &Scene) {
    let (cluster, target) = (&scene.cluster, scene.backend("two", &["two-a", "two-b"]));
    let pods = cluster.pods_of(&cluster.client().get(&objects::path(&objects::deployment(&target))).body);
    // The documented role may only read.
    let unchecked = "unchecked: whether the API server would admit the evicted pods again, \
                     because a dry run needs `create` on pods in: two\n";
    let shown = scene.run(&["two-a"]).success().stdout;
    assert_eq!(shown, format!("{unchecked}If Node two-a goes, 0 of 1 reference would break\n"));
    let shown = scene.run(&["two-a", "node/two-b"]).exits(1).stdout.replace(&pods[0], "A").replace(&pods[1], "B");
    assert_eq!(
        shown.replace("  (field manager lab)", "").replace(unchecked, ""),
        "\
Service two/hook, port 443
  error: all 2 of its ready pods would go with Node two-a, Node two-b
    Pods     A on two-a
             B on two-b
    In       ValidatingWebhookConfiguration two, webhook two.lab.test
    Effect   these requests will fail: creating or updating any ConfigMap that it selects, in every namespace
    Budget   No PodDisruptionBudget covers its pods.
    Restart  It would be able to start again.
             It is down until a new pod is ready.

If Node two-a, Node two-b go, 1 of 1 reference would break, but only until a new pod is ready
"
    );
    cluster.kubectl(&["label", "nodes", "two-a", "two-b", "zone=two"]).success();
    let nodes = json!([{"name": pods[0], "node": "two-a"}, {"name": pods[1], "node": "two-b"}]);
    assert_eq!(scene.lost(&["-l", "zone=two"], 1)[0]["pods"], nodes);

    cluster.set_pod_ready("two", &pods[1], false);
    cluster.wait_endpoints(&target, 1);
    assert_eq!(scene.lost(&["two-a"], 1)[0]["cause"], "its only ready pod would go with Node two-a");
    assert_eq!(scene.lost(&["two-b"], 0), json!([]));
    cluster.set_pod_ready("two", &pods[1], true);
    cluster.wait_endpoints(&target, 2);
}

pub fn a_budget_protects_exactly_when_an_eviction_is_refused(scene: &Scene) {
    scene.backend("budget", &["budget"]);
    let client = scene.cluster.client();
    for (limit, protects) in [("minAvailable", true), ("maxUnavailable", false)] {
        let budget = json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": "budget", "name": "b"},
            "spec": {limit: 1, "selector": {"matchLabels": {"app": "hook"}}},
        });
        client.create(&budget).success();
        wait_for("the budget's status", || client.get(&objects::path(&budget)).body["status"]["currentHealthy"] == 1);
        let lost = scene.lost(&["budget"], 1)[0].take();
        assert_eq!(lost["disruptionBudget"], json!({"name": "b", "protects": protects}));

        let pod = lost["pods"][0]["name"].as_str().unwrap();
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("/api/v1/namespaces/budget/pods/{pod}/eviction");
        assert_eq!(client.with_query("dryRun=All").post(&path, &eviction).status, if protects { 429 } else { 201 });
        assert_eq!(scene.lost(&["-n=budget", "deploy/hook"], 1)[0]["disruptionBudget"]["protects"], false);
        if !protects {
            let mut second = budget.clone();
            second["metadata"]["name"] = json!("c");
            client.create(&second).success();
            assert_contains(&scene.run(&["budget"]).exits(1).stdout, "PodDisruptionBudgets b and c cover the same pod");
            assert_contains(client.with_query("dryRun=All").post(&path, &eviction).message(), "more than one");
        }
        client.delete(&objects::path(&budget)).success();
    }
}

#[track_caller]
pub fn assert_restart(lost: &Value, possible: &str, words: &str) {
    assert_eq!(lost["restart"]["possible"], possible, "{lost:#}");
    assert_contains(&lost["restart"]["reasons"].to_string(), words);
}

pub fn some_pods_cannot_move(scene: &Scene) {
    let (cluster, client) = (&scene.cluster, scene.cluster.client());
    cluster.namespace("bound");
    let on_own_node = |name: &str, add_pod: &dyn Fn(&Target) -> String| {
        let target = Target::new("bound", name);
        cluster.schedulable_node(name);
        create(cluster, &objects::service(&target));
        cluster.run_on(&target, &[add_pod(&target)], &[name]);
        create(cluster, &Kind::Mutating.object(name, &target));
        scene.lost(&[name], 1)[0].take()
    };
    let pod_of = |target: &Target, owners: Value| {
        let mut pod = objects::pod(target);
        pod["metadata"]["ownerReferences"] = owners;
        create(cluster, &pod);
        target.name.clone()
    };
    assert_restart(&on_own_node("bare", &|target| pod_of(target, json!([]))), "no", "Pod bare has no controller");

    let daemon = on_own_node("daemon", &|target| {
        let mut set = objects::deployment(target);
        set["kind"] = json!("DaemonSet");
        let uid = client.create(&set).success().body["metadata"]["uid"].take();
        pod_of(target, json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "daemon", "uid": uid}]))
    });
    assert_contains(&scene.run(&["daemon"]).stdout, "only a shutdown of the node breaks it");
    assert_restart(&daemon, "no", "belongs to DaemonSet daemon");
    assert_eq!(scene.lost(&["-n=bound", "ds/daemon"], 1)[0]["service"]["name"], "daemon");

    let picky = on_own_node("picky", &|target| {
        let mut deployment = objects::deployment(target);
        deployment["spec"]["template"]["spec"]["nodeSelector"] = json!({"pool": "picky"});
        create(cluster, &deployment);
        cluster.pods_of(&deployment).remove(0)
    });
    assert_restart(&picky, "no", "Every other node is cordoned, or ruled out");
    cluster.kubectl(&["label", "nodes", "picky", "bare", "pool=picky"]).success();
    assert_restart(&scene.lost(&["picky"], 1)[0], "yes", "until a new pod is ready");
    assert_restart(&scene.lost(&["-l", "pool=picky"], 1)[1], "no", "Every other node");
    cluster.kubectl(&["cordon", "bare"]).success();
    assert_restart(&scene.lost(&["picky"], 1)[0], "no", "Every other node");
}

pub fn webhooks_that_gate_pods_decide_the_restart(scene: &Scene) {
    let (cluster, client) = (&scene.cluster, scene.cluster.client());
    let (left, right) = (scene.backend("left", &["left"]), scene.backend("right", &["right"]));
    let gate = |target: &Target, namespace: &str, conditions: Value| {
        let mut object = Kind::Validating.object(&target.namespace, target);
        let webhook = &mut object["webhooks"][0];
        webhook["rules"][0]["resources"] = json!(["pods"]);
        webhook["rules"][0]["operations"] = json!(["CREATE"]);
        (webhook["objectSelector"], webhook["matchConditions"]) = (json!({}), conditions);
        webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
        client.patch(&objects::path(&object), Patch::Merge, &object).success();
    };

    gate(&left, "left", json!([{"name": "people", "expression": "request.userInfo.username != 'x'"}]));
    assert_restart(&scene.lost(&["left"], 1)[0], "unknown", "may intercept the creation of its own pods");
    gate(&left, "left", json!([]));
    assert_restart(&scene.lost(&["left"], 1)[0], "no", "left.lab.test intercepts the creation of its own pods");

    gate(&left, "right", json!([]));
    assert_eq!(scene.lost(&["right"], 1)[0]["restart"]["needs"], json!([]));
    let both = scene.lost(&["left", "right"], 1);
    assert_restart(&both[1], "yes", "its Service left/hook would have to start first");
    assert_eq!(both[1]["restart"]["needs"][0]["webhook"], "left.lab.test");
    assert_restart(&scene.lost(&["right", "-n=left", "deploy/hook"], 1)[1], "no", "left/hook would have no ready pod");

    gate(&right, "left", json!([]));
    assert_restart(&scene.lost(&["left"], 1)[0], "yes", "until a new pod is ready");
    let both = scene.lost(&["left", "right"], 1);
    assert_restart(&both[0], "no", "right/hook would be down too");
    assert_restart(&both[1], "no", "left/hook would be down too");

    // A webhook that is down already is in the way too.
    cluster.kubectl(&["-n=left", "scale", "deploy/hook", "--replicas=0"]).success();
    cluster.wait_endpoints(&left, 0);
    let report = scene.run(&["right", "-o=json"]).exits(1).json();
    assert_restart(&report["backends"][0], "no", "left/hook would have no ready pod");
    assert_eq!(report["alreadyBroken"][0]["name"], "left");
    wait_for("the API server to agree", || {
        client.with_query("dryRun=All").create(&objects::pod(&right)).message().contains("left.lab.test")
    });
}

pub fn the_backend_also_needs_its_replica_set_status_and_endpoints(scene: &Scene) {
    let (client, target) = (scene.cluster.client(), scene.backend("needs", &["needs"]));
    let mut object = Kind::Validating.object("needs", &target);
    for (operation, group, resource, after_drain, words) in [
        ("UPDATE", "", "pods/status", "no", "the status update that makes a new pod ready"),
        ("*", "discovery.k8s.io", "endpointslices", "no", "the writes to the Service's EndpointSlices"),
        ("CREATE", "apps", "replicasets", "yes", "the creation of the Deployment's ReplicaSet"),
    ] {
        let webhook = &mut object["webhooks"][0];
        webhook["rules"] =
            json!([{"operations": [operation], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}]);
        webhook["objectSelector"] = json!({});
        webhook["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": "needs"}});
        client.patch(&objects::path(&object), Patch::Merge, &object).success();
        assert_eq!(scene.lost(&["needs"], 1)[0]["restart"]["possible"], after_drain, "{resource}");
        assert_restart(&scene.lost(&["-n=needs", "deploy/hook"], 1)[0], "no", words);
    }

    // Many references, whose effects alternate.
    let mut many = Kind::Mutating.object("many", &target);
    let webhook = |place: usize| {
        let mut webhook = many["webhooks"][0].clone();
        webhook["name"] = json!(format!("w{place}.lab.test"));
        webhook["rules"][0]["resources"] = json!([format!("things{}", place % 7)]);
        webhook
    };
    many["webhooks"] = (0..105).map(webhook).collect();
    let many = create(&scene.cluster, &many);
    let shown = scene.run(&["needs"]).exits(1).stdout;
    assert!(shown.lines().count() < 50 && shown.contains("45 more references with other effects"), "{shown}");
    scene.cluster.kubectl(&["delete", &many]).success();
}

pub fn an_endpoint_may_be_unready_or_no_pod(scene: &Scene) {
    let (cluster, client) = (&scene.cluster, scene.cluster.client());
    let listed = |name| crate::list::row(&cluster.command(BIN).arg("list").run().success().stdout, name);
    let target = scene.backend("publish", &["publish", "spare"]);
    let publishing = json!({"spec": {"publishNotReadyAddresses": true}});
    client.patch(&objects::path(&objects::service(&target)), Patch::Merge, &publishing).success();
    let pods = cluster.pods_of(&client.get(&objects::path(&objects::deployment(&target))).body);
    cluster.set_pod_ready("publish", &pods[1], false);
    let slices = "/apis/discovery.k8s.io/v1/namespaces/publish/endpointslices";
    wait_for("a published pod", || client.get(slices).body.to_string().contains(r#""ready":true,"serving":false"#));
    assert_eq!(scene.lost(&["publish"], 1)[0]["cause"], "its only ready pod would go with Node publish");
    assert_contains(&listed("publish.lab.test"), " 1/2 * ");

    let target = Target::new("publish", "manual");
    let mut service = objects::service(&target);
    service["spec"]["selector"].take();
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"namespace": "publish", "name": "manual", "labels": {"kubernetes.io/service-name": "manual"}},
        "ports": [{"name": "https", "port": 9443}], "endpoints": [{"addresses": ["192.0.2.1"], "nodeName": "manual"}],
    });
    cluster.schedulable_node("manual");
    [service, slice, Kind::Validating.object("manual", &target)].iter().for_each(|it| drop(create(cluster, it)));
    let shown = scene.run(&["manual"]).exits(1).stdout;
    assert!(shown.contains("Its EndpointSlice names no pod") && !shown.contains("could not be read"), "{shown}");
    assert_contains(&listed("manual.lab.test"), " 1/1 * ");
}

pub fn a_new_pod_must_be_admitted_and_selected(scene: &Scene) {
    let (cluster, target) = (&scene.cluster, scene.backend("strict", &["strict"]));
    let gate = |code| scene.run_as(cluster.kubeconfig(), &["--fail-on=lasting", "strict"]).exits(code).stdout;
    let enforce = |level| {
        let label = format!("pod-security.kubernetes.io/enforce={level}");
        cluster.kubectl(&["label", "--overwrite", "ns/strict", &label]).success();
    };
    gate(0);
    enforce("restricted");
    wait_for("the refusal", || !cluster.client().with_query("dryRun=All").create(&objects::pod(&target)).is_success());
    assert_contains(&gate(1), "the API server refuses a new one: violates PodSecurity");
    let as_reader = scene.run(&["--fail-on=lasting", "strict"]).success();
    assert_contains(&as_reader.stdout, "a dry run needs `create` on pods in: strict\n");
    enforce("privileged");
    wait_for("the admission", || cluster.client().with_query("dryRun=All").create(&objects::pod(&target)).is_success());

    for (operation, resource) in [("CREATE", "pods/eviction"), ("UPDATE", "pods/status")] {
        let mut dead = Kind::Mutating.object("dead", &Target::new("strict", "missing"));
        let webhook = &mut dead["webhooks"][0];
        (webhook["rules"][0]["operations"], webhook["rules"][0]["resources"]) = (json!([operation]), json!([resource]));
        webhook["objectSelector"] = json!({});
        let dead = create(cluster, &dead);
        assert_contains(&gate(1), "1 evicted pod could not be replaced, because it is broken already");
        cluster.kubectl(&["delete", &dead]).success();
    }

    let unselect = json!({"spec": {"selector": null}});
    cluster.client().patch(&objects::path(&objects::service(&target)), Patch::Merge, &unselect).success();
    assert_contains(&gate(1), "its stale endpoints would not follow a new pod");
}
