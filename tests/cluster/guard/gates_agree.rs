//! The differential test: the same write goes to the policy in the API server, and as a review to the webhook.

use std::sync::atomic::{AtomicUsize, Ordering};

use lab::{Client, Cluster, Kind, Target, objects};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use undangle::judge::{Allowance, ORDERED_INSTALLERS, UNATTENDED_INSTALLERS};

use super::{SHARDS, Seen, node, review_response, wait_for_gates, wide_services};

const CASES: usize = 70;

#[derive(Clone, Debug)]
struct Webhook {
    target: Target,
    failure_policy: &'static str,
    /// Fields that replace those of the lab's webhook.
    scope: Value,
}

#[derive(Clone, Debug)]
struct Configuration {
    webhooks: Vec<Webhook>,
    annotation: Option<(&'static str, &'static str)>,
    velero: Option<&'static str>,
}

#[derive(Clone, Debug)]
struct Case {
    kind: Kind,
    before: Option<Configuration>,
    after: Configuration,
    user: &'static str,
    manager: &'static str,
    dry_run: bool,
}

/// `default` and `shop` are in different shards.
fn targets() -> Vec<Target> {
    let named = |namespace, name| Target::new(namespace, name);
    vec![
        named("default", "ready"),
        named("default", "ready").port(8443),
        named("default", "unready"),
        named("default", "missing"),
        named("default", "read"),
        named("default", "kubernetes"),
        named("default", "kubernetes").port(6443),
        named("default", "external").port(1),
        named("default", "portless"),
        named("default", "many").port(1),
        named("default", "many").port(1003),
        named("shop", "ready"),
        named("shop", "unready"),
        named("shop", "missing"),
        named("absent", "missing"),
        named("default", "ready 443\ndefault/ready"),
        named("shop", "\u{1b}[2J'\"é/../"),
        named("default/ready", "x"),
        Target::new("shop", "long".repeat(100)),
        Target::new("shop", "long".repeat(15)),
        Target::new("n".repeat(63), "s".repeat(63)),
    ]
}

/// None of them matches a request of this test: they are for a version that does not exist.
fn scopes() -> Vec<Value> {
    let rule = |operations: &[&str], group, resources: &[&str], scope| json!({"operations": operations, "apiGroups": [group], "apiVersions": ["v9"], "resources": resources, "scope": scope});
    let pods = rule(&["CREATE"], "", &["pods"], "*");
    let known = ["deployments", "statefulsets", "daemonsets", "jobs", "services", "ingresses", "secrets"];
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "Exists"}]});
    let condition = json!([{"name": "a", "expression": "true"}]);
    let mut scopes = vec![
        json!({"rules": []}),
        json!({"rules": []}),
        json!({"rules": [pods]}),
        json!({"rules": [pods, pods], "namespaceSelector": selector}),
        json!({"rules": [pods], "objectSelector": selector}),
        json!({"rules": [pods], "matchConditions": condition}),
        json!({"rules": [rule(&["*"], "*", &["*"], "*")]}),
        json!({"rules": [rule(&["CREATE", "UPDATE", "DELETE"], "a.test", &["*/*"], "Cluster")]}),
        json!({"rules": [rule(&["CONNECT"], "", &["pods/exec", "é\u{1b}'"], "Namespaced")]}),
        json!({"rules": [rule(&["DELETE"], "", &["nodes", "namespaces", "widgets"], "*")]}),
        json!({"rules": [rule(&["CREATE"], "", &["configmaps", "persistentvolumeclaims"], "*")]}),
    ];
    scopes.extend([0, 3, 6].map(|from| json!({"rules": [rule(&["CREATE"], "", &known[from..], "*")]})));
    scopes
}

fn rarely<T: Clone + std::fmt::Debug + 'static>(values: &[T]) -> impl Strategy<Value = Option<T>> + use<T> {
    proptest::option::weighted(0.2, select(values.to_vec()))
}

fn configuration() -> impl Strategy<Value = Configuration> {
    let webhook = (select(targets()), select(&["Fail", "Fail", "Fail", "Ignore"][..]), select(scopes()));
    let webhook = webhook.prop_map(|(target, failure_policy, scope)| Webhook { target, failure_policy, scope });
    let ignore = ["true", "TRUE", "false", "service-missing", "port-missing; no-endpoints", "target-port-missing"];
    let hooks = [
        ("helm.sh/hook", "post-install, Pre-Upgrade"),
        ("helm.sh/hook", "post-install"),
        ("argocd.argoproj.io/hook", "Sync, PreSync"),
        ("argocd.argoproj.io/hook", "PostSync"),
    ];
    let annotations = [&ignore.map(|checks| ("undangle.dev/ignore", checks))[..], &hooks].concat();
    (proptest::collection::vec(webhook, 1..=4), rarely(&annotations), rarely(&["monday", "friday"]))
        .prop_map(|(webhooks, annotation, velero)| Configuration { webhooks, annotation, velero })
}

