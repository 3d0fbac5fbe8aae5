//! Both gates, for each check, kind, mode and allowance. These tests also run on the oldest Kubernetes.

use lab::{Client, Cluster, Kind, Patch, Target, objects};
use serde_json::{Value, json};

use super::{Seen, node, own_words, try_write, wait_for_gates};

fn healthy() -> Target {
    Target::new("default", "healthy")
}

fn missing() -> Target {
    Target::new("default", "missing")
}

fn unready() -> Target {
    Target::new("default", "unready")
}

fn list(items: Vec<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

fn broken() -> [(&'static str, Target); 3] {
    [("service-missing", missing()), ("port-missing", healthy().port(9443)), ("no-endpoints", unready())]
}

/// An object of each kind for each check, pointing at what `aim` makes of that check's broken target.
fn batch(prefix: &str, aim: impl Fn(Target) -> Target) -> Vec<(&'static str, Value)> {
    let each = |(check, target): (&'static str, Target)| {
        let target = aim(target);
        Kind::ALL.map(|kind| (check, kind.object(&format!("{prefix}-{check}"), &target)))
    };
    broken().into_iter().flat_map(each).collect()
}

#[test]
fn each_check_kind_and_mode_through_kubectl() {
    let cluster = Cluster::start_with(lab::ClusterOptions { audit_log: true, ..Default::default() });
    cluster.ready_service(&healthy());
    cluster.client().create(&objects::service(&unready())).success();
    let node = node(&cluster, &[("UNDANGLE_GRACE", "0")]);
    let kubectl = |args: &[&str], batch: &[(&str, Value)]| {
        let items = list(batch.iter().map(|(_, object)| object.clone()).collect());
        cluster.kubectl_with(&[args, &["--validate=false", "-f", "-"]].concat(), items)
    };
    for mode in ["audit", "warn", "enforce", "strict"] {
        node.install(mode);
        let verbs: [(&str, &[&str]); 4] = [
            ("create", &["create"]),
            ("update", &["apply"]),
            ("server-side", &["apply", "--server-side"]),
            ("dry-run", &["create", "--dry-run=server"]),
        ];
        for (verb, args) in verbs {
            let prefix = format!("{mode}-{verb}");
            if matches!(verb, "update" | "server-side") {
                let output = kubectl(args, &batch(&prefix, |_| healthy())).success();
                assert_eq!(own_words(&output.stderr), None, "{output}");
            }
            let batch = batch(&prefix, |target| target);
            let output = kubectl(args, &batch);
            let expected = match (mode, verb) {
                ("audit", _) => None,
                ("warn", _) | ("enforce", "dry-run") => Some("warned"),
                _ => Some("rejected"),
            };
            assert_eq!(output.code == 0, expected != Some("rejected"), "{output}");
            for (check, object) in &batch {
                let subject = format!(
                    "{check}: {} {}",
                    object["kind"].as_str().unwrap(),
                    object["metadata"]["name"].as_str().unwrap()
                );
                let line = output.stderr.lines().find(|line| line.contains(&subject));
                let seen = line.map(|line| if line.starts_with("Warning: ") { "warned" } else { "rejected" });
                assert_eq!(seen, expected, "{mode}, {verb}, {subject}: {output}");
                let foretold = line.is_some_and(|line| line.ends_with("the write would be rejected."));
                assert_eq!(foretold, (mode, verb) == ("enforce", "dry-run"), "{output}");
                cluster.client().delete(&objects::path(object));
            }
        }
    }
    // In every mode each finding reaches the API server's audit log.
    let events = cluster.audit_events();
    let annotations = events.iter().filter_map(|event| event["annotations"].as_object()).flatten();
    let annotations: Vec<_> = annotations.map(|(key, value)| (key, value.as_str().unwrap())).collect();
    for mode in ["audit", "warn", "enforce", "strict"] {
        for (check, object) in batch(&format!("{mode}-create"), |target| target) {
            let subject =
                format!("{} {}", object["kind"].as_str().unwrap(), object["metadata"]["name"].as_str().unwrap());
            let noted =
                |(key, value): &(&String, &str)| key.ends_with(&format!("/{check}")) && value.contains(&subject);
            assert!(annotations.iter().any(noted), "no audit annotation for {subject}");
        }
    }
}

/// Writes one object for each gate, after `edit`, and gives what both said.
fn both(client: &Client, target: &Target, edit: impl Fn(&mut Value)) -> [Seen; 2] {
    [Kind::Mutating, Kind::Crd].map(|kind| {
        let mut object = kind.object("allowance", target);
        edit(&mut object);
        let (seen, path) = (Seen::of(&client.create(&object)), objects::path(&object));
        client.delete(&path);
        lab::wait_for("the object to go", || client.get(&path).status == 404);
        seen
    })
}

#[test]
fn allowances_turn_a_rejection_into_a_warning() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    cluster.ready_service(&healthy());
    cluster.unready_service(&unready());
    cluster.namespace("fresh");
    cluster.namespace("kube-fresh");
    let account = |namespace| client.impersonate(&format!("system:serviceaccount:{namespace}:op"), &["system:masters"]);
    let velero = |object: &mut Value| object["metadata"]["labels"] = json!({"velero.io/restore-name": "monday"});
    for mode in ["enforce", "strict"] {
        node.install(mode);
        let always =
            |seen: [Seen; 2], allowance| seen.iter().for_each(|s| s.warned(&format!("Allowance: {allowance}.")));
        let never = |seen: [Seen; 2]| seen.iter().for_each(|seen| seen.rejected("service-missing"));
        let unless_strict = |seen: &Seen, allowance| match mode {
            "strict" => seen.rejected("Service "),
            _ => seen.warned(&format!("Allowance: {allowance}.")),
        };
        let notice_unless_strict = |seen: &Seen, check| match mode {
            "strict" => seen.rejected(check),
            _ => seen.noticed(check),
        };

        both(&account("default"), &missing(), |_| ()).iter().for_each(|seen| seen.noticed("service-missing"));
        never(both(&account("default-2"), &missing(), |_| ()));
        always(both(&client.with_query("fieldManager=undangle-restore"), &missing(), |_| ()), "restore");
        always(both(client, &missing(), velero), "restore");
        both(client, &unready(), |_| ()).iter().for_each(|seen| notice_unless_strict(seen, "no-endpoints"));
        both(client, &Target::new("fresh", "missing"), |_| ())
            .iter()
            .for_each(|s| notice_unless_strict(s, "service-missing"));
        let [configuration, empty_crd] = both(client, &Target::new("kube-fresh", "missing"), |_| ());
        configuration.rejected("service-missing");
        notice_unless_strict(&empty_crd, "service-missing");
        let hook = |object: &mut Value| object["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install"});
        let istioctl = client.with_query("fieldManager=istio-operator");
        for seen in [both(client, &missing(), hook), both(&istioctl, &missing(), |_| ())].concat() {
            notice_unless_strict(&seen, "service-missing");
        }

        let mut no_rules = Kind::Validating.object("no-rules", &missing());
        let first_rules = no_rules.clone();
        no_rules["webhooks"][0]["rules"] = json!([]);
        notice_unless_strict(&Seen::of(&client.create(&no_rules)), "service-missing");
        client.with_query("fieldManager=undangle-restore").apply(&no_rules).success();
        match (mode, Seen::of(&client.apply(&first_rules))) {
            ("strict", seen) => seen.warned("Allowance: unchanged."),
            (_, seen) => seen.rejected("service-missing"),
        }
        client.delete(&objects::path(&no_rules));
        never(both(client, &Target::new("absent", "missing"), |_| ()));

        let mut open = Kind::Validating.object("open", &missing());
        open["webhooks"][0]["failurePolicy"] = json!("Ignore");
        unless_strict(&Seen::of(&client.create(&open)), "fail-open");
        client.delete(&objects::path(&open));

        let named = ["helm", "argocd-controller", "kustomize-controller", "catalog", "terraform-provider-helm_v3.0.0"];
        let embedding = [
            "flux-operator",
            "fleetagent",
            "pulumi-kubernetes-1a2b",
            "clusterctl",
            "kapp-linux-amd64",
            "configsync.gke.io",
        ];
        let named = named.iter().chain(&embedding).map(|manager| client.with_query(&format!("fieldManager={manager}")));
        // As another user, to whom the notice has not been shown yet.
        for installer in
            named.chain([client.impersonate("bob", &["system:masters"]).with_header("User-Agent", "helm/v3.19.0")])
        {
            let [configuration, crd] = both(&installer, &missing(), |_| ());
            configuration.rejected("service-missing");
            notice_unless_strict(&crd, "service-missing");
        }

        let ignoring = |checks: &'static str| {
            both(client, &missing(), move |object| {
                object["metadata"]["annotations"] = json!({"undangle.dev/ignore": checks})
            })
        };
        ignoring("true").iter().chain(&ignoring("no-endpoints, service-missing")).for_each(Seen::silent);
        never(ignoring("no-endpoints"));
    }

    // What is not judged, even in `strict`.
    let external = json!({"type": "ExternalName", "externalName": "hook.example"});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "default", "name": "external"}, "spec": external});
    client.create(&service).success();
    wait_for_gates(client, &Target::new("default", "external"), |seen| *seen == Seen::default());
    both(client, &Target::new("default", "external"), |_| ()).iter().for_each(Seen::silent);
    both(client, &Target::new("default", "kubernetes"), |_| ()).iter().for_each(Seen::silent);
    let mut by_url = Kind::Validating.object("url", &missing());
    by_url["webhooks"][0]["clientConfig"] = json!({"url": "https://hook.example/"});
    Seen::of(&client.create(&by_url)).silent();
}

