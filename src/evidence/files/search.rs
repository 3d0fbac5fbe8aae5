//! From the command line's paths to what is read.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::input::{self, Input};
use super::package::{Build, Chart, Kustomization};
use super::{Counts, Options, Problem};

#[derive(Default)]
pub struct Search {
    /// Each file once, however many paths and links lead to it.
    pub inputs: Vec<Input>,
    pub problems: Vec<Problem>,
    /// Only those of unrendered folders are set.
    pub counts: Counts,
    seen: HashSet<PathBuf>,
    patches: HashSet<PathBuf>,
    /// What some kustomization includes, and so renders.
    included: HashSet<PathBuf>,
}

impl Search {
    pub fn new(paths: &[PathBuf], options: &Options) -> Self {
        let (mut search, mut parents) = (Self::default(), HashSet::new());
        for path in paths.iter().filter(|path| !options.excludes(path)) {
            if path == "-" {
                search.inputs.extend(search.seen.insert(path.clone()).then_some(Input::Stdin));
                continue;
            }
            // A patch is in or below the folder of its kustomization.
            let real = canonical(path);
            let above = real.ancestors().skip(1).take_while(|folder| parents.insert(folder.to_path_buf()));
            search.patches.extend(above.filter_map(Kustomization::of).flat_map(|kustomization| kustomization.patches));
            if path.is_dir() {
                search.walk(path, options);
            } else if search.seen.insert(real) {
                search.inputs.push(Input::Named(path.clone()));
            }
        }
        search.inputs.retain(|input| match input {
            Input::Built(Build::Kustomization { folder, .. }) => !search.included.contains(&canonical(folder)),
            _ => true,
        });
        search
    }

    pub fn is_patch(&self, input: &Input) -> bool {
        let (Input::Named(path) | Input::Found(path)) = input else { return false };
        !self.patches.is_empty() && self.patches.contains(&canonical(path))
    }

    fn walk(&mut self, root: &Path, options: &Options) {
        let mut entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        // The depth of the outermost folder around the entry that is rendered.
        let mut rendered: Option<usize> = None;
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                // A link back to a parent hides nothing, and neither does a broken link that is no manifest.
                Err(error) => {
                    let path = error.path().unwrap_or(root);
                    let cause =
                        error.io_error().filter(|_| (path.is_dir() || is_manifest(path)) && !options.excludes(path));
                    self.problems.extend(cause.map(|cause| input::unreadable(&input::name(path), cause)));
                    continue;
                }
            };
            rendered.take_if(|depth| entry.depth() <= *depth);
            let (path, kind) = (entry.path(), entry.file_type());
            let is_wanted = kind.is_dir() || (kind.is_file() && rendered.is_none() && is_manifest(path));
            if !is_wanted || is_passed_over(&entry) || options.excludes(path) || !self.seen.insert(canonical(path)) {
                if kind.is_dir() {
                    entries.skip_current_dir();
                }
            } else if kind.is_file() {
                self.inputs.push(Input::Found(entry.into_path()));
            } else if self.add_packages(path, options) && options.build {
                rendered.get_or_insert(entry.depth());
            }
        }
    }

    /// Whether the folder holds a kustomization or a chart.
    fn add_packages(&mut self, folder: &Path, options: &Options) -> bool {
        let (kustomization, chart) = (Kustomization::of(folder), Chart::of(folder));
        let found = kustomization.is_some() || chart.is_some();
        if let Some(Kustomization { file, is_component, includes, patches }) = kustomization {
            self.included.extend(includes);
            self.patches.extend(patches);
            match options.build {
                true if is_component => {}
                true => self.inputs.push(Input::Built(Build::Kustomization { folder: folder.into(), file })),
                false => self.counts.unrendered_kustomizations += 1,
            }
        }
        if chart.is_some_and(|chart| !chart.is_library) {
            let build = Build::Chart { folder: folder.into(), namespace: options.namespace.clone() };
            match options.build {
                true => self.inputs.push(Input::Built(build)),
                false => self.counts.unrendered_charts += 1,
            }
        }
        found
    }
}

/// Hidden, or a part of a chart that means nothing until it is rendered. What the user names is never passed over.
fn is_passed_over(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let is_of_chart =
        || Chart::FOLDERS.iter().any(|own| name == *own) && entry.path().parent().and_then(Chart::of).is_some();
    entry.depth() > 0 && (name.as_encoded_bytes().starts_with(b".") || is_of_chart())
}

fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["yaml", "yml", "json"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}
