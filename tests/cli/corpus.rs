//! Real install manifests.

use std::collections::BTreeSet;

use lab::{Corpus, Manifest};
use undangle::evidence::files;
use undangle::judge::search::{Inside, Namespace, Outside, Wanted, conclude};
use undangle::judge::{Backend, Listed, Services, Workload};

use super::*;

fn service_of(finding: &Value) -> (String, String) {
    (text(&finding["service"]["namespace"]).into(), text(&finding["service"]["name"]).into())
}

#[test]
#[ignore = "needs the corpus: set LAB_CORPUS (docs/contributing/development.md) and run `cargo xtask test`"]
fn only_the_broken_manifests_have_errors() {
    for Manifest { file, namespace, healthy, text, .. } in Corpus::Whole.manifests() {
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
#[ignore = "needs the corpus: set LAB_CORPUS (docs/contributing/development.md) and run `cargo xtask test`"]
fn every_way_to_spoil_a_referenced_service_is_found() {
    type Spoil = fn(&mut Value);
    let spoilers: [(&str, Spoil); 4] = [
        ("service-missing", |service| service["metadata"]["name"] = "renamed".into()),
        ("service-missing", |service| service["metadata"]["namespace"] = "moved".into()),
        ("port-missing", |service| service["spec"]["ports"] = serde_json::json!([{"port": 1}])),
        ("no-workload", |service| service["spec"]["selector"]["changed"] = "yes".into()),
    ];
    for manifest in Corpus::Whole.manifests().iter().filter(|manifest| manifest.healthy) {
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

/// Whether the search of `fix` would prove the backend gone, if its namespace held only these.
fn counts_as_gone(backend: &Backend, services: Services, workloads: &[Workload]) -> bool {
    let inside = Inside {
        restore: Listed::default(),
        services: Listed::complete(services),
        workloads: Listed::complete(workloads.to_vec()),
    };
    let wanted = Wanted {
        name: &backend.service,
        service: inside.services.found.get(&backend.service),
        ports: vec![backend.port],
        service_installer: None,
        installers: Vec::new(),
    };
    let outside = Outside { workloads: &inside.workloads, releases: Vec::new() };
    conclude(&wanted, &inside.services, &Namespace::Active(&inside, outside)).result.proof().is_some()
}

/// `fix` relies on this to leave a webhook alone whose Service was deleted, or given a wrong selector.
#[test]
#[ignore = "needs the corpus: set LAB_CORPUS (docs/contributing/development.md) and run `cargo xtask test`"]
fn every_real_backend_is_recognised_without_its_service_or_with_a_mistyped_selector() {
    let (mut tried, mut missed) = (0, Vec::new());
    for (corpus, Manifest { file, namespace, .. }) in
        Corpus::ALL.iter().flat_map(|it| it.manifests().into_iter().map(move |one| (it, one)))
    {
        let options =
            files::Options { namespace, exclude: Vec::new(), tools: None, each: false, progress: Box::new(drop) };
        let mut inventory = files::read(&[corpus.folder().unwrap().join(&file)], &options);
        inventory.complete_without_cluster();
        let (evidence, filed) = (&inventory.evidence, &inventory.evidence.files.as_ref().unwrap().services);
        for backend in BTreeSet::from_iter(evidence.references().map(|(_, reference)| &reference.backend)) {
            let name = &backend.service;
            let Some(service) = evidence.service(name).present() else { continue };
            let workloads = &evidence.workloads[&name.namespace];
            if workloads.selected_by(&service.selector).is_empty() {
                continue;
            }
            tried += 1;
            let others = filed.iter().filter(|(other, _)| other.namespace == name.namespace && *other != name);
            let others: Services = others.map(|(name, other)| (name.clone(), other.service.clone())).collect();
            if counts_as_gone(backend, others.clone(), workloads.all()) {
                missed.push(format!("{file}: {name}"));
            }
            for key in service.selector.keys() {
                let (mut mistyped, mut services) = (service.clone(), others.clone());
                mistyped.selector.get_mut(key).unwrap().push('x');
                services.insert(name.clone(), mistyped);
                if counts_as_gone(backend, services, workloads.all()) {
                    missed.push(format!("{file}: {key}"));
                }
            }
        }
    }
    println!("{tried} backends");
    assert!(tried > 0 && missed.is_empty(), "{missed:#?}");
}
