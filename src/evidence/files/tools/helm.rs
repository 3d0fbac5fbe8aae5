//! `helm template`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::process::Process;
use super::{Failure, Job, plain, values};
use crate::evidence::files::bytes;
use crate::evidence::files::repository::{Outside, normal};

pub struct Release {
    /// From [`Job::local_chart`] or [`super::Tools::download`].
    pub chart: PathBuf,
    pub name: String,
    pub namespace: String,
    pub values: Value,
    pub include_crds: bool,
    pub include_hooks: bool,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Some values are from a Secret. A template can put those into its error, in any encoding.
    pub has_secrets: bool,
}

impl Release {
    /// As `helm template` has it with no arguments but the namespace and `--include-crds`.
    pub fn new(chart: PathBuf, namespace: &str) -> Self {
        Self {
            chart,
            name: "release-name".into(),
            namespace: namespace.into(),
            values: json!({}),
            include_crds: true,
            include_hooks: true,
            kube_version: None,
            api_versions: Vec::new(),
            has_secrets: false,
        }
    }

    /// The text of a file in the chart, if there is one of that name.
    pub fn file(&self, name: &str) -> Result<Option<String>, Failure> {
        let path = self.chart.join(normal(Path::new(name)).ok_or_else(|| Outside(name.into()))?);
        Ok(if path.is_file() { Some(String::from_utf8_lossy(&bytes::file(&path)?).into()) } else { None })
    }

    /// Lays the text of a values file over the values so far.
    pub fn add_values(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        let added = values::parse(text).map_err(|why| Failure::Broken(format!("cannot read {name}: {why}")))?;
        values::merge(&mut self.values, added);
        Ok(())
    }
}

impl Job<'_> {
    pub fn helm_template(&self, release: &Release) -> Result<String, Failure> {
        let settings = &self.tools.settings;
        let mut helm = Process::new(self.tools, "helm", "template");
        // A schema can refer to any file or URL. Values go through a pipe, so that no Secret is in a file or an argument.
        helm.command.args(["--skip-schema-validation", "--values=-"]);
        helm.command.arg(format!("--include-crds={}", release.include_crds));
        helm.command.arg(format!("--no-hooks={}", !release.include_hooks));
        helm.command.arg(format!("--namespace={}", plain("namespace", &release.namespace, ".-_")?));
        let version = release.kube_version.as_ref().unwrap_or(&settings.kube_version);
        helm.command.arg(format!("--kube-version={}", plain("Kubernetes version", version, ".-+")?));
        for version in settings.api_versions.iter().chain(&release.api_versions) {
            helm.command.arg(format!("--api-versions={}", plain("API version", version, ".-/")?));
        }
        helm.command.args(["--", plain("release name", &release.name, ".-")?]).arg(&release.chart);
        helm.run(release.values.to_string(), |said| match release.has_secrets {
            true => "(not shown, because it may hold a value from a Secret)".into(),
            false => said.replace(&format!("{}/", release.chart.display()), ""),
        })
    }
}
