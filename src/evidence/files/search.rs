//! From the command line's paths to what is read.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::build::Plan;
use super::bytes;
use super::input::{Input, Role};
use super::notes::Skip;
use super::options::Options;
use super::package::{Package, Tool};
use super::problem::Problem;
use super::renderable::{Fails, Unrendered};
use super::repository::Repository;
use super::walk::{File, Walk, canonical};

/// A file to read, or a folder to render.
pub struct Start {
    pub subject: Subject,
    /// The canonical path of the file, or the id of the package.
    pub id: PathBuf,
    pub is_named: bool,
    /// With `--build`, the files whose objects it holds.
    pub holds: Vec<PathBuf>,
    pub repository: Arc<Repository>,
}

pub enum Subject {
    File(Input, Role),
    /// An unused one is below a kustomization that the user named, and is no part of it.
    Package {
        package: Package,
        is_unused: bool,
    },
}

#[derive(Default)]
pub struct Search {
    /// Each file once, however many paths and links lead to it.
    pub starts: Vec<Start>,
    pub problems: Vec<Problem>,
    /// The packages that are not rendered by themselves, each with its name and id.
    pub skipped: Vec<(Skip, String, PathBuf)>,
    /// Without `--build`: the charts, and the kustomizations that have objects from elsewhere.
    pub unrendered: Vec<Unrendered>,
    /// Without `--build`: how many other kustomizations there are.
    pub read_as_written: usize,
}

impl Search {
    pub fn new(paths: &[PathBuf], options: &Options) -> Self {
        let Walk { files, packages, repositories, above, named, problems, .. } = Walk::new(paths, options);
        let mut search = Self { problems, ..Self::default() };
        let is_named = |it: &Package| [&it.folder, &it.file].into_iter().any(|path| named.contains(&canonical(path)));
        let mut plan = if options.build() { Plan::new(&packages, is_named) } else { Plan::default() };
        let named_kustomizations =
            packages.iter().filter(|it| it.tool == Tool::Kustomize && it.stands_alone && is_named(it));
        let named_folders: HashSet<_> = named_kustomizations.filter_map(|it| it.id.parent()).collect();
        for (package, repository) in packages.iter().zip(repositories) {
            let (id, is_named) = (package.id.clone(), is_named(package));
            let Some(holds) = plan.rendered.remove(&id) else {
                search.pass_over(package, plan.used.contains(&id), is_named, options);
                continue;
            };
            let is_unused =
                !is_named && package.tool == Tool::Kustomize && id.ancestors().any(|it| named_folders.contains(it));
            let subject = Subject::Package { package: package.clone(), is_unused };
            search.starts.push(Start { subject, id, is_named, holds, repository });
        }

        let kustomizations = || packages.iter().chain(&above).filter(|package| package.tool == Tool::Kustomize);
        let resources: HashSet<_> = kustomizations().flat_map(|it| &it.includes).collect();
        let patches: HashSet<_> = kustomizations().flat_map(|it| &it.patches).collect();
        let folders: HashSet<_> = kustomizations().filter_map(|it| it.id.parent()).collect();
        let components = packages.iter().filter(|package| !package.stands_alone);
        let of_components: HashSet<_> = components.flat_map(|it| it.includes.iter().chain(&it.patches)).collect();
        for File { input, real, within, repository } in files {
            let role = match within {
                _ if plan.used.contains(&real) => continue,
                // The note on an unused component covers its files.
                Some(_) if options.build() && of_components.contains(&real) => continue,
                Some(_) if options.build() => Role::NotRendered,
                _ if resources.contains(&real) => Role::Manifest,
                _ if patches.contains(&real) => Role::Patch,
                Some(Tool::Helm) => Role::InChart,
                _ if real.ancestors().any(|folder| folders.contains(folder)) => Role::Unlisted,
                _ => Role::Manifest,
            };
            let holds = if options.build() && role != Role::NotRendered { vec![real.clone()] } else { Vec::new() };
            // A file that a deployer renders is checked as rendered, also if a shell's `*` named it.
            let is_named = matches!(input, Input::Stdin);
            search.starts.push(Start { subject: Subject::File(input, role), id: real, is_named, holds, repository });
        }
        search
    }

    fn pass_over(&mut self, package: &Package, is_used: bool, is_named: bool, options: &Options) {
        let (name, id, kind) = (bytes::name(&package.folder), package.id.clone(), package.tool.renders());
        let unrendered =
            |reason: &str, fails| Unrendered { kind, name: name.clone(), reason: reason.into(), location: None, fails };
        match package.tool {
            _ if is_used && package.stands_alone => self.skipped.push((Skip::Included, name, id)),
            _ if is_used => {}
            Tool::Kustomize if !options.build() && package.has_outside_objects => self.unrendered.push(unrendered(
                "helmCharts and remote bases were not checked. Pass --build to run `kubectl kustomize`",
                Fails::IfNothingIsChecked,
            )),
            Tool::Kustomize if !options.build() => self.read_as_written += 1,
            Tool::Helm if package.stands_alone => self.unrendered.push(unrendered(
                "templates/, crds/ and charts/ were not checked. Pass --build to run `helm template`",
                if is_named { Fails::Always } else { Fails::IfNothingIsChecked },
            )),
            _ => self.skipped.push((Skip::Incomplete, name, id)),
        }
    }
}
