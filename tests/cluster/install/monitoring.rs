//! The alert rules and the dashboard.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use lab::{Cluster, Kind, Node, Run, Target, objects, repository, wait_until};
use serde_json::{Value, json};

use super::values::{find, render};

const ALERTS: &str = "deploy/chart/files/alerts.yaml";
const ALERT_TESTS: &str = "tests/fixtures/alerts.test.yaml";
const DASHBOARD: &str = "deploy/chart/files/dashboard.json";

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn rules() -> Vec<Value> {
    serde_saphyr::from_str::<Value>(&read(ALERTS)).unwrap()["groups"][0]["rules"].as_array().unwrap().clone()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m")).collect()
}

fn metrics_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("undangle_")).collect()
}

#[test]
#[ignore = "needs promtool: put it on PATH (it comes with Prometheus) and run `cargo xtask test`"]
fn each_alert_fires_when_it_should() {
    Command::new("promtool").args(["test", "rules"]).arg(repository(ALERT_TESTS)).run().success();
    for rule in rules() {
        let name = rule["alert"].as_str().unwrap();
        assert!(read(ALERT_TESTS).contains(name) && read("docs/monitoring.md").contains(name), "{name}");
    }
}

#[test]
#[ignore = "needs promtool: put it on PATH (it comes with Prometheus) and run `cargo xtask test`"]
fn the_dashboards_queries_parse() {
    let rules: Value = dashboard_queries().iter().map(|query| json!({"record": "panel", "expr": query})).collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    Command::new("promtool").args(["check", "rules", "--lint=none"]).arg(file.path()).run().success();
}

#[test]
fn the_chart_ships_the_same_rules_and_dashboard() {
    let on = "prometheusRule: {enabled: true, skip: [UndangleDown]}\ngrafanaDashboard: {enabled: true}";
    let objects = render(on).unwrap();
    let kept: Value = rules().into_iter().filter(|rule| rule["alert"] != "UndangleDown").collect();
    assert_eq!(find(&objects, "PrometheusRule")["spec"]["groups"][0]["rules"], kept);
    assert_eq!(find(&objects, "ConfigMap")["data"]["undangle.json"], read(DASHBOARD));
}

/// The guard must have admitted, and be auditing, a broken CRD.
pub fn every_metric_that_is_named_is_served(cluster: &Cluster, node: &Node) {
    let announced = objects::service(&Target::new("default", "announced"));
    cluster.client().create(&announced).success();
    // The audit needs a certificate to check. This webhook fails open, so it changes nothing that undangle registers.
    let backend = cluster.backend(&Target::new("default", "monitored"));
    let mut webhook = Kind::Validating.object("monitored", &backend.target);
    webhook["webhooks"][0]["failurePolicy"] = json!("Ignore");
    cluster.client().create(&webhook).success();

    let alerts = rules().into_iter().map(|rule| rule["expr"].as_str().unwrap().to_owned());
    let queries: Vec<_> = alerts.chain(dashboard_queries()).collect();
    let scrape = wait_until("every metric", || {
        let scrape: String = node.replicas().iter().map(|replica| replica.metrics().text).collect();
        for query in &queries {
            for metric in metrics_in(query) {
                let sample = scrape.lines().find(|line| line.split(['{', ' ']).next() == Some(metric));
                let sample = sample.ok_or(format!("{metric} is not served"))?;
                let mut groups =
                    query.split("by (").skip(1).flat_map(|rest| rest.split(')').next().unwrap().split(", "));
                // Prometheus adds these two.
                let known =
                    |label: &str| ["cluster", "namespace"].contains(&label) || sample.contains(&format!("{label}="));
                assert!(groups.all(known), "{query} groups by a label that {sample} lacks");
            }
        }
        Ok::<_, String>(scrape)
    });
    cluster.client().delete(&objects::path(&webhook)).success();
    let page = read("docs/reference/metrics.md");
    let series = |family: &str| ["", "_total"].iter().any(|end| page.contains(&format!("`{family}{end}`")));
    for line in scrape.lines().filter(|line| line.starts_with("# TYPE")) {
        assert!(metrics_in(line).into_iter().all(series), "the reference lacks {line}");
    }
}