#[test]
fn what_dangles_already_can_be_injected_repaired_and_deleted() {
    let cluster = Cluster::start();
    let client = cluster.client();
    cluster.ready_service(&healthy());
    let mut open = Kind::Validating.object("open", &missing());
    open["webhooks"][0]["failurePolicy"] = json!("Ignore");
    let dangling = Kind::ALL.map(|kind| kind.object("old", &missing()));
    dangling.iter().chain([&open]).for_each(|object| drop(client.apply(object).success()));
    let node = node(&cluster, &[]);
    node.install("strict");

    let bundle = lab::Authority::default().bundle();
    for kind in Kind::ALL {
        let path = objects::path(&kind.object("old", &missing()));
        Seen::of(&client.apply(&kind.object("old", &missing().ca_bundle(&bundle)))).warned("Allowance: unchanged.");
        Seen::of(&client.apply(&kind.object("old", &healthy()))).silent();

        // Had the reason been `Invalid`, kubectl would now delete the object and try to create it.
        let uid = client.get(&path).body["metadata"]["uid"].clone();
        let forced = cluster.kubectl_with(&["apply", "--force", "-f", "-"], kind.object("old", &missing())).exits(1);
        assert!(forced.stderr.contains("service-missing"), "{forced}");
        assert_eq!(client.get(&path).body["metadata"]["uid"], uid);
        client.delete(&path).success();
    }
    let close = json!([{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Fail"}]);
    Seen::of(&client.patch(&objects::path(&open), Patch::Json, &close)).rejected("service-missing");
    Seen::of(&client.delete(&objects::path(&open))).silent();
}

#[test]
fn a_reference_ahead_of_its_service_passes_the_second_time_and_the_grace_runs_out() {
    let cluster = Cluster::start();
    let node = node(&cluster, &[]);
    node.install("enforce");
    let late = Target::new("default", "late");
    let file =
        list(vec![Kind::Validating.object("late", &late), Kind::Crd.object("late", &late), objects::service(&late)]);
    let first = cluster.kubectl_with(&["apply", "-f", "-"], &file).exits(1);
    assert_eq!(first.stderr.matches("applying again will pass").count(), 2, "{first}");
    cluster.kubectl_with(&["apply", "-f", "-"], &file).success();

    // One configuration with as many webhooks as the largest operators have stays within CEL's cost limits.
    let mut large = Kind::Mutating.object("large", &missing());
    large["webhooks"] = (0..500).map(|n| objects::webhook(&format!("w{n}"), &missing())).collect();
    Seen::of(&cluster.client().create(&large)).rejected("The same holds for 499 more.");
    cluster.client().with_query("fieldManager=undangle-restore").apply(&large).success();
    large["webhooks"] = (0..500).map(|n| objects::webhook(&format!("w{n}"), &missing().port(1))).collect();
    Seen::of(&cluster.client().apply(&large)).rejected("The same holds for 499 more.");
    cluster.client().delete(&objects::path(&large)).success();

    cluster.namespace("ageing");
    let pod = objects::path(&objects::pod(&healthy()));
    cluster.ready_service(&healthy());
    node.set_env("UNDANGLE_GRACE", "3s");
    node.set_env("UNDANGLE_WITHOUT_ALLOWANCE", "empty-crd");
    node.set_env("UNDANGLE_ACTION", "service-missing=deny,no-endpoints=deny,port-missing=off");
    node.install("warn");
    let waiting = Target::new("default", "waiting");
    cluster.unready_service(&waiting);
    wait_for_gates(cluster.client(), &waiting, |seen| seen.warnings.concat().contains("Allowance: pods-not-ready."));
    for kind in Kind::ALL {
        cluster.client().apply(&kind.object("moved", &healthy())).success();
        Seen::of(&cluster.client().apply(&kind.object("moved", &waiting))).rejected("no-endpoints");
    }
    for target in [late.clone(), Target::new("ageing", "missing")] {
        wait_for_gates(cluster.client(), &target, |seen| seen.warnings.concat().contains("Allowance: dry-run."));
        Seen::of(&try_write(cluster.client(), Kind::Validating, "aged", &target)).rejected("Service ");
    }
    // An old Service that loses its last pod counts as starting from then, not from its creation.
    let slices =
        "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices?labelSelector=kubernetes.io/service-name=healthy";
    let before = jiff::Timestamp::now().as_second();
    cluster.client().delete(&pod).success();
    lab::wait_for("the slice to empty", || {
        cluster.client().get(slices).items().iter().all(|s| s["endpoints"][0].is_null())
    });
    lab::wait_until("the index to show since when", || {
        let index = cluster.client().get("/apis/undangle.dev/v1/backendindexes");
        let services = index.items()[0]["spec"]["services"].as_str().unwrap().to_owned();
        let since = services.lines().find_map(|line| line.strip_prefix("default/healthy 443=")?.parse::<i64>().ok());
        since.map(|since| assert!(since >= before, "{since} is before {before}")).ok_or(services)
    });
    both(cluster.client(), &late.port(1), |_| ()).iter().for_each(Seen::silent);
}
