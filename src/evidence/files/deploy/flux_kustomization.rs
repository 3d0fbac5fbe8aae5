//! A Flux Kustomization, as kustomize-controller builds it.

use std::path::Path;

use serde_json::{Value, json};

use super::catalog::View;
use super::flux_source::SourceRef;
use super::render::{Part, Render, is_manifest};
use super::substitute::{self, Lookup};
use crate::evidence::files::gitops::Deployer;
use crate::evidence::files::package::Tool;
use crate::evidence::files::renderable::Renderable;
use crate::evidence::files::secrets;
use crate::evidence::files::tools::{Failure, Kustomization, append};
use crate::evidence::files::yaml::json::{self, Fields};

/// The label or annotation with which an object keeps its `${...}`.
const SUBSTITUTE: &str = "kustomize.toolkit.fluxcd.io/substitute";

fn variable_sources(deployer: &Deployer) -> impl Iterator<Item = SourceRef<'_>> {
    deployer.spec["postBuild"]["substituteFrom"].items().iter().map(|it| SourceRef::new(it, &deployer.namespace))
}

pub fn reads_variables(deployer: &Deployer) -> bool {
    variable_sources(deployer).next().is_some()
}

/// Whether all that it refers to has come up.
pub fn is_ready(deployer: &Deployer, catalog: &View) -> bool {
    let mut all = variable_sources(deployer).chain([SourceRef::new(&deployer.spec["sourceRef"], &deployer.namespace)]);
    deployer.kind != Renderable::FluxKustomization
        || all.all(|it| it.is_bootstrap() || catalog.find(it.kind, it.namespace, it.name).is_some())
}

pub fn render(render: &mut Render) -> Result<Vec<Part>, Failure> {
    let spec = render.spec();
    let source = SourceRef::new(&spec["sourceRef"], &render.deployer.namespace);
    source.open(render)?;
    let folder = render.folder(spec["path"].text().unwrap_or("."));
    let folder = if source.is_certain(render) { folder? } else { folder.map_err(Failure::elsewhere)? };
    let mut kustomization = match render.job.kustomization_in(&folder)? {
        Some(own) => own,
        None => Kustomization { fields: json!({"resources": resources_in(render, &folder)?}), folder: folder.clone() },
    };
    let fields = &mut kustomization.fields;
    for (from, to) in [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")] {
        spec[from].text().into_iter().for_each(|text| fields[to] = text.into());
    }
    append(
        &mut fields["patches"],
        spec["patches"].items().iter().map(|it| json!({"patch": it["patch"], "target": it["target"]})),
    );
    let is_missing = |name: &str| matches!(render.job.repository.find(&folder, name), Ok(None));
    let components =
        spec["components"].texts().filter(|name| spec["ignoreMissingComponents"] != true || !is_missing(name));
    append(&mut fields["components"], components.map(Value::from));

    let (rendered, name) = (render.job.kustomize(kustomization)?, render.job.repository.name(&folder));
    let variables = Variables::of(render);
    if variables.all.is_empty() && variables.missing.is_none() {
        return Ok(vec![Part::new(rendered, name)]);
    }
    json::split(&rendered).into_iter().map(|document| variables.fill(render, Part::new(document, &name))).collect()
}

/// What Flux lists in the kustomization that it writes for a folder that has none.
fn resources_in(render: &mut Render, folder: &Path) -> Result<Vec<String>, Failure> {
    let mut resources = Vec::new();
    let is_plain = |below: &Path| [Tool::Kustomize, Tool::Helm].iter().all(|tool| tool.file_in(below).is_none());
    for name in render.list(folder, is_plain)? {
        let is_yaml = name.extension().is_some_and(|it| it == "yaml" || it == "yml");
        let is_resource = match is_yaml.then(|| render.job.repository.find(folder, &name)).transpose()?.flatten() {
            // Flux would fail on other YAML or on a chart, so a `.sourceignore` must be leaving those out.
            Some(file) if file.is_file() => is_manifest(&render.job.read(&file)?),
            _ => !folder.join(&name).is_symlink() && Tool::Kustomize.file_in(&folder.join(&name)).is_some(),
        };
        if is_resource {
            resources.push(format!("./{}", name.display()));
        }
    }
    Ok(resources)
}

enum Variable {
    Plain(String),
    Secret(String),
    /// With the reason.
    Unknown(String),
}

#[derive(Default)]
struct Variables {
    all: std::collections::HashMap<String, Variable>,
    /// An object of `substituteFrom` that is not in the files, and so may set any variable.
    missing: Option<String>,
}

impl Variables {
    fn of(render: &Render) -> Self {
        let mut variables = Self::default();
        for SourceRef { kind, namespace, name } in variable_sources(render.deployer) {
            let Some(found) = render.find(kind, namespace, name) else {
                variables.missing = Some(format!("{kind} {namespace}/{name}"));
                continue;
            };
            for (key, value) in secrets::entries(&found.object) {
                let variable = match (value, &found.caveat) {
                    (None, _) => Variable::Unknown(format!("${{{key}}} is encrypted in {kind} {namespace}/{name}")),
                    (Some(value), Some(reason)) if value.contains(substitute::STAND_IN) => {
                        Variable::Unknown(reason.clone())
                    }
                    (Some(value), _) if kind == "Secret" => Variable::Secret(value),
                    (Some(value), _) => Variable::Plain(value),
                };
                variables.all.insert(key.into(), variable);
            }
        }
        for (key, value) in render.spec()["postBuild"]["substitute"].as_object().into_iter().flatten() {
            variables.all.insert(key.clone(), Variable::Plain(value.scalar().unwrap_or_default()));
        }
        variables
    }

    fn fill(&self, render: &mut Render, part: Part) -> Result<Part, Failure> {
        let is_disabled =
            |it: &Value| ["labels", "annotations"].iter().any(|key| it["metadata"][key][SUBSTITUTE] == "disabled");
        if part.text.contains(SUBSTITUTE) && json::parse(&part.text).unwrap_or_default().iter().any(is_disabled) {
            return Ok(part);
        }
        let lookup = |name: &str| match (self.all.get(name), &self.missing) {
            (Some(Variable::Plain(value)), _) => Lookup::Set(value.replace('\n', "")),
            (Some(Variable::Secret(value)), _) => {
                render.secrets.add(value);
                Lookup::Set(value.replace('\n', ""))
            }
            (Some(Variable::Unknown(reason)), _) => Lookup::Unknown(reason.clone()),
            (None, Some(missing)) => {
                Lookup::Unknown(format!("${{{name}}} may be set by {missing}, which is not in the files"))
            }
            (None, None) => Lookup::Set(String::new()),
        };
        let (text, caveat) =
            substitute::expand(&part.text, lookup).map_err(|error| Failure::Broken(error.to_string()))?;
        Ok(Part { text, caveat, ..part })
    }
}
