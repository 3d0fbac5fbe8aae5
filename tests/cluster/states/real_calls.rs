//! What undangle sends to make the API server call a webhook, and what it concludes.

use lab::objects::{self, config_map};
use lab::{Behavior, Cluster, Kind, Run, Target, wait_until};
use serde_json::{Value, json};

use super::cases::{by_url, only, working};
use crate::causes::expect::*;
use crate::causes::fault::Fault;
use crate::causes::hook::Manifest;
use crate::repair::support::*;
use crate::roles::Role;

scenarios!(shared_states:
    // It scans the whole cluster.
    Early [a_webhook_for_everything_gets_no_secret]
    Main [
        the_copy_of_an_existing_object_reaches_a_validating_webhook,
        another_webhooks_failure_proves_nothing,
        success_counts_only_if_the_webhook_was_called,
        a_crash_on_a_made_up_object_is_unverified_however_often,
        no_object_is_shown_to_a_webhook_that_does_not_match_it,
        each_usual_kind_can_be_made_up,
        restore_says_what_a_real_call_finds,
    ]
);

/// The requests that this account has made, as verb and URL.
pub fn requests_of(cluster: &Cluster, account: &str) -> Vec<(String, String)> {
    let user = format!("system:serviceaccount:default:{account}");
    let own = cluster.audit_events().into_iter().filter(|event| event["user"]["username"] == user);
    own.map(|event| [&event["verb"], &event["requestURI"]].map(|it| it.as_str().unwrap().to_owned()).into()).collect()
}

/// It may do everything, and its requests can be told from those of others.
pub fn administrator(cluster: &Cluster, name: &str) -> std::path::PathBuf {
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    Role::documented("docs/scan.md").with(&everything).account(cluster, name)
}

fn a_webhook_for_everything_gets_no_secret(cluster: &Cluster) {
    let backend = cluster.backend(&Target::new("nosy", "hook"));
    let api = create(cluster, &Kind::ApiService.object("storing", &backend.target));
    wait_until("the API", || cluster.client().get("/apis/storing.api.lab.test/v1").into_result());
    let account = administrator(cluster, "nosy");
    let rules = [
        ("", "secrets"),
        ("rbac.authorization.k8s.io", "*"),
        ("storing.api.lab.test", "*"),
        ("authentication.k8s.io", "*"),
        ("*", "*"),
    ];
    let hooks = rules.iter().enumerate().map(|(place, (group, resource))| {
        create(
            cluster,
            &matching(Kind::Validating.object(&format!("nosy-{place}"), &backend.target), "*", group, resource),
        )
    });
    let hooks: Vec<Value> = hooks.collect();
    let run = |line| command(cluster, line).env("KUBECONFIG", &account).run();

    let requests = backend.requests();
    names(run("scan --no-probe").success(), &["unverified", "--no-probe"]);
    assert_eq!(backend.reviews(), 0);
    assert!(
        requests_of(cluster, "nosy")
            .iter()
            .all(|(verb, url)| matches!(&**verb, "get" | "list") && !url.contains("proxy"))
    );

    omits(run("scan").success(), "unverified");
    assert!(backend.requests() > requests);
    let writes = wait_until("the dry run in the audit log", || {
        let mut all = requests_of(cluster, "nosy");
        assert!(all.iter().all(|(_, url)| !url.contains("secrets") && !url.contains("rbac")), "{all:?}");
        all.retain(|(verb, url)| !matches!(&**verb, "get" | "list") && !url.contains("/proxy/"));
        if all.is_empty() { Err("there is none") } else { Ok(all) }
    });
    let [(verb, url)] = &writes[..] else { panic!("expected one dry run: {writes:?}") };
    assert!(verb == "patch" && url.contains("/configmaps/") && url.contains("dryRun=All"), "{verb} {url}");
    hooks.iter().chain([&api]).for_each(|object| drop(cluster.client().delete(&objects::path(object)).success()));
}