fn case() -> impl Strategy<Value = Case> {
    let user = rarely(&[
        "system:serviceaccount:shop:operator",
        "system:serviceaccount:default:operator",
        "system:serviceaccount:sho:p",
    ]);
    let kind = select(&[Kind::Validating, Kind::Mutating][..]);
    let writer = (user, rarely(&["helm", "undangle-restore", "olm", "ansible"]), proptest::bool::weighted(0.25));
    (kind, proptest::option::of((configuration(), 0..3usize)), configuration(), writer).prop_map(
        |(kind, before, mut after, (user, manager, dry_run))| {
            // An update keeps some of its targets, and always changes something, so that it is stamped with the time.
            let before = before.map(|(before, kept)| {
                let pairs = before.webhooks.iter().zip(&mut after.webhooks);
                pairs.take(kept).for_each(|(old, new)| new.target = old.target.clone());
                before
            });
            Case { kind, before, after, user: user.unwrap_or("alice"), manager: manager.unwrap_or("kubectl"), dry_run }
        },
    )
}

/// What chance would seldom come to: every installer, and every sort of update to a Service with unready pods.
fn chosen_cases() -> Vec<Case> {
    let to = |target: &Target| {
        let webhook = Webhook { target: target.clone(), failure_policy: "Fail", scope: scopes().swap_remove(2) };
        Configuration { webhooks: vec![webhook], annotation: None, velero: None }
    };
    let unready = Target::new("shop", "unready");
    let case = |before, manager| Case {
        kind: Kind::Validating,
        before,
        after: to(&unready),
        user: "alice",
        manager,
        dry_run: false,
    };
    let managers = ORDERED_INSTALLERS.iter().chain(&UNATTENDED_INSTALLERS).map(|name| name.trim_end_matches('*'));
    let updates = targets().into_iter().map(|old| case(Some(to(&old)), "kubectl"));
    updates.chain(managers.map(|manager| case(None, manager))).collect()
}

impl Configuration {
    fn object(&self, kind: Kind, revision: &str) -> Value {
        let mut object = kind.object("case", &self.webhooks[0].target);
        let webhook = |(n, own): (usize, &Webhook)| {
            let mut webhook = objects::webhook(&format!("w{n}"), &own.target);
            (webhook["failurePolicy"], webhook["objectSelector"]) = (json!(own.failure_policy), json!({}));
            webhook.as_object_mut().unwrap().extend(own.scope.as_object().unwrap().clone());
            webhook
        };
        object["webhooks"] = self.webhooks.iter().enumerate().map(webhook).collect();
        object["metadata"]["annotations"] = json!({"revision": revision});
        self.annotation.iter().for_each(|(key, value)| object["metadata"]["annotations"][key] = json!(value));
        self.velero.iter().for_each(|name| object["metadata"]["labels"] = json!({"velero.io/restore-name": name}));
        object
    }
}

impl Case {
    fn policy(&self, client: &Client) -> Seen {
        let mut after = self.after.object(self.kind, "2");
        let writer =
            client.impersonate(self.user, &["system:masters"]).with_query(&format!("fieldManager={}", self.manager));
        let writer = if self.dry_run { writer.with_query("dryRun=All") } else { writer };
        let response = match &self.before {
            None => writer.create(&after),
            Some(before) => {
                let created =
                    client.with_query("fieldManager=undangle-restore").create(&before.object(self.kind, "1")).success();
                after["metadata"]["resourceVersion"] = created.body["metadata"]["resourceVersion"].clone();
                writer.replace(&after)
            }
        };
        client.delete(&objects::path(&after));
        Seen::of(&response)
    }

    /// With the messages of all its findings, whatever it shows.
    fn webhook(&self, replica: &Client) -> (Seen, String) {
        // Another user each time, or a notice would not be repeated to Helm.
        static SENT: AtomicUsize = AtomicUsize::new(0);
        // The replica limits its live reads, and this test asks faster than people do.
        lab::wait_until("an answer that is confirmed", || {
            let object = self.after.object(self.kind, "2");
            let response = review_response(
                replica,
                &json!({
                    "uid": "1",
                    "kind": {"group": "admissionregistration.k8s.io", "version": "v1", "kind": object["kind"]},
                    "operation": if self.before.is_some() { "UPDATE" } else { "CREATE" },
                    "userInfo": {"username": format!("{}{}", self.user, SENT.fetch_add(1, Ordering::Relaxed))},
                    "dryRun": self.dry_run,
                    "options": {"fieldManager": self.manager},
                    "object": object,
                    "oldObject": self.before.as_ref().map(|before| before.object(self.kind, "1")),
                }),
            );
            let annotations = response["auditAnnotations"].as_object().into_iter().flatten();
            let all: String = annotations.filter_map(|(_, messages)| messages.as_str()).collect();
            if all.contains("unconfirmed") { Err(all) } else { Ok((Seen::in_review(&response), all)) }
        })
    }

