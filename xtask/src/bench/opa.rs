//! OPA with `benches/policy.rego`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lab::{Cluster, Program, repository};
use serde_json::{Value, json};

use super::items;

/// No one setting is best for both.
#[derive(Clone, Copy)]
pub enum Tuning {
    Speed,
    Memory,
}

/// Before anything is timed.
pub fn install() {
    for program in [Program::Opa, Program::Wrk, Program::Kustomize] {
        program.path();
    }
}

/// Writes OPA's data: for each port of each Service only whether it is ready, which spares OPA the watching and the
/// joining that undangle does.
pub fn write_data(cluster: &Cluster) -> anyhow::Result<PathBuf> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut ready = std::collections::HashSet::new();
    for slice in cluster.client().get("/apis/discovery.k8s.io/v1/endpointslices").success().items() {
        if items(&slice["endpoints"]).iter().any(|endpoint| endpoint["conditions"]["ready"] != false) {
            let (namespace, labels) = (&slice["metadata"]["namespace"], &slice["metadata"]["labels"]);
            let key = |port: &Value| [namespace, &labels["kubernetes.io/service-name"], &port["name"]].map(text);
            ready.extend(items(&slice["ports"]).iter().map(key));
        }
    }
    let mut services = json!({});
    for service in cluster.client().get("/api/v1/services").success().items() {
        for port in items(&service["spec"]["ports"]) {
            let key = [&service["metadata"]["namespace"], &service["metadata"]["name"], &port["name"]].map(text);
            services[&key[0]][&key[1]][port["port"].to_string()] = ready.contains(&key).into();
        }
    }
    let path = cluster.folder().join("services.json");
    fs::write(&path, json!({"services": services}).to_string())?;
    Ok(path)
}

/// Adds all but the address and the certificate.
pub fn configure(opa: &mut Command, data: &Path, tuning: Tuning) {
    opa.args(["run", "--server", "--log-level=error", "--skip-version-check"]);
    opa.arg(repository("benches/policy.rego")).arg(data);
    match tuning {
        Tuning::Speed => opa.env("GOGC", "2000").arg("--optimize-store-for-read-speed"),
        Tuning::Memory => opa.env("GOGC", "10"),
    };
}
