//! The differential test: the same write goes to the policy in the API server, and as a review to the webhook.

use lab::{Client, Cluster, Kind, Target, objects};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::{Seen, node, wait_for_gates};

const CASES: usize = 70;

#[derive(Clone, Debug)]
struct Configuration {
    /// Each webhook's target and failure policy.
    webhooks: Vec<(Target, &'static str)>,
    ignore: Option<&'static str>,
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
        named("shop", "unready"),
        named("shop", "missing"),
        named("absent", "missing"),
        named("default", "ready 443\ndefault/ready"),
        named("shop", "\u{1b}[2J'\"é/../"),
        named("default/ready", "x"),
        Target::new("shop", "long".repeat(100)),
    ]
}

fn rarely<T: Clone + std::fmt::Debug + 'static>(values: &[T]) -> impl Strategy<Value = Option<T>> + use<T> {
    proptest::option::weighted(0.2, select(values.to_vec()))
}

fn configuration() -> impl Strategy<Value = Configuration> {
    let webhooks = proptest::collection::vec((select(targets()), select(&["Fail", "Fail", "Ignore"][..])), 1..=4);
    let ignore =
        rarely(&["true", "TRUE", "false", "service-missing", "port-missing; no-endpoints", "target-port-missing"]);
    (webhooks, ignore, rarely(&["monday", "friday"])).prop_map(|(webhooks, ignore, velero)| Configuration {
        webhooks,
        ignore,
        velero,
    })
}

fn case() -> impl Strategy<Value = Case> {
    let user = rarely(&[
        "system:serviceaccount:shop:operator",
        "system:serviceaccount:default:operator",
        "system:serviceaccount:sho:p",
    ]);
    let kind = select(&[Kind::Validating, Kind::Mutating][..]);
    let writer = (user, rarely(&["helm", "undangle-restore"]), proptest::bool::weighted(0.25));
    (kind, proptest::option::of((configuration(), 0..3usize)), configuration(), writer).prop_map(
        |(kind, before, mut after, (user, manager, dry_run))| {
            // An update keeps some of its targets, and always changes something, so that it is stamped with the time.
            let before = before.map(|(before, kept)| {
                before.webhooks.iter().zip(&mut after.webhooks).take(kept).for_each(|(old, new)| new.0 = old.0.clone());
                before
            });
            Case { kind, before, after, user: user.unwrap_or("alice"), manager: manager.unwrap_or("kubectl"), dry_run }
        },
    )
}

impl Configuration {
    fn object(&self, kind: Kind, revision: &str) -> Value {
        let mut object = kind.object("case", &self.webhooks[0].0);
        let webhook = |(n, (target, policy)): (usize, &(Target, &str))| {
            let mut webhook = objects::webhook(&format!("w{n}"), target);
            webhook["failurePolicy"] = json!(policy);
            webhook
        };
        object["webhooks"] = self.webhooks.iter().enumerate().map(webhook).collect();
        object["metadata"]["annotations"] = json!({"revision": revision});
        self.ignore.iter().for_each(|checks| object["metadata"]["annotations"]["undangle.dev/ignore"] = json!(checks));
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

    fn webhook(&self, replica: &Client) -> Seen {
        let object = self.after.object(self.kind, "2");
        let request = json!({
            "uid": "1",
            "kind": {"group": "admissionregistration.k8s.io", "version": "v1", "kind": object["kind"]},
            "operation": if self.before.is_some() { "UPDATE" } else { "CREATE" },
            "userInfo": {"username": self.user},
            "dryRun": self.dry_run,
            "options": {"fieldManager": self.manager},
            "object": object,
            "oldObject": self.before.as_ref().map(|before| before.object(self.kind, "1")),
        });
        // The replica limits its live reads, and this test asks faster than people do.
        lab::wait_until("an answer that is confirmed", || {
            let seen = super::review(replica, &request);
            if seen.warnings.concat().contains("unconfirmed") { Err(format!("{seen:?}")) } else { Ok(seen) }
        })
    }
}

#[test]
fn both_gates_give_the_same_verdict_in_the_same_words() {
    let cluster = Cluster::start();
    let client = cluster.client();
    cluster.ready_service(&Target::new("default", "ready"));
    cluster.unready_service(&Target::new("default", "unready"));
    cluster.unready_service(&Target::new("shop", "unready"));
    let ports: Vec<_> = (1000..1012).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    for (name, spec) in [
        ("external", json!({"type": "ExternalName", "externalName": "hook.example"})),
        ("portless", json!({"clusterIP": "None"})),
        ("many", json!({"ports": ports})),
    ] {
        let metadata = json!({"namespace": "default", "name": name});
        client.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).success();
    }
    let node = node(&cluster, &[]);
    let (mut runner, mut said) = (TestRunner::deterministic(), Vec::new());
    for (mode, grace, actions) in [
        ("enforce", "1h", "service-in-use=warn"),
        ("strict", "1h", "port-missing=warn"),
        ("enforce", "0", "port-missing=audit"),
        ("warn", "0", "no-endpoints=deny,port-missing=off"),
    ] {
        node.set_env("UNDANGLE_GRACE", grace);
        node.set_env("UNDANGLE_ACTION", actions);
        node.install(mode);
        wait_for_gates(client, &Target::new("default", "ready"), |seen| *seen == Seen::default());
        let replicas: Vec<_> = node.replicas().iter().map(|replica| replica.https()).collect();
        for replica in replicas.iter().cycle().take(CASES) {
            let case = case().new_tree(&mut runner).unwrap().current();
            let policy = case.policy(client);
            assert_eq!(policy, case.webhook(replica), "in {mode} with {actions}, grace {grace}: {case:#?}");
            said.extend(
                policy.rejection.into_iter().map(|message| format!("rejected {message}")).chain(policy.warnings),
            );
        }
    }
    let allowances = ["unchanged", "self-registration", "restore", "fail-open", "starting", "new-namespace", "dry-run"];
    let rejections = ["service-missing", "port-missing", "no-endpoints"].map(|check| format!("rejected {check}"));
    for words in
        allowances.map(|id| format!("Allowance: {id}.")).into_iter().chain(rejections).chain(["The same holds".into()])
    {
        assert!(said.iter().any(|message| message.contains(&words)), "no case came to {words}");
    }
}
