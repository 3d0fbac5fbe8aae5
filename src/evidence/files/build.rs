//! `--build`: which kustomizations and charts are rendered by themselves, and what that gives.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::bytes;
use super::package::{Package, Tool};

#[derive(Default)]
pub struct Plan {
    /// The ids of the packages that are rendered on their own, each with the files and packages that go into it.
    pub rendered: HashMap<PathBuf, Vec<PathBuf>>,
    /// The files and packages that go into those.
    pub used: HashSet<PathBuf>,
}

impl Plan {
    /// A package that another includes is left to that one, unless the user names it.
    pub fn new(packages: &[Package], is_named: impl Fn(&Package) -> bool) -> Self {
        let by_id: HashMap<_, _> = packages.iter().map(|package| (&package.id, package)).collect();
        let included: HashSet<_> = packages.iter().flat_map(|package| &package.includes).collect();
        let whole = packages.iter().filter(|package| package.stands_alone);
        let (first, rest): (Vec<_>, Vec<_>) = whole.partition(|it| is_named(it) || !included.contains(&it.id));
        let mut plan = Self::default();
        first.into_iter().for_each(|package| plan.render(package, &by_id));
        // What is still left is in a cycle, or is included only by an unused component.
        for package in rest {
            if !plan.used.contains(&package.id) {
                plan.render(package, &by_id);
            }
        }
        plan
    }

    fn render(&mut self, package: &Package, by_id: &HashMap<&PathBuf, &Package>) {
        let (mut open, mut reached) = (vec![&package.id], HashSet::new());
        while let Some(id) = open.pop() {
            if reached.insert(id) {
                open.extend(by_id.get(id).into_iter().flat_map(|it| it.includes.iter().chain(&it.patches)));
            }
        }
        self.used.extend(reached.iter().copied().cloned());
        self.rendered.insert(package.id.clone(), reached.into_iter().cloned().collect());
    }
}

/// A kustomization or a chart that was rendered by itself.
pub struct Build {
    pub package: Package,
    pub text: String,
    /// Why findings in it are only warnings.
    pub caveat: Option<String>,
}

impl Build {
    /// Like `<stdin>`, it names no file.
    pub fn name(&self) -> String {
        let command = if self.package.tool == Tool::Helm { "helm template" } else { "kubectl kustomize" };
        format!("<{command} {}>", bytes::name(&self.package.folder))
    }

    /// The file behind a rendered object. Helm's `# Source:` begins with the chart's name, and not with its folder.
    pub fn source(&self, comment: Option<&str>) -> String {
        match comment.and_then(|comment| comment.split_once('/')) {
            Some((_, inside)) if self.package.tool == Tool::Helm => bytes::name(&self.package.folder.join(inside)),
            _ => bytes::name(&self.package.file),
        }
    }
}
