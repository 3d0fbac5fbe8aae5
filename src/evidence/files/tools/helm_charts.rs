//! The `helmCharts` of a kustomization.
//!
//! `kubectl kustomize --enable-helm` would pass the fields of any base to Helm as arguments, download into the
//! repository, and refuse Helm 4. So the charts are rendered here, and become ordinary resources.

use std::path::Path;

use serde_json::Value;

use super::{Failure, Job, Release, RemoteChart, values};
use crate::evidence::files::yaml::json::Fields;

impl Job<'_> {
    /// Renders one item of the `helmCharts` of the `kustomization` in `folder`.
    pub(super) fn inflate(&mut self, folder: &Path, kustomization: &Value, item: &Value) -> Result<String, Failure> {
        let name = item["name"].text().ok_or_else(|| Failure::Broken("an item of helmCharts has no name".into()))?;
        let (home, version) =
            (kustomization["helmGlobals"]["chartHome"].text().unwrap_or("charts"), item["version"].scalar());
        let local = match (item["repo"].text(), &version) {
            (Some(_), Some(version)) => format!("{home}/{name}-{version}/{name}"),
            _ => format!("{home}/{name}"),
        };
        let chart = match (self.repository.find(folder, &local)?, item["repo"].text()) {
            (Some(found), _) => self.local_chart(&found)?,
            (None, Some(url)) => self.tools.download(&RemoteChart::new(url, Some(name), version))?,
            (None, None) => return Err(Failure::Broken(format!("chart {name} has no repo, and is not in {home}"))),
        };
        let namespace = item["namespace"].text().or(kustomization["namespace"].text()).unwrap_or("default");
        let mut release = Release {
            include_crds: item["includeCRDs"] == true,
            include_hooks: item["skipHooks"] != true,
            kube_version: item["kubeVersion"].scalar(),
            api_versions: item["apiVersions"].texts().map(Into::into).collect(),
            ..Release::new(chart, namespace)
        };
        if let Some(name) = item["releaseName"].text() {
            release.name = name.into();
        }
        let inline = Some(&item["valuesInline"]).filter(|inline| inline.is_object());
        let (merge, file) = (item["valuesMerge"].text(), item["valuesFile"].text());
        if let (Some("merge"), Some(inline)) = (merge, inline) {
            // The file wins, and without one, the chart's defaults do.
            release.values = inline.clone();
            if let (None, Some(defaults)) = (file, release.file("values.yaml")?) {
                release.add_values("values.yaml", &defaults)?;
            }
        }
        if let Some(file) = file.filter(|_| merge != Some("replace") || inline.is_none()) {
            self.add_values_file(&mut release, folder, file)?;
        }
        if let Some(inline) = inline.filter(|_| merge != Some("merge")) {
            values::merge(&mut release.values, inline.clone());
        }
        for file in item["additionalValuesFiles"].texts() {
            self.add_values_file(&mut release, folder, file)?;
        }
        self.helm_template(&release)
    }

    fn add_values_file(&mut self, release: &mut Release, folder: &Path, name: &str) -> Result<(), Failure> {
        match self.repository.find(folder, name)? {
            Some(file) => release.add_values(name, &self.read(&file)?),
            None if name.contains("://") => Err(Failure::Unavailable("lint downloads no values files".into())),
            None => Err(Failure::Broken(format!("the values file {name} does not exist"))),
        }
    }
}
