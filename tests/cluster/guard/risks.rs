//! The policy's warning about `self-deadlock` and `blocks-system`, where the write alone proves one.

use lab::{Cluster, Kind, Patch, Response, Run, Target, objects};
use serde_json::{Value, json};

use super::{BIN, node};
use crate::repair::support::matching;

const CHECKS: [&str; 2] = ["self-deadlock", "blocks-system"];

fn warned_of(response: Response) -> Vec<&'static str> {
    let warnings = response.success().warnings;
    let check = |text: &String| CHECKS.into_iter().find(|check| text.contains(&format!("{check}: ")));
    warnings.iter().map(|text| check(text).unwrap_or_else(|| panic!("another warning: {text}"))).collect()
}

fn by_name(operator: &str, name: &str) -> Value {
    let requirement = json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": [name]});
    json!({"namespaceSelector": {"matchExpressions": [requirement]}})
}

#[test]
fn gates_warn_once_of_a_risk_that_the_write_proves_and_lint_finds_the_same() {
    let cluster = Cluster::start();
    let (client, node) = (cluster.client(), node(&cluster, &[]));
    let target = Target::new("shop", "hook");
    cluster.deploy_on(&target, &["lab"]);
    node.install("strict");
    let dry_run = client.with_query("dryRun=All");
    let configuration = |group, resource, fields: &Value| {
        let mut object = matching(Kind::Mutating.object("gate", &target), "*", group, resource);
        object["webhooks"][0].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        object
    };

    let [deadlock, system] = CHECKS.map(Some);
    let by_label = json!({"matchExpressions": [{"key": "exempt", "operator": "DoesNotExist"}]});
    for (group, resource, fields, expected) in [
        ("", "pods", json!({}), deadlock),
        ("*", "*", by_name("NotIn", "kube-system"), deadlock),
        ("", "pods/*", by_name("In", "shop"), deadlock),
        ("", "pods", by_name("NotIn", "shop"), system),
        ("*", "*/*", by_name("In", "bank"), system),
        ("coordination.k8s.io", "leases", by_name("NotIn", "kube-system"), system),
        ("", "pods/binding", by_name("In", "shop"), deadlock),
        ("*", "leases", json!({"failurePolicy": "Ignore"}), system),
        ("*", "leases", json!({"failurePolicy": "Ignore", "timeoutSeconds": 3}), None),
        ("", "pods", by_name("In", "bank"), None),
        ("", "pods/exec", json!({}), None),
        ("example.com", "pods", json!({}), None),
        ("", "pods", json!({"failurePolicy": "Ignore"}), None),
        ("", "pods", json!({"namespaceSelector": by_label}), None),
        ("", "pods", json!({"objectSelector": by_label}), None),
        ("", "pods", json!({"matchConditions": [{"name": "others", "expression": "request.name != 'a'"}]}), None),
    ] {
        let object = configuration(group, resource, &fields);
        assert_eq!(warned_of(dry_run.create(&object)), Vec::from_iter(expected), "{resource} with {fields}");
        if let Some(check) = expected {
            let files = [object, objects::service(&target), objects::deployment(&target)].map(|it| it.to_string());
            let lint = cluster.command(BIN).args(["lint", "-"]).run_with(files.join("\n---\n"));
            assert!(lint.stdout.contains(&format!("[{check}]")), "{lint}");
        }
    }

    let mut risky = configuration("", "pods", &by_name("In", "shop"));
    let mut second = risky["webhooks"][0].clone();
    second["name"] = json!("second.lab.test");
    risky["webhooks"].as_array_mut().unwrap().push(second);
    let mut silenced = risky.clone();
    silenced["metadata"]["annotations"] = json!({"undangle.dev/ignore": "self-deadlock"});
    assert!(warned_of(dry_run.create(&silenced)).is_empty());
    assert_eq!(warned_of(client.create(&risky)), ["self-deadlock"]);
    let label = json!({"metadata": {"labels": {"version": "2"}}});
    assert!(warned_of(client.patch(&objects::path(&risky), Patch::Merge, &label)).is_empty());

    client.delete(&objects::path(&risky)).success();
    node.install("audit");
    lab::wait_for("the mode audit to show nothing", || warned_of(dry_run.create(&risky)).is_empty());
}
