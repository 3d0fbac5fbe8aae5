//! References by `url`, and the URL in an error.

use lab::objects::{self, config_map, path, widget};
use lab::{Cluster, Kind, Target};
use serde_json::{Value, json};

use super::expect::*;
use super::fault::Fault;
use super::hook::*;
use crate::repair::support::*;

scenarios!(shared_causes: Main [two_services_behind_one_name, a_url_and_a_service_behind_one_name, a_dead_url]);
scenarios!(shared_unrouted: Main [a_url_names_a_service]);

/// A webhook whose URL is an address in the lab at which nothing listens.
fn by_url(cluster: &Cluster, id: &str) -> Value {
    let mut configuration = Kind::Validating.object(id, &Target::new("unused", "unused"));
    configuration["webhooks"][0]["clientConfig"] = json!({"url": format!("https://{}:8443/", cluster.unused_ip())});
    configuration
}

fn refused_write(cluster: &Cluster, id: &str) -> String {
    let dry_run = cluster.client().with_query("dryRun=All");
    wait_refused("connection refused", || dry_run.create(&config_map(id, "default", "x")))
}

fn two_services_behind_one_name(cluster: &Cluster) {
    let [mut first, mut second] =
        ["elder", "junior"].map(|id| Manifest::new(id).with("name", json!("sibling.lab.test")).install(cluster));
    let errors = [Fault::ScaledToZero.provoke(&mut first), Fault::ForeignCertificate.provoke(&mut second)];
    for (error, id) in errors.iter().zip(["elder", "junior"]) {
        let why = why_as_json(cluster, error).exits(1);
        assert_eq!(each(&why, "name"), [id], "{why}");
    }
}

fn a_url_and_a_service_behind_one_name(cluster: &Cluster) {
    let _healthy = Manifest::new("innocent").with("name", json!("same-named.lab.test")).install(cluster);
    create(cluster, &by_url(cluster, "same-named"));
    let error = refused_write(cluster, "same-named");
    omits(names(why_of(cluster, error).exits(1), &["same-named"]), "innocent");
}

fn a_dead_url(cluster: &Cluster) {
    cluster.namespace("offsite");
    create(cluster, &config_map("offsite", "offsite", "settings"));
    create(cluster, &by_url(cluster, "offsite"));
    let error = refused_write(cluster, "offsite");
    undangle(cluster, "why -n offsite configmap/settings").exits(1);
    names(why_of(cluster, error).exits(1), &["offsite.lab.test"]);
    names(undangle(cluster, "scan vwc/offsite").exits(1), &["URL https://", "connection refused"]);
}

fn a_url_names_a_service(cluster: &Cluster) {
    let real = Target::new("federation", "translator");
    cluster.ready_service(&real);
    let url = "https://translator.elsewhere.svc:443/convert";
    let mut crd = Kind::Crd.object("spelt", &real);
    crd["spec"]["conversion"]["webhook"]["clientConfig"] = json!({"url": url});
    create(cluster, &crd);
    create(cluster, &widget("spelt", "v1", "federation", "first"));
    let in_v2 = path(&widget("spelt", "v2", "federation", "first"));
    let error = wait_refused("conversion webhook for", || cluster.client().get(&in_v2));

    let files = [objects::service(&real), objects::deployment(&real), crd];
    let scan = |flags| undangle(cluster, &format!("scan crd/widgets.spelt.lab.test -o json {flags}"));
    finds(&lint(cluster, "", &files).success(), "warning service-missing", &["federation"]);
    finds_no(&scan("--no-probe --skip calls-failing"), "service-missing");
    finds(&scan("").exits(1), "error service-missing", &["federation"]);
    names(undangle(cluster, "why -n federation widgets.v2.spelt.lab.test/first"), &["translator"]);
    let why = names(why_of(cluster, error), &["widgets.spelt.lab.test", url]);
    assert_ne!(why.code, 0, "{why}");
}
