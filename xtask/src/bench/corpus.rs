//! Real install manifests.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use lab::{Cluster, Run, Target};
use serde_json::{Value, json};

pub struct Corpus {
    pub files: Vec<PathBuf>,
}

impl Corpus {
    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
        let mut files = entries.map(|entry| entry?.path().canonicalize()).collect::<Result<Vec<_>, _>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
        files.sort();
        ensure!(!files.is_empty(), "{} holds no .yaml file", folder.display());
        Ok(Self { files })
    }

    /// Its `v1` CRDs, the largest first, each converted by `target`.
    pub fn crds(&self, cluster: &Cluster, target: &Target) -> anyhow::Result<Vec<Value>> {
        let mut crds = BTreeMap::new();
        for file in &self.files {
            // kubectl reads YAML as the API server's clients do, and this patch prints it unchanged.
            let to_json = ["patch", "--local", "--type=merge", "--patch={}", "--output=json", "--filename"];
            let json = cluster.kubectl_command().args(to_json).arg(file).run().success().stdout;
            for object in serde_json::Deserializer::from_str(&json).into_iter::<Value>() {
                let mut crd = object?;
                if crd["apiVersion"] == "apiextensions.k8s.io/v1" {
                    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": target.client_config()});
                    crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
                    crds.insert(crd["metadata"]["name"].to_string(), crd);
                }
            }
        }
        let mut crds: Vec<_> = crds.into_values().collect();
        ensure!(!crds.is_empty(), "the corpus holds no CRD");
        crds.sort_by_cached_key(|crd| std::cmp::Reverse(crd.to_string().len()));
        Ok(crds)
    }
}
