//! An Argo CD Application, as its repo-server renders it.

use std::path::{Path, PathBuf};

use globset::Glob;
use serde_json::{Value, json};

use super::flux_source::other_repository;
use super::render::{Part, Render, is_manifest};
use crate::evidence::files::tools::{Failure, Kustomization, Release, RemoteChart, append, values};
use crate::evidence::files::yaml::json::Fields;

pub fn render(render: &mut Render) -> Result<Vec<Part>, Failure> {
    if let Some(namespace) = render.spec()["destination"]["namespace"].text() {
        render.namespace = namespace.into();
    }
    let mut parts = Vec::new();
    for source in render.deployer.argo_sources() {
        parts.extend(one_source(render, source)?);
    }
    Ok(parts)
}

fn one_source(render: &mut Render, source: &Value) -> Result<Vec<Part>, Failure> {
    let url = source["repoURL"].text().ok_or_else(|| Failure::Unavailable("it names no repoURL".into()))?;
    let (name, path) = (source["chart"].text(), source["path"].text());
    if source["plugin"].is_object() {
        return Err(Failure::Unavailable("it needs a plugin of Argo CD, and lint runs none".into()));
    } else if name.is_some() || url.starts_with("oci://") {
        // A URL with no scheme is an OCI registry.
        let repository = if url.contains("://") { url.into() } else { format!("oci://{url}") };
        let name = name.filter(|name| !url.starts_with("oci://") || !url.ends_with(&format!("/{name}")));
        let chart =
            render.job.tools.download(&RemoteChart::new(&repository, name, source["targetRevision"].scalar()))?;
        return helm(render, &source["helm"], chart, None);
    } else if path.is_none() && source["ref"].is_string() {
        return Ok(Vec::new());
    } else if !render.job.repository.is_at(url) {
        return Err(other_repository(url));
    }
    let folder = render.folder(path.unwrap_or("."))?;
    let source = &with_overrides(render, source, &folder)?;
    let asked = ["helm", "kustomize", "directory"].into_iter().find(|tool| source[tool].is_object());
    if asked == Some("helm") || (asked.is_none() && render.job.file_in(&folder, &["Chart.yaml"])?.is_some()) {
        let chart = render.job.local_chart(&folder)?;
        return helm(render, &source["helm"], chart, Some(&folder));
    }
    match if asked == Some("directory") { None } else { render.job.kustomization_in(&folder)? } {
        Some(kustomization) => kustomize(render, &source["kustomize"], kustomization),
        None => directory(render, &source["directory"], &folder),
    }
}

/// Argo CD's Image Updater writes such files, for one.
fn with_overrides(render: &mut Render, source: &Value, folder: &Path) -> Result<Value, Failure> {
    let mut source = source.clone();
    for name in [".argocd-source.yaml", &format!(".argocd-source-{}.yaml", render.deployer.name)] {
        if let Some(file) = render.job.file_in(folder, &[name])? {
            let overrides = values::parse(&render.job.read(&file)?);
            values::merge(&mut source, overrides.map_err(|why| Failure::Broken(format!("cannot read {name}: {why}")))?);
        }
    }
    Ok(source)
}

fn helm(render: &mut Render, options: &Value, chart: PathBuf, folder: Option<&Path>) -> Result<Vec<Part>, Failure> {
    let mut release = Release {
        name: options["releaseName"].text().unwrap_or(&render.deployer.name).into(),
        include_crds: options["skipCrds"] != true,
        kube_version: options["kubeVersion"].scalar(),
        api_versions: options["apiVersions"].texts().map(Into::into).collect(),
        ..Release::new(chart, options["namespace"].text().unwrap_or(&render.namespace))
    };
    for name in options["valueFiles"].texts() {
        let is_optional = options["ignoreMissingValueFiles"] == true;
        if let Some(text) = values_file(render, &release, folder, name, is_optional)? {
            release.add_values(name, &text)?;
        }
    }
    match (&options["valuesObject"], options["values"].text()) {
        (object @ Value::Object(_), _) => values::merge(&mut release.values, object.clone()),
        (_, Some(text)) => release.add_values("helm.values", text)?,
        _ => {}
    }
    // Helm applies `--set`, then `--set-string`, then `--set-file`.
    let mut parameters = Vec::from_iter(options["parameters"].items());
    parameters.sort_by_key(|parameter| parameter["forceString"] == true);
    for parameter in parameters {
        let text = with_build_variables(render, &parameter["value"].scalar().unwrap_or_default());
        let value = values::typed(&text, parameter["forceString"] == true);
        values::set(&mut release.values, parameter["name"].text().unwrap_or_default(), value)
            .map_err(Failure::Broken)?;
    }
    for parameter in options["fileParameters"].items() {
        let (name, path) = (parameter["name"].text().unwrap_or_default(), parameter["path"].text().unwrap_or_default());
        if let Some(text) = values_file(render, &release, folder, path, false)? {
            values::set(&mut release.values, name, text.into()).map_err(Failure::Broken)?;
        }
    }
    render.helm(release, folder)
}

