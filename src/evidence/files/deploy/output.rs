//! From what a tool printed to objects, each with the place that a finding about it should point at.

use std::collections::HashSet;
use std::path::PathBuf;

use super::render::{Part, Render};
use super::written::Places;
use crate::evidence::files::build::Build;
use crate::evidence::files::input::{Input, Role};
use crate::evidence::files::object::{Contents, Object, Reading};
use crate::evidence::files::options::Options;
use crate::evidence::files::package::{Package, Tool};
use crate::evidence::files::renderable::{Fails, Unrendered};
use crate::evidence::files::search::{Start, Subject};
use crate::evidence::files::source::Source;
use crate::evidence::files::tools::{Failure, Job, Release, Tools};
use crate::evidence::files::{bytes, file};
use crate::judge::Location;

pub struct Output {
    pub source: Source,
    /// The files that went into it.
    pub used: HashSet<PathBuf>,
}

pub fn of_start(start: &Start, options: &Options, tools: &Tools) -> Output {
    let (package, is_unused) = match &start.subject {
        Subject::File(input, role) => {
            return Output { source: Source::of_file(input, *role, &start.id, options), used: HashSet::new() };
        }
        Subject::Package { package, is_unused } => (package, *is_unused),
    };
    let (mut job, name, kind) =
        (Job::new(tools, &start.repository), bytes::name(&package.folder), package.tool.renders());
    let caveat = is_unused.then(|| format!("the kustomization that you named does not include {name}"));
    let contents = match render_package(&mut job, package, &options.namespace) {
        Ok(text) => {
            let build = Build { package: package.clone(), text, caveat };
            let mut contents = file::read(&Input::Built(build.into()), options.reading(), Role::Manifest);
            if contents.objects.iter().any(|object| matches!(object, Object::Deployer(_))) {
                let mut places = Places::default();
                places.add_manifests(&job);
                place_deployers(&mut contents, &places);
            }
            contents
        }
        Err(failure) => {
            let reason = caveat.map_or_else(|| failure.to_string(), |caveat| format!("{caveat}, and {failure}"));
            let fails = match failure {
                _ if is_unused => Fails::Never,
                Failure::Unavailable(_) if !start.is_named => Fails::IfNothingIsChecked,
                _ => Fails::Always,
            };
            Unrendered { kind, name: name.clone(), reason, location: None, fails }.into()
        }
    };
    Output { source: Source { name, rendered: Some(kind), contents, ..Source::default() }, used: job.used }
}

fn render_package(job: &mut Job, package: &Package, namespace: &str) -> Result<String, Failure> {
    let folder = job.repository.find(&std::env::current_dir()?, &package.folder)?;
    let gone = || Failure::Broken("it no longer exists".into());
    let folder = folder.ok_or_else(gone)?;
    match package.tool {
        Tool::Kustomize => {
            let kustomization = job.kustomization_in(&folder)?.ok_or_else(gone)?;
            job.kustomize(kustomization)
        }
        Tool::Helm => {
            let chart = job.local_chart(&folder)?;
            job.helm_template(&Release::new(chart, namespace))
        }
    }
}

pub fn of_deployer(render: Render, result: Result<Vec<Part>, Failure>) -> Output {
    let (deployer, name) = (render.deployer, render.deployer.full_name());
    let mut contents = match result {
        Ok(parts) => read_parts(&render, &parts),
        Err(failure) => {
            let fails = match failure {
                Failure::NoProgram(..) => Fails::Always,
                Failure::Broken(_) if render.caveat.is_none() => Fails::Always,
                _ => Fails::IfNothingIsChecked,
            };
            let reason =
                render.caveat.as_ref().map_or_else(|| failure.to_string(), |caveat| format!("{caveat}, and {failure}"));
            Unrendered {
                kind: deployer.kind,
                name: name.clone(),
                reason,
                location: Some(deployer.location.clone()),
                fails,
            }
            .into()
        }
    };
    contents.objects.extend(render.caveat.clone().map(|reason| Object::Incomplete(render.namespace.clone(), reason)));
    Output {
        source: Source { name, rendered: Some(deployer.kind), contents, ..Source::default() },
        used: render.job.used,
    }
}

fn read_parts(render: &Render, parts: &[Part]) -> Contents {
    let (deployer, reading) = (render.deployer, Reading { namespace: &render.namespace, build: true });
    let read = |parts: &[Part]| {
        let mut contents = Contents::default();
        for Part { text, source, caveat } in parts {
            let location = Location {
                source: Some(source.clone()),
                parent_chart: Some(deployer.location.in_repository().0.into()),
                rendered_by: Some(format!("{} {}", deployer.kind.noun(), deployer.full_name())),
                caveat: render.caveat.clone().or(caveat.clone()),
                ..deployer.location.clone()
            };
            contents.append(file::read_rendered(text, location, reading));
        }
        contents
    };
    let mut contents = read(parts);
    if contents.objects.iter().any(|object| matches!(object, Object::Deployer(_) | Object::Referrer(_))) {
        let mut places = Places::default();
        places.add_manifests(&render.job);
        place_deployers(&mut contents, &places);
        places.add(read(&render.unpatched));
        name_sources(&mut contents, &places);
    }
    contents
}

/// A HelmRelease has come through kustomize, but its findings belong on its line in the repository.
fn place_deployers(contents: &mut Contents, places: &Places) {
    for object in &mut contents.objects {
        if let Object::Deployer(deployer) = object
            && let Some(written) = places.find(deployer.kind.object_kind(), &deployer.namespace, &deployer.name)
        {
            deployer.location = Location { caveat: deployer.location.caveat.take(), ..written.clone() };
        }
    }
}

/// kustomize does not say from which file or template an object is.
fn name_sources(contents: &mut Contents, places: &Places) {
    for object in &mut contents.objects {
        if let Object::Referrer(referrer) = object
            && let Some(written) = places.find(referrer.kind.name(), "", &referrer.name)
        {
            let source =
                if written.rendered_by.is_some() { written.source.clone() } else { Some(written.file.clone()) };
            for sites in referrer.references.iter_mut().filter_map(|reference| reference.sites.as_mut()) {
                for site in [&mut sites.service, &mut sites.port, &mut sites.bundle, &mut sites.webhook] {
                    site.source = source.clone();
                }
            }
        }
    }
}
