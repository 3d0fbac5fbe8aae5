//! Other projects' real installs. docs/installs.md holds the table that this prints.

mod uninstalls;

use std::fs;
use std::sync::LazyLock;

use lab::{Client, Corpus, Program};
use serde_json::{Value, json};

use super::install::{Install, is_service, kind, name, references};
use super::order::Order;
use super::table;
use super::target_cluster::{Way, in_new_and_old_namespaces};
use crate::guard::Seen;

/// Their operators correct the reference, or create the Service, at run time. No manifest shows that.
const REPAIRED_AT_RUN_TIME: [&str; 2] = ["dapr", "security-profiles-operator"];

static HEALTHY: LazyLock<Vec<Install>> = LazyLock::new(|| installs(true));

fn installs(healthy: bool) -> Vec<Install> {
    let manifests = Corpus::ALL.into_iter().flat_map(Corpus::manifests);
    manifests.filter(|manifest| manifest.healthy == healthy).filter_map(|manifest| Install::of(&manifest)).collect()
}

/// Whether the object is an APIService or a webhook with rules that is sent ahead of its Service, or a CRD that is
/// sent ahead of a Service in `default`.
fn is_sent_too_early(object: &Value, sent: &[Value]) -> bool {
    let later = || sent.iter().skip_while(|other| *other != object);
    references(object).iter().any(|reference| {
        let harmful = match kind(object) {
            "APIService" => true,
            "CustomResourceDefinition" => reference.service.namespace == "default",
            _ => reference.has_rules && !reference.fails_open,
        };
        harmful && later().any(|other| is_service(other, &reference.service))
    })
}

#[test]
#[ignore = "needs the corpus: set LAB_CORPUS (docs/contributing/development.md) and run `cargo xtask test`"]
fn healthy_installs_pass_quietly_but_for_those_that_the_manual_lists() {
    let outcomes = in_new_and_old_namespaces(Program::Helm3, &HEALTHY, |cluster, install, way| {
        cluster.install_past_rejections(install, way)
    });
    println!("{}", table::of(&outcomes));
    let manual = fs::read_to_string(lab::repository("docs/installs.md")).unwrap().to_lowercase();
    for outcome in &outcomes {
        for object in &outcome.rejected {
            let excepted =
                REPAIRED_AT_RUN_TIME.contains(&&*outcome.install) || is_sent_too_early(object, &outcome.sent);
            assert!(excepted && outcome.way != Way::Helm, "{} was rejected: {outcome}", name(object));
            assert!(manual.contains(&outcome.install), "docs/installs.md does not list {outcome}");
        }
    }
    table::assert_quiet(&outcomes);
}

#[test]
#[ignore = "needs the corpus: set LAB_CORPUS (docs/contributing/development.md) and run `cargo xtask test`"]
fn the_fixture_has_the_order_of_every_healthy_install() {
    let (fixture, mut missing) = (Order::fixture(), String::new());
    for install in HEALTHY.iter() {
        for order in install.referenced_services().iter().map(|service| Order::of(install, service)) {
            if !fixture.iter().any(|(known, _)| *known == order) {
                missing += &format!("\n{order} ({})", install.name);
            }
        }
    }
    assert!(missing.is_empty(), "tests/fixtures/install-orders.txt lacks:{missing}");
}

#[test]
#[ignore = "needs the corpus: set LAB_CORPUS (docs/contributing/development.md) and run `cargo xtask test`"]
fn a_broken_install_prints_something_and_its_first_object_is_rejected() {
    let outcomes = in_new_and_old_namespaces(Program::Helm3, &installs(false), |cluster, install, way| {
        let outcome = cluster.install(install, way);
        assert!(!outcome.warnings.is_empty() && outcome.rejected.is_empty(), "{outcome}");
        let crds = install.objects.iter().filter(|object| kind(object) == "CustomResourceDefinition");
        let rejected = crds.map(|crd| assert_first_object_is_rejected(cluster.client(), crd)).count();
        assert!(rejected > 0 || way == Way::File, "the broken chart {} has no conversion CRD", install.name);
        outcome
    });
    assert!(outcomes.iter().any(|outcome| outcome.way == Way::Helm), "the corpus has no broken chart");
}

fn assert_first_object_is_rejected(client: &Client, crd: &Value) {
    let spec = &crd["spec"];
    let [group, version, plural] =
        [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]].map(|text| text.as_str().unwrap());
    let scope = if spec["scope"] == "Namespaced" { "namespaces/default/" } else { "" };
    let path = format!("/apis/{group}/{version}/{scope}{plural}");
    let object = json!({"apiVersion": format!("{group}/{version}"), "kind": spec["names"]["kind"], "metadata": {"name": "first"}});
    lab::wait_until("the fence", || {
        let response = client.with_query("dryRun=All").post(&path, &object);
        if response.warnings.concat().contains("conversion-broken") { Ok(()) } else { Err(response) }
    });
    Seen::of(&client.post(&path, &object)).rejected("conversion-broken");
}
