//! Real install manifests and reported mistakes, read in place where they are at hand.

use std::collections::BTreeSet;
use std::fs;

use super::*;

struct Manifest {
    file: String,
    namespace: String,
    healthy: bool,
    text: String,
}

fn shared(path: &str) -> Option<String> {
    Some(fs::read_to_string(lab::corpus()?.join("..").join(path)).unwrap())
}

fn manifests() -> Vec<Manifest> {
    let manifest = |row: &str| {
        let cells: Vec<_> = row.split('\t').collect();
        let text = shared(&format!("corpus/{}", cells[0])).unwrap();
        Manifest { file: cells[0].into(), namespace: cells[1].into(), healthy: cells[2] == "healthy", text }
    };
    shared("corpus/index.tsv").iter().flat_map(|index| index.lines().skip(1)).map(manifest).collect()
}

fn service_of(finding: &Value) -> (String, String) {
    (text(&finding["service"]["namespace"]).into(), text(&finding["service"]["name"]).into())
}

#[test]
fn only_the_broken_manifests_have_errors() {
    for Manifest { file, namespace, healthy, text } in manifests() {
        let output = check_with(&["-n", &namespace], &[&text]);
        let errors: BTreeSet<_> = found(&output).into_iter().filter(|found| found.starts_with("error")).collect();
        assert_eq!(Vec::from_iter(errors), if healthy { &[][..] } else { &["error service-missing"] }, "{file}");
        assert_ne!(output.json()["references"], 0, "{file}");
        if file.starts_with("karpenter") {
            assert_has(&output.stdout, "A Service of this name is in `karpenter`");
        }
    }
}

#[test]
fn every_way_to_spoil_a_referenced_service_is_found() {
    type Spoil = fn(&mut Value);
    let spoilers: [(&str, Spoil); 4] = [
        ("service-missing", |service| service["metadata"]["name"] = "renamed".into()),
        ("service-missing", |service| service["metadata"]["namespace"] = "moved".into()),
        ("port-missing", |service| service["spec"]["ports"] = serde_json::json!([{"port": 1}])),
        ("no-workload", |service| service["spec"]["selector"]["changed"] = "yes".into()),
    ];
    for manifest in manifests().iter().filter(|manifest| manifest.healthy) {
        let is_service = |document: &&str| document.lines().any(|line| line.trim_end() == "kind: Service");
        let (services, rest): (Vec<_>, Vec<_>) = manifest.text.split("\n---").partition(is_service);
        let services: Vec<Value> = services.iter().map(|text| serde_saphyr::from_str(text).unwrap()).collect();
        let lint_with = |services: &[Value]| {
            let documents: Vec<_> = services.iter().map(Value::to_string).chain([rest.join("\n---")]).collect();
            check_with(&["-n", &manifest.namespace], &documents.iter().map(String::as_str).collect::<Vec<_>>())
        };
        // With no Service at all, each reference shows.
        let bare = lint_with(&[]);
        let referenced: Vec<_> =
            findings(&bare).iter().filter(|f| f["check"] == "service-missing").map(service_of).collect();
        assert_eq!(bare.json()["references"], referenced.len(), "{}", manifest.file);
        for (check, spoil) in spoilers {
            let mut services = services.clone();
            services.iter_mut().for_each(spoil);
            let found: Vec<_> =
                findings(&lint_with(&services)).iter().filter(|f| f["check"] == check).map(service_of).collect();
            assert_eq!(found, referenced, "{check} in {}", manifest.file);
        }
    }
}

#[test]
fn each_reported_mistake_gives_what_its_table_states() {
    let Some(table) = shared("reports/README.md") else { return };
    let table = table.replace('`', "");
    let rows = table.lines().map(|row| row.split('|').map(str::trim).collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|cells| cells.get(1).is_some_and(|file| file.ends_with(".yaml"))).collect();
    assert!(!rows.is_empty());
    for cells in rows {
        let expected: Vec<_> = cells[2].split(", ").filter(|finding| *finding != "none").collect();
        assert_eq!(found(&check(&[&shared(&format!("reports/{}", cells[1])).unwrap()])), expected, "{}", cells[1]);
    }
}