/// The API server finds out that the name is taken only after admission. Without a probe, nothing else can verify a `url`.
fn the_copy_of_an_existing_object_reaches_a_validating_webhook(cluster: &Cluster) {
    let hook = by_url(only("CREATE", Manifest::new("copied")), cluster);
    let stored = || cluster.client().get("/api/v1/namespaces/copied/configmaps").items().to_vec();
    let (before, reviews) = (stored(), hook.backend.reviews());
    names(hook.run("scan").success(), &["no findings"]);
    assert_eq!((stored(), hook.backend.reviews()), (before, reviews + 1));
}

fn another_webhooks_failure_proves_nothing(cluster: &Cluster) {
    let shadowed = by_url(Manifest::new("shadowed"), cluster);
    let mut first = Kind::Mutating.object("shadowed", &Target::new("shadowed", "absent"));
    first["webhooks"][0]["name"] = json!("first.lab.test");
    create(cluster, &first);
    shadowed.refused("first.lab.test");
    names(omits(shadowed.run("scan").exits(2), "error["), &["unverified", "first.lab.test"]);
}

fn success_counts_only_if_the_webhook_was_called(cluster: &Cluster) {
    let mut hook = by_url(Manifest::new("skipping"), cluster);
    let skip = json!([{"op": "add", "path": "/webhooks/0/matchConditions", "value": [
        {"name": "no-dry-runs", "expression": "!request.dryRun"},
    ]}]);
    cluster.client().patch(&objects::path(&hook.manifest.configuration), lab::Patch::Json, &skip).success();
    hook.backend.stop();
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_until("a dry run to pass", || dry_run.create(&config_map("skipping", "skipping", "a")).into_result());
    names(hook.run("scan").exits(2), &["unverified", "if this webhook is skipped"]);
}

fn a_crash_on_a_made_up_object_is_unverified_however_often(cluster: &Cluster) {
    let mut hook = Manifest::new("fragile").install(cluster);
    hook.backend.start_as(Behavior::NeedsData);
    hook.refused(Fault::ServerError.words());
    for _ in 0..3 {
        names(omits(hook.run("scan").exits(2), "error["), &["made-up"]);
    }
    omits(names(hook.run("wait --timeout 0").success(), &["unverified"]), " answers\n");
    let before = hook.stored();
    hook.run("fix --unblock --yes").exits(2);
    assert_eq!(hook.stored(), before);
}

fn no_object_is_shown_to_a_webhook_that_does_not_match_it(cluster: &Cluster) {
    let hook = Manifest::new("choosy").install(cluster);
    create(cluster, &config_map("another", "choosy", "private"));
    create(cluster, &config_map("choosy", "default", "private-choosy"));
    let account = administrator(cluster, "choosy");
    command(cluster, "scan vwc/choosy").env("KUBECONFIG", &account).run().success();
    assert!(hook.backend.reviews() > 0);
    assert!(requests_of(cluster, "choosy").iter().all(|(_, url)| !url.contains("private")));
}

/// Each must be valid, or the API server would not call a validating webhook.
fn each_usual_kind_can_be_made_up(cluster: &Cluster) {
    let hook = by_url(only("CREATE", Manifest::new("invented")), cluster);
    let kinds = ["/pods", "/services", "/configmaps", "/serviceaccounts", "apps/deployments", "apps/statefulsets"];
    for (group, resource) in kinds.into_iter().chain(["networking.k8s.io/ingresses"]).flat_map(|it| it.split_once('/'))
    {
        hook.set("objectSelector", json!({"matchLabels": {"lab.test/nothing-has": resource}}));
        hook.set("rules/0/apiGroups", json!([group]));
        hook.set("rules/0/resources", json!([resource]));
        let reviews = hook.backend.reviews();
        lab::wait_for(resource, || hook.run("scan").code == 0 && hook.backend.reviews() > reviews);
    }
}

fn restore_says_what_a_real_call_finds(cluster: &Cluster) {
    let mut hook = working(Manifest::new("undone"), cluster);
    Fault::ServerError.provoke(&mut hook);
    hook.run("fix --unblock --yes --backup undone.json").success();
    hook.wait_admitted();
    names(undangle(cluster, "restore undone.json --dry-run").success(), &["warning:", "status 500"]);
    hook.backend.start();
    names(hook.run("scan").success(), &["left-unblocked", "answers again"]);
    omits(undangle(cluster, "restore undone.json").success(), "warning:");
}
