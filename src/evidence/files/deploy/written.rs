//! The objects as they are written in the files, before any tool has changed them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::evidence::files::gitops::Deployer;
use crate::evidence::files::input::{Input, Role};
use crate::evidence::files::object::{Contents, Object, Reading};
use crate::evidence::files::options::Options;
use crate::evidence::files::renderable::Renderable;
use crate::evidence::files::repository::Repository;
use crate::evidence::files::search::Start;
use crate::evidence::files::tools::Job;
use crate::evidence::files::yaml::json::Fields;
use crate::evidence::files::{bytes, file};
use crate::judge::Location;

/// The folders that the deployers in a start's files name. They may be of another repository, so this is only a hint.
pub fn targets(start: &Start, options: &Options) -> Vec<PathBuf> {
    let names_a_tool =
        |text: Vec<u8>| ["fluxcd.io/", "argoproj.io/"].iter().any(|it| memmem::find(&text, it.as_bytes()).is_some());
    let files = start
        .holds
        .iter()
        .filter(|it| it.is_file() && start.repository.contains(it) && bytes::file(it).is_ok_and(names_a_tool));
    let objects = files.flat_map(|file| read(file, &start.repository, options.reading()).objects);
    let deployers =
        objects.filter_map(|object| if let Object::Deployer(deployer) = object { Some(deployer) } else { None });
    deployers.flat_map(|deployer| targets_of(&deployer, &start.repository)).collect()
}

pub fn targets_of(deployer: &Deployer, repository: &Repository) -> Vec<PathBuf> {
    let Deployer { kind, spec, .. } = deployer;
    let chart = &spec["chart"]["spec"];
    let paths = match kind {
        Renderable::FluxKustomization => vec![spec["path"].text()],
        Renderable::HelmRelease if chart["sourceRef"]["kind"] == "GitRepository" => vec![chart["chart"].text()],
        Renderable::Application => deployer.argo_sources().iter().map(|source| source["path"].text()).collect(),
        _ => Vec::new(),
    };
    paths.into_iter().filter_map(|path| repository.find_from_root(path?).ok()?).collect()
}

fn read(file: &Path, repository: &Repository, reading: Reading) -> Contents {
    file::read(&Input::Found(repository.shown(file)), reading, Role::Manifest)
}

/// Where each object that went into a render is defined: its namespace, name and place, by kind.
#[derive(Default)]
pub struct Places(HashMap<String, Vec<(String, String, Location)>>);

impl Places {
    pub fn add(&mut self, contents: Contents) {
        for object in contents.objects {
            if let Object::Defined(it, location) = object {
                self.0.entry(it.kind).or_default().push((it.namespace, it.name, location));
            }
        }
    }

    pub fn add_manifests(&mut self, job: &Job) {
        let reading = Reading { namespace: "", build: false };
        job.manifests.iter().for_each(|file| self.add(read(file, &job.repository, reading)));
    }

    /// A kustomization may have changed its namespace, added to its name, or filled in a variable there.
    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> Option<&Location> {
        let fit = |(own_namespace, own, _): &&(String, String, Location)| {
            let likeness = if own == name {
                usize::MAX
            } else if name.contains(own) {
                own.len()
            } else {
                0
            };
            (likeness, own.contains("${"), own_namespace == namespace, own_namespace.is_empty())
        };
        let best = self.0.get(kind)?.iter().max_by_key(fit)?;
        matches!(fit(&best), (1.., ..) | (_, true, ..)).then_some(&best.2)
    }
}