    /// Gives all that was said.
    #[track_caller]
    fn compare(&self, client: &Client, replica: &Client, settings: &str) -> String {
        let (mut policy, (mut webhook, all)) = (self.policy(client), self.webhook(replica));
        // The API server takes the shards in any order, and shows the first rejection that it comes to.
        policy.warnings.sort();
        webhook.warnings.sort();
        if policy.rejection.as_ref().is_some_and(|message| all.contains(message)) && webhook.rejection.is_some() {
            webhook.rejection.clone_from(&policy.rejection);
        }
        assert_eq!(policy, webhook, "with {settings}: {self:#?}");
        let rejection = policy.rejection.map(|message| format!("rejected {message}"));
        all + &rejection.unwrap_or_default() + &policy.warnings.concat()
    }
}

fn create_services(cluster: &Cluster) {
    for namespace in ["default", "shop"] {
        cluster.ready_service(&Target::new(namespace, "ready"));
        cluster.unready_service(&Target::new(namespace, "unready"));
    }
    cluster.namespace(&"n".repeat(63));
    wide_services(cluster, "middle", 40);
    let ports: Vec<_> = (1000..1012).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    for (name, spec) in [
        ("external", json!({"type": "ExternalName", "externalName": "hook.example"})),
        ("portless", json!({"clusterIP": "None"})),
        ("many", json!({"ports": ports})),
    ] {
        let metadata = json!({"namespace": "default", "name": name});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
        cluster.client().create(&service).success();
    }
    // A shard learns of a dead backend in another from the leader, a moment after something names it.
    let mut existing = Kind::Validating.object("existing", &targets()[0]);
    existing["webhooks"] = targets().iter().enumerate().map(|(n, to)| objects::webhook(&format!("w{n}"), to)).collect();
    cluster.client().create(&existing).success();
}

#[test]
fn both_gates_give_the_same_verdict_in_the_same_words() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    create_services(&cluster);
    let (mut runner, mut said) = (TestRunner::deterministic(), String::new());
    let lasting = r#"[{"service": "absent/*"}, {"service": "default/read"}]"#;
    for (round, settings @ (mode, grace, actions, without, enforce_only, exemptions, notices)) in [
        ("enforce", "1h", "service-in-use=warn", "dry-run", "default,shop,absent", "[]", "true"),
        ("strict", "1h", "port-missing=warn", "self-registration", "default,absent", lasting, "true"),
        ("enforce", "0", "port-missing=audit", "starting", "default,shop", lasting, "true"),
        ("warn", "0", "no-endpoints=deny,port-missing=off", "no-rules,exempt", "default,shop", "[]", "false"),
    ]
    .into_iter()
    .enumerate()
    {
        let names = ["GRACE", "ACTION", "WITHOUT_ALLOWANCE", "ENFORCE_ONLY", "EXEMPTIONS", "NOTICES"];
        for (name, value) in names.into_iter().zip([grace, actions, without, enforce_only, exemptions, notices]) {
            node.set_env(&format!("UNDANGLE_{name}"), value);
        }
        node.install(mode);
        if round == 1 {
            node.undangle(&["allow", "default/many"]).success();
        }
        wait_for_gates(client, &Target::new("default", "ready"), |seen| *seen == Seen::default());
        lab::wait_for("a shard for shop that knows the dead backends in default", || {
            let shards = client.get(SHARDS);
            shards.items().iter().any(|shard| shard["spec"]["dangling"].to_string().contains("default/missing:443"))
        });
        let replicas: Vec<_> = node.replicas().iter().map(|replica| replica.https()).collect();
        let random = (0..CASES).map(|_| case().new_tree(&mut runner).unwrap().current());
        let chosen = if mode == "enforce" { chosen_cases() } else { Vec::new() };
        for (case, replica) in random.chain(chosen).zip(replicas.iter().cycle()) {
            said += &case.compare(client, replica, &format!("{settings:?}"));
        }
    }
    let only_for_crds = [Allowance::Installer, Allowance::EmptyCrd, Allowance::Unconfirmed];
    let allowances = Allowance::ALL.iter().copied().filter(|allowance| !only_for_crds.contains(allowance));
    let rejections = ["service-missing", "port-missing", "no-endpoints"].map(|check| format!("rejected {check}"));
    let sentences = [
        "The same holds",
        "does not exist yet. This is normal",
        "has no ready endpoint. This is normal",
        "Later, run",
        "applying again",
        "`undangle allow 'default/*'`",
        "enforce would reject this write",
        "not in enforceOnly",
    ];
    let allowances = allowances.map(|allowance| format!("Allowance: {}.", allowance.id()));
    for words in allowances.chain(rejections).chain(sentences.map(Into::into)) {
        assert!(said.contains(&words), "no case came to {words}");
    }
}
