//! A HelmRelease, as helm-controller installs it.

use std::path::PathBuf;

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::flux_source::SourceRef;
use super::render::{Part, Render};
use crate::evidence::files::secrets;
use crate::evidence::files::tools::{Failure, Release, RemoteChart, values};
use crate::evidence::files::yaml::json::Fields;

pub fn render(render: &mut Render) -> Result<Vec<Part>, Failure> {
    let (deployer, spec) = (render.deployer, render.spec());
    render.namespace = spec["targetNamespace"].text().unwrap_or(&deployer.namespace).into();
    let reference = SourceRef::new(&spec["chartRef"], &deployer.namespace);
    let (mut release, folder) = match reference.kind {
        "" => chart_of(render, &spec["chart"]["spec"], &deployer.namespace)?,
        "HelmChart" => {
            let chart = reference.find(render)?;
            chart_of(render, &chart.object["spec"], &chart.namespace)?
        }
        "OCIRepository" => {
            let source = &reference.find(render)?.object["spec"];
            let version = ["digest", "semver", "tag"].iter().find_map(|key| source["ref"][key].scalar());
            (download(render, source, None, version)?, None)
        }
        _ => local(render, reference, ".")?,
    };
    release.name = shortened(match (spec["releaseName"].text(), spec["targetNamespace"].text()) {
        (Some(name), _) => name.into(),
        (None, Some(namespace)) => format!("{namespace}-{}", deployer.name),
        (None, None) => deployer.name.clone(),
    });
    release.include_crds = spec["install"]["crds"] != "Skip" && spec["install"]["skipCRDs"] != true;
    release.include_hooks = spec["install"]["disableHooks"] != true;
    values::merge(&mut release.values, own_values(render)?);

    let parts = render.helm(release, folder.as_deref())?;
    let patches = Value::from_iter(
        spec["postRenderers"].items().iter().flat_map(|it| it["kustomize"]["patches"].items()).cloned(),
    );
    if patches.items().is_empty() {
        return Ok(parts);
    }
    // Helm does not give a post-renderer the files of `crds/`.
    let is_spared_hook = |part: &Part| spec["postRenderStrategy"] == "nohooks" && part.text.contains("helm.sh/hook");
    let is_apart = |part: &Part| !part.source.contains("templates/") || is_spared_hook(part);
    let (mut apart, unpatched): (Vec<_>, Vec<_>) = parts.into_iter().partition(is_apart);
    let patched = render.job.patch(&String::from_iter(unpatched.iter().map(|part| &*part.text)), &patches);
    let patched = match patched {
        Err(Failure::Broken(_)) if !render.secrets.is_empty() => {
            Err(Failure::Broken("kubectl could not apply its postRenderers".into()))
        }
        other => other,
    };
    apart.push(Part::new(if folder.is_some() { patched? } else { patched.map_err(Failure::elsewhere)? }, "its chart"));
    render.unpatched = unpatched;
    Ok(apart)
}

/// From the `spec` of a HelmChart. Also gives the chart's folder, if it is in the repository.
fn chart_of(render: &mut Render, spec: &Value, namespace: &str) -> Result<(Release, Option<PathBuf>), Failure> {
    let (source, name) = (SourceRef::new(&spec["sourceRef"], namespace), spec["chart"].text().unwrap_or_default());
    let (mut release, folder) = match source.kind {
        "HelmRepository" => {
            let repository = &source.find(render)?.object["spec"];
            (download(render, repository, Some(name), spec["version"].scalar())?, None)
        }
        _ => local(render, source, name)?,
    };
    for name in spec["valuesFile"].text().into_iter().chain(spec["valuesFiles"].texts()) {
        let text = match folder {
            Some(_) => render.job.repository.find_from_root(name)?.map(|file| render.job.read(&file)).transpose()?,
            None => release.file(name)?,
        };
        match text {
            Some(text) => release.add_values(name, &text)?,
            None if spec["ignoreMissingValuesFiles"] == true => {}
            None => render.doubt(format!("the values file {name} is missing")),
        }
    }
    Ok((release, folder))
}

fn local(render: &mut Render, source: SourceRef, path: &str) -> Result<(Release, Option<PathBuf>), Failure> {
    source.open(render)?;
    let folder = if source.is_certain(render) {
        render.folder(path)?
    } else {
        render.folder(path).map_err(Failure::elsewhere)?
    };
    Ok((Release::new(render.job.local_chart(&folder)?, &render.namespace), Some(folder)))
}

/// `source` is the `spec` of a HelmRepository or an OCIRepository.
fn download(render: &Render, source: &Value, name: Option<&str>, version: Option<String>) -> Result<Release, Failure> {
    let chart = RemoteChart::new(source["url"].text().unwrap_or_default(), name, version);
    let chart = RemoteChart { plain_http: source["insecure"] == true, ..chart };
    Ok(Release::new(render.job.tools.download(&chart)?, &render.namespace))
}

/// `valuesFrom` in order, and then `values`.
fn own_values(render: &mut Render) -> Result<Value, Failure> {
    let (spec, mut all) = (render.spec(), serde_json::json!({}));
    let inline = Some(&spec["values"]).filter(|values| values.is_object());
    for item in spec["valuesFrom"].items() {
        let SourceRef { kind, namespace, name } = SourceRef::new(item, &render.deployer.namespace);
        let (what, key) = (format!("{kind} {namespace}/{name}"), item["valuesKey"].text().unwrap_or("values.yaml"));
        let Some(found) = render.find(kind, namespace, name) else {
            render.doubt(format!("the values of {what} are not in the files"));
            continue;
        };
        found.caveat.iter().for_each(|reason| render.doubt(reason.clone()));
        let text = match secrets::entries(&found.object).into_iter().rfind(|(own, _)| *own == key) {
            Some((_, Some(text))) => text,
            Some((_, None)) => {
                render.doubt(format!("the values of {what} are encrypted"));
                continue;
            }
            None if item["optional"] == true => continue,
            None => {
                render.doubt(format!("{what} has no key {key}"));
                continue;
            }
        };
        let added = match item["targetPath"].text() {
            Some(path) => {
                let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
                let value = if item["literal"] == true {
                    text.as_str().into()
                } else {
                    values::typed(unquoted.unwrap_or(&text), unquoted.is_some())
                };
                // So that the path can lead into a list of `values`.
                inline.into_iter().for_each(|inline| values::merge(&mut all, inline.clone()));
                values::set(&mut all, path, value.clone()).map_err(Failure::Broken)?;
                value
            }
            None => {
                let added = values::parse(&text)
                    .map_err(|why| Failure::Broken(format!("cannot read {key} of {what}: {why}")))?;
                values::merge(&mut all, added.clone());
                added
            }
        };
        if kind == "Secret" {
            render.secrets.add_values(&added);
        }
    }
    inline.into_iter().for_each(|inline| values::merge(&mut all, inline.clone()));
    Ok(all)
}

/// Helm takes no longer name, so Flux ends it with a hash.
fn shortened(name: String) -> String {
    if name.len() <= 53 {
        return name;
    }
    let hash =
        String::from_iter(digest(&SHA256, name.as_bytes()).as_ref()[..6].iter().map(|byte| format!("{byte:02x}")));
    format!("{}-{hash}", &name[..name.floor_char_boundary(40)])
}
