//! `undangle list`.

use std::path::Path;
use std::sync::mpsc;
use std::{fs, thread};

use lab::{Cluster, ClusterOptions, Kind, Output, Patch, Run, Target, objects, wait_for};
use serde_json::{Value, json};

use crate::relay::relay;
use crate::roles::Role;
use crate::scan::{BIN, assert_contains, create};

fn list(cluster: &Cluster, kubeconfig: &Path, args: &[&str]) -> Output {
    cluster.command(BIN).arg("list").args(args).env("KUBECONFIG", kubeconfig).run()
}

/// The cells of the row that has this name, with single spaces.
#[track_caller]
pub fn row(table: &str, name: &str) -> String {
    let line = table.lines().find(|line| line.contains(name)).unwrap_or_else(|| panic!("no {name} in\n{table}"));
    Vec::from_iter(line.split_whitespace()).join(" ")
}

#[test]
fn lists_every_reference_with_the_documented_role() {
    let controller_manager_flags = vec!["--controllers=disruption".into()];
    let options = ClusterOptions { controller_manager_flags, ..Default::default() };
    let cluster = Cluster::start_with(options);
    let role = Role::documented("docs/list.md");
    let reader = role.account(&cluster, "reader");
    let run = |args: &[&str]| list(&cluster, &reader, args).success();
    assert_eq!(run(&[]).stdout, "0 references\n");

    cluster.schedulable_node("other");
    let [spread, packed, single] = ["spread", "packed", "single"].map(|name| Target::new("shop", name));
    let mut backend =
        cluster.backend_for_pods(&spread, &cluster.deploy_on(&spread, &["lab", "other"]), objects::POD_PORT);
    backend.start();
    cluster.deploy_on(&packed, &["lab", "lab"]);
    cluster.deploy_on(&single, &["lab"]);
    let trusting = |target: &Target| Target { ca_bundle: backend.target.ca_bundle.clone(), ..target.clone() };
    let mut helm = Kind::Validating.object("spread", &backend.target);
    helm["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "r", "meta.helm.sh/release-namespace": "n"});
    let mut open = Kind::Mutating.object("open", &trusting(&single));
    (open["webhooks"][0]["failurePolicy"], open["webhooks"][0]["timeoutSeconds"]) = (json!("Ignore"), json!(3));
    let mut outside = Kind::Mutating.object("outside", &single);
    outside["webhooks"][0]["clientConfig"] = json!({"url": "https://127.0.0.1:1/"});
    let budget = json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": "shop", "name": "keep"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "spread"}}},
    });
    let (packed, single) = (Kind::Validating.object("packed", &trusting(&packed)), trusting(&single));
    let gone = Kind::ApiService.object("gone", &Target::new("shop", "gone"));
    for object in [&helm, &open, &outside, &budget, &packed, &Kind::Crd.object("single", &single), &gone] {
        create(&cluster, object);
    }

    let table = run(&[]).stdout;
    assert_contains(&row(&table, "spread.lab.test"), "validating spread.lab.test Helm r create/update some");
    for (name, end) in [
        ("spread.lab.test", "Fail 10s 2/2 unchecked"),
        ("packed.lab.test", "Fail 10s 2/2 * unchecked"),
        ("open.lab.test", "Ignore 3s 1/1 unchecked"),
        ("outside.lab.test", "Fail 10s ? unchecked"),
        ("widgets.single.lab.test", "- 1/1 * unchecked"),
        ("v1.gone.api.lab.test", "- 0/0 service-missing"),
    ] {
        assert!(row(&table, name).ends_with(end), "{name} in\n{table}");
    }
    let administrators = list(&cluster, cluster.kubeconfig(), &[]).success().stdout;
    assert!(row(&administrators, "spread.lab.test").ends_with("2/2 ready"), "{administrators}");
    assert_contains(&table, "6 references, 2 with a single point of failure, 1 with a finding");

    let write = || cluster.client().with_query("dryRun=All").create(&objects::config_map("spread", "shop", "a"));
    wait_for("a call", || write().is_success() && backend.reviews() > 0);
    backend.stop();
    assert_eq!(write().status, 500);
    let status = || cluster.client().get(&objects::path(&budget)).body["status"].take();
    wait_for("the budget's status", || status()["disruptionsAllowed"] == 1);
    let items = run(&["-o=json"]).json()["items"].take();
    let item = |name: &str| items.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap();
    let (calls, expiry) = (&item("spread")["calls"], item("spread")["caExpires"].as_str().unwrap());
    assert_eq!([&calls["total"], &calls["failed"]], [backend.reviews() + 1, 1]);
    assert!(calls["meanSeconds"].as_f64() > Some(0.0), "{calls}");
    assert_eq!(item("spread")["installer"], "Helm release n/r");
    assert_eq!(item("spread")["disruptionBudgets"], json!([{"name": "keep", "disruptionsAllowed": 1}]));
    assert_eq!(item("packed")["disruptionBudgets"], json!([]));
    let points = ["spread", "packed", "widgets.single.lab.test"].map(|name| &item(name)["singlePointOfFailure"]);
    assert_eq!(points, [&Value::Null, &json!("node"), &json!("pod")]);
    let wide = row(&run(&["-o=wide"]).stdout, "spread.lab.test");
    assert_contains(&wide, &format!("/spread shop/spread:443 lab,other keep (allows 1) {} ", &expiry[..10]));
    assert!(wide.ends_with(&format!("ms 1/{}", calls["total"])), "{wide}");

    for resource in role.resources() {
        let limited = role.without(resource).account(&cluster, resource.trim_start_matches('/'));
        let output = list(&cluster, &limited, &["-o=json"]);
        if resource == "/metrics" {
            let report = output.success().json();
            assert_contains(&report["notes"][0]["message"].to_string(), "cannot get /metrics");
            assert_eq!(report["items"][0]["calls"], Value::Null);
            continue;
        }
        assert_contains(&output.exits(2).stderr, &format!(r#"resource "{resource}""#));
        if resource == "endpointslices" {
            assert!(row(&list(&cluster, &limited, &[]).exits(2).stdout, "packed.lab.test").ends_with("? unchecked"));
        }
        if resource == "services" {
            let shown = list(&cluster, &limited, &[]).exits(2).stdout;
            assert!(shown.matches("unread:").count() == 1 && shown.contains("(and 3 more like it)"), "{shown}");
        }
    }

    long_names_fit_and_own_webhooks_are_left_out_unless_broken(&cluster);
    several_contexts(&cluster);
}

fn long_names_fit_and_own_webhooks_are_left_out_unless_broken(cluster: &Cluster) {
    let mut long = Kind::Mutating.object("long", &Target::new("shop", "gone"));
    long["metadata"]["annotations"] =
        json!({"argocd.argoproj.io/tracking-id": format!("\u{1b}[2J{}:x", "a".repeat(90))});
    long["webhooks"][0]["name"] = json!(format!("{}lab.test", "a-very-long-name.".repeat(14)));
    long["webhooks"][0]["rules"][0]["resources"] = json!(["b", "c", "d", "e"].map(|letter| letter.repeat(40)));
    create(cluster, &long);
    let shipped = cluster.kubectl(&["kustomize", lab::repository("deploy/warn").to_str().unwrap()]).success().stdout;
    let own = shipped.split("\n---\n").filter(|it| it.contains("\nkind: ValidatingWebhookConfiguration"));
    cluster.kubectl_with(&["create", "-f=-"], Vec::from_iter(own).join("\n---\n")).success();

    let table = list(cluster, cluster.kubeconfig(), &[]).success().stdout;
    assert!(table.lines().all(|line| line.len() <= 120) && !table.contains('\u{1b}'), "{table}");
    assert_contains(&row(&table, "references.undangle.dev"), "service-missing");
    let by_url =
        json!([{"op": "replace", "path": "/webhooks/0/clientConfig", "value": {"url": "https://127.0.0.1:1/"}}]);
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/undangle";
    cluster.client().patch(path, Patch::Json, &by_url).success();
    let table = list(cluster, cluster.kubeconfig(), &["--no-probe"]).success().stdout;
    assert!(!table.contains("references.undangle.dev"), "{table}");
    assert_contains(&table, "--include-own adds 1 webhook");
    let usual = "prometheusrulemutate.monitoring.coreos.com";
    long["webhooks"][0]["name"] = json!(usual);
    cluster.client().patch(&objects::path(&long), Patch::Merge, &long).success();
    assert_contains(&list(cluster, cluster.kubeconfig(), &[]).stdout, usual);
    let mut twin = Kind::Mutating.object("twin", &Target::new("shop", "gone"));
    twin["webhooks"][0]["name"] = json!("open.lab.test");
    twin["webhooks"][0]["rules"] =
        json!([{"operations": ["*"], "apiGroups": ["x.io"], "apiVersions": ["*"], "resources": ["*"]}]);
    let twin = create(cluster, &twin);
    let table = list(cluster, cluster.kubeconfig(), &["-o=wide"]).stdout;
    assert_contains(&row(&table, "open.lab.test (twin)"), "write some x.io/* ");
    let names = table.lines().filter(|line| line.starts_with("mutating")).map(|line| line.split_whitespace().nth(1));
    assert!(names.is_sorted() && table.contains("open.lab.test (open)"), "{table}");
    let all = list(cluster, cluster.kubeconfig(), &["--include-own", "-o=wide"]).success().stdout;
    cluster.kubectl(&["delete", &twin]).success();
    assert_contains(&row(&all, "references.undangle.dev"), "Ignore 2s");
    let rows = all.lines().filter(|line| {
        ["validating ", "mutating ", "conversion ", "apiservice "].iter().any(|it| line.starts_with(it))
    });
    assert_contains(&table, &format!("\n{} references", rows.count()));
}

fn several_contexts(east: &Cluster) {
    east.kubectl(&["delete", "validatingwebhookconfigurations", "-l", "app.kubernetes.io/name=undangle"]).success();
    // Each cluster has a network of its own, so connections cross over through a relay.
    let (door, closed) = (east.listen(), east.listen().local_addr().unwrap());
    let (door_address, (incoming, connections)) = (door.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || door.incoming().flatten().try_for_each(|near| incoming.send(near)));
    let west = Cluster::start();
    create(&west, &Kind::Validating.object("west", &Target::new("bank", "gone")));
    let west_address = west.address();
    thread::spawn(move || connections.into_iter().for_each(|near| relay(near, west_address)));

    let mut config = json!({"clusters": [], "users": [], "contexts": []});
    for (name, cluster, address) in
        [("down", east, closed), ("east", east, east.address()), ("west", &west, door_address)]
    {
        let mut own: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
        own["clusters"][0]["cluster"]["server"] = json!(format!("https://{address}"));
        own["clusters"][0]["cluster"]["tls-server-name"] = json!(cluster.address().ip());
        own["contexts"][0]["context"] = json!({"cluster": name, "user": name});
        for part in ["clusters", "users", "contexts"] {
            own[part][0]["name"] = json!(name);
            config[part].as_array_mut().unwrap().push(own[part][0].take());
        }
    }
    let kubeconfig = east.folder().join("contexts");
    fs::write(&kubeconfig, config.to_string()).unwrap();

    let table = list(east, &kubeconfig, &["--context=west", "--context=east"]).success().stdout;
    assert!(row(&table, "west.lab.test").starts_with("west validating"), "{table}");
    // A long name leaves no room for the column.
    assert_contains(&table, "[east]\nTYPE ");
    assert!(table.lines().all(|line| line.len() <= 120), "{table}");
    let all = list(east, &kubeconfig, &["--all-contexts", "-o=json"]).exits(2);
    assert_contains(&all.stderr, "[down] cannot list");
    let counts =
        |context, references, problems| json!({"context": context, "references": references, "problems": problems});
    assert_eq!(all.json()["contexts"], json!([counts("down", 0, 1), counts("east", 7, 0), counts("west", 1, 0)]));
    assert_eq!([&all.json()["items"][7]["context"], &all.json()["items"][7]["name"]], ["west", "west"]);

    let arn = "arn:aws:eks:eu-central-1:123456789012:cluster/payments-production-eu-central-1-blue";
    config["contexts"][1]["name"] = json!(arn);
    fs::write(&kubeconfig, config.to_string()).unwrap();
    let table = list(east, &kubeconfig, &["--all-contexts"]).exits(2).stdout;
    assert_contains(&table, &format!("[{arn}]\nTYPE "));
    assert!(table.lines().all(|line| line.len() <= 120 || line.contains("unread:")), "{table}");
    assert!(table.ends_with("Listed 8 references in 3 contexts; not fully read: down\n"), "{table}");
}
