//! From the command line's paths to what is read.

use std::collections::HashSet;
use std::path::PathBuf;

use super::build::{Build, Plan};
use super::bytes;
use super::input::{Input, Role};
use super::notes::{Skip, Skipped};
use super::package::{Package, Tool};
use super::walk::{File, Walk, canonical};
use super::{Counts, Options, Problem};

#[derive(Default)]
pub struct Search {
    /// Each file once, however many paths and links lead to it.
    pub inputs: Vec<(Input, Role)>,
    pub problems: Vec<Problem>,
    /// Only those of unrendered folders are set.
    pub counts: Counts,
    pub skipped: Skipped,
}

impl Search {
    pub fn new(paths: &[PathBuf], options: &Options) -> Self {
        let Walk { files, packages, above, named, problems, .. } = Walk::new(paths, options);
        let mut search = Self { problems, ..Self::default() };
        let is_named = |it: &Package| [&it.folder, &it.file].into_iter().any(|path| named.contains(&canonical(path)));
        let plan = if options.build { Plan::new(&packages, is_named) } else { Plan::default() };
        packages.iter().for_each(|package| search.add_package(package, &plan, options));

        let kustomizations = || packages.iter().chain(&above).filter(|package| package.tool == Tool::Kustomize);
        let resources: HashSet<_> = kustomizations().flat_map(|it| &it.includes).collect();
        let patches: HashSet<_> = kustomizations().flat_map(|it| &it.patches).collect();
        let folders: HashSet<_> = kustomizations().filter_map(|it| it.id.parent()).collect();
        let components = packages.iter().filter(|package| !package.stands_alone);
        let of_components: HashSet<_> = components.flat_map(|it| it.includes.iter().chain(&it.patches)).collect();
        for File { input, real, within } in files {
            let role = match within {
                _ if plan.used.contains(&real) => continue,
                // The note on an unused component covers its files.
                Some(_) if options.build && of_components.contains(&real) => continue,
                Some(_) if options.build => Role::NotRendered,
                _ if resources.contains(&real) => Role::Manifest,
                _ if patches.contains(&real) => Role::Patch,
                Some(Tool::Helm) => Role::InChart,
                _ if real.ancestors().any(|folder| folders.contains(folder)) => Role::Unlisted,
                _ => Role::Manifest,
            };
            search.inputs.push((input, role));
        }
        search
    }

    fn add_package(&mut self, package: &Package, plan: &Plan, options: &Options) {
        let (is_used, name) = (plan.used.contains(&package.id), bytes::name(&package.folder));
        match package.tool {
            _ if plan.rendered.contains(&package.id) => {
                let build = Build { package: package.clone(), namespace: options.namespace.clone() };
                self.inputs.push((Input::Built(build.into()), Role::Manifest));
            }
            _ if is_used && package.stands_alone => self.skipped.add(Skip::Included, name),
            _ if is_used => {}
            Tool::Kustomize if !options.build => self.counts.unrendered_kustomizations += 1,
            Tool::Helm if package.stands_alone => self.counts.unrendered_charts += 1,
            _ => self.skipped.add(Skip::Incomplete, name),
        }
    }
}
