//! Finds the files, kustomizations and charts at the command line's paths.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::bytes;
use super::input::Input;
use super::package::{CHART_FOLDERS, Package, Tool};
use super::repository::{Outside, Repository};
use super::{Options, Problem};

pub struct File {
    pub input: Input,
    pub real: PathBuf,
    /// The innermost package around it, from the path that the user named downwards.
    pub within: Option<Tool>,
    pub repository: Arc<Repository>,
}

/// All that is at or below the paths.
#[derive(Default)]
pub struct Walk {
    pub files: Vec<File>,
    pub packages: Vec<Package>,
    /// That of each package.
    pub repositories: Vec<Arc<Repository>>,
    /// The kustomizations in the folders above the paths. A patch is in or below the folder of its own.
    pub above: Vec<Package>,
    pub named: HashSet<PathBuf>,
    pub problems: Vec<Problem>,
    seen: HashSet<PathBuf>,
    seen_packages: HashSet<PathBuf>,
    /// Around the path that is being walked. Only `--build` looks for it, and reads nothing outside it.
    repository: Option<Arc<Repository>>,
}

impl Walk {
    pub fn new(paths: &[PathBuf], options: &Options) -> Self {
        let paths = || paths.iter().filter(|path| !options.excludes(path));
        let mut walk = Self { named: paths().map(|path| canonical(path)).collect(), ..Self::default() };
        let mut parents = HashSet::new();
        for path in paths() {
            let real = if path == "-" { path.clone() } else { canonical(path) };
            walk.repository = options.build().then(|| Repository::around(path).into());
            // `<(helm template .)` names a pipe, which is in no repository.
            if (real.is_file() || real.is_dir()) && !path.starts_with("/dev") && walk.refuses(path, &real) {
                continue;
            }
            let above = real.ancestors().skip(1).take_while(|folder| parents.insert(folder.to_path_buf()));
            walk.above.extend(Vec::from_iter(above.filter_map(|folder| walk.package(Tool::Kustomize, folder))));
            if path == "-" {
                walk.add_file(Input::Stdin, real, None);
            } else if path.is_dir() {
                walk.folder(path, options);
            } else if !(options.each && is_other_file(path)) {
                let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
                let own = [Tool::Kustomize, Tool::Helm]
                    .into_iter()
                    .filter(|tool| tool.file_in(folder).is_some_and(|file| file.file_name() == path.file_name()));
                walk.add_packages(own, folder);
                walk.add_file(Input::Named(path.clone()), real, None);
            }
        }
        walk
    }

    fn folder(&mut self, root: &Path, options: &Options) {
        let mut entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        // The packages around the entry, with their depths.
        let mut around: Vec<(usize, Tool)> = Vec::new();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                // A link back to a parent hides nothing, and neither does a broken link that is no manifest.
                Err(error) => {
                    let path = error.path().unwrap_or(root);
                    let cause =
                        error.io_error().filter(|_| (path.is_dir() || is_manifest(path)) && !options.excludes(path));
                    self.problems.extend(cause.map(|cause| Problem::unreadable(&bytes::name(path), cause)));
                    continue;
                }
            };
            around.retain(|(depth, _)| *depth < entry.depth());
            let (path, kind) = (entry.path(), entry.file_type());
            let is_wanted = kind.is_dir() || (kind.is_file() && is_manifest(path));
            let real = (is_wanted && !is_passed_over(&entry) && !options.excludes(path)).then(|| canonical(path));
            let real = real.filter(|real| !self.refuses(path, real));
            // What the user names too gets its own turn, whatever is around it.
            match real.filter(|real| entry.depth() == 0 || !self.named.contains(real)) {
                Some(real) if kind.is_file() => {
                    self.add_file(Input::Found(path.into()), real, around.last().map(|(_, tool)| *tool))
                }
                Some(real) if self.seen.insert(real.clone()) => around
                    .extend(self.add_packages([Tool::Kustomize, Tool::Helm], path).map(|tool| (entry.depth(), tool))),
                _ if kind.is_dir() => entries.skip_current_dir(),
                _ => {}
            }
        }
    }

    fn add_file(&mut self, input: Input, real: PathBuf, within: Option<Tool>) {
        let repository = self.repository.clone().unwrap_or_default();
        self.files.extend(self.seen.insert(real.clone()).then_some(File { input, real, within, repository }));
    }

    /// Reports a link that leads out of the repository.
    fn refuses(&mut self, path: &Path, real: &Path) -> bool {
        let is_outside = self.repository.as_ref().is_some_and(|repository| !repository.contains(real));
        if is_outside {
            self.problems.push(Problem::new(&format!("{}; skip it with --exclude", Outside(bytes::name(path)))));
        }
        is_outside
    }

    fn package(&self, tool: Tool, folder: &Path) -> Option<Package> {
        Package::of(tool, folder, |file| self.repository.as_ref().is_none_or(|it| it.contains(&canonical(file))))
    }

    /// Gives the tool of the last one.
    fn add_packages(&mut self, tools: impl IntoIterator<Item = Tool>, folder: &Path) -> Option<Tool> {
        let mut tool = None;
        for package in Vec::from_iter(tools.into_iter().filter_map(|tool| self.package(tool, folder))) {
            tool = Some(package.tool);
            if self.seen_packages.insert(package.id.clone()) {
                self.packages.push(package);
                self.repositories.push(self.repository.clone().unwrap_or_default());
            }
        }
        tool
    }
}

/// Hidden, or a part of a chart that means nothing until it is rendered. What the user names is never passed over.
fn is_passed_over(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let is_in_chart = || entry.path().parent().and_then(|folder| Tool::Helm.file_in(folder)).is_some();
    let is_of_chart = CHART_FOLDERS.iter().any(|own| name == *own) && is_in_chart();
    entry.depth() > 0 && (name.as_encoded_bytes().starts_with(b".") || is_of_chart)
}

/// A README or a Makefile that `--each clusters/*` matches. An empty file may be from a command that failed.
fn is_other_file(path: &Path) -> bool {
    let is_other =
        |bytes: Vec<u8>| !bytes.trim_ascii().is_empty() && memchr::memmem::find(&bytes, b"apiVersion").is_none();
    let is_markdown = path.extension().is_some_and(|own| own == "md");
    path.is_file()
        && !is_manifest(path)
        && !path.ends_with("Kustomization")
        && (is_markdown || Input::Named(path.into()).bytes().is_ok_and(is_other))
}

pub fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["yaml", "yml", "json"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}