/// `$NAME/` starts at the root of the source with that `ref`, `/` at the repository's root, and anything else in the chart.
fn values_file(
    render: &mut Render,
    release: &Release,
    folder: Option<&Path>,
    name: &str,
    is_optional: bool,
) -> Result<Option<String>, Failure> {
    let name = &with_build_variables(render, name);
    let referred = name.strip_prefix('$').and_then(|rest| rest.split_once('/'));
    let is_here = |reference: &str| {
        let source = render.deployer.argo_sources().iter().find(|source| source["ref"] == reference);
        source.and_then(|source| source["repoURL"].text()).is_some_and(|url| render.job.repository.is_at(url))
    };
    if name.contains("://") || referred.is_some_and(|(reference, _)| !is_here(reference)) {
        render
            .doubt(format!("the values file {} is not in this repository", name.split('?').next().unwrap_or_default()));
        return Ok(None);
    }
    let file = match (referred, folder) {
        (Some((_, path)), _) => render.job.repository.find_from_root(path)?,
        (None, Some(_)) if name.starts_with('/') => render.job.repository.find_from_root(name)?,
        (None, Some(folder)) => render.job.repository.find(folder, name)?,
        (None, None) => None,
    };
    let text = match file {
        Some(file) => Some(render.job.read(&file)?),
        None if referred.is_none() && folder.is_none() => release.file(name.trim_start_matches('/'))?,
        None => None,
    };
    if text.is_none() && !is_optional {
        render.doubt(format!("the values file {name} is missing"));
    }
    Ok(text)
}

/// Argo CD's own variables, which are not those of lint's environment.
fn with_build_variables(render: &Render, text: &str) -> String {
    let known = [("ARGOCD_APP_NAMESPACE", &render.namespace), ("ARGOCD_APP_NAME", &render.deployer.name)];
    let fill = |text: String, (name, value): &(&str, &String)| {
        text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
    };
    known.iter().fold(text.into(), fill)
}

fn kustomize(render: &mut Render, options: &Value, mut kustomization: Kustomization) -> Result<Vec<Part>, Failure> {
    let fields = &mut kustomization.fields;
    for key in ["namePrefix", "nameSuffix", "namespace"] {
        options[key].text().into_iter().for_each(|text| fields[key] = text.into());
    }
    if options["commonLabels"].is_object() {
        let in_selectors = options["labelWithoutSelector"] != true;
        let in_templates = options["labelIncludeTemplates"] == true;
        let labels = json!({"pairs": options["commonLabels"], "includeSelectors": in_selectors, "includeTemplates": in_templates});
        append(&mut fields["labels"], [labels]);
    }
    if options["commonAnnotations"].is_object() {
        values::merge(&mut fields["commonAnnotations"], options["commonAnnotations"].clone());
    }
    let replicas = |it: &Value| json!({"name": it["name"], "count": it["count"].scalar().and_then(|count| count.parse::<u32>().ok())});
    append(&mut fields["replicas"], options["replicas"].items().iter().map(replicas));
    append(&mut fields["patches"], options["patches"].items().iter().cloned());
    let is_missing = |name: &str| matches!(render.job.repository.find(&kustomization.folder, name), Ok(None));
    let components =
        options["components"].texts().filter(|name| options["ignoreMissingComponents"] != true || !is_missing(name));
    append(&mut fields["components"], components.map(Value::from));
    let name = render.job.repository.name(&kustomization.folder);
    Ok(vec![Part::new(render.job.kustomize(kustomization)?, name)])
}

/// Plain manifests.
fn directory(render: &mut Render, options: &Value, folder: &Path) -> Result<Vec<Part>, Failure> {
    let glob = |key: &str| {
        let glob = options[key].text().map(Glob::new).transpose();
        glob.map(|glob| glob.map(|it| it.compile_matcher())).map_err(|error| Failure::Broken(error.to_string()))
    };
    let (include, exclude, mut parts) = (glob("include")?, glob("exclude")?, Vec::new());
    for name in render.list(folder, |_| options["recurse"] == true)? {
        if include.as_ref().is_some_and(|it| !it.is_match(&name))
            || exclude.as_ref().is_some_and(|it| it.is_match(&name))
        {
            continue;
        }
        match name.extension().and_then(|extension| extension.to_str()) {
            Some("jsonnet") => {
                return Err(Failure::Unavailable("it has Jsonnet files, which lint does not run".into()));
            }
            Some("yaml" | "yml" | "json") => {
                let Some(file) = render.job.repository.find(folder, &name)?.filter(|file| file.is_file()) else {
                    continue;
                };
                let text = render.job.read(&file)?;
                if is_manifest(&text) && !text.contains("+argocd:skip-file-rendering") {
                    parts.push(Part::new(text, render.job.repository.name(&file)));
                    render.job.manifests.push(file);
                }
            }
            _ => {}
        }
    }
    Ok(parts)
}
