//! A chart of the repository, copied with the dependencies that `helm dependency build` would add.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use super::{Failure, Job, RemoteChart, values};
use crate::evidence::files::repository::Outside;
use crate::evidence::files::yaml::json::Fields;

/// Links, and dependencies on each other, can make a few files into any number.
const MAX_FILES: usize = 20_000;
const MAX_DEPTH: usize = 10;

#[derive(Clone)]
pub(super) struct Copied {
    folder: PathBuf,
    used: HashSet<PathBuf>,
}

impl Job<'_> {
    /// The folder of the copy, which all releases of the chart share.
    pub fn local_chart(&mut self, folder: &Path) -> Result<PathBuf, Failure> {
        self.used.insert(folder.join("Chart.yaml"));
        let copied = self.tools.copied.get(folder.into(), || {
            let mut copier = Copier { job: Job::new(self.tools, &self.repository), files: 0 };
            let copy = self.tools.new_folder()?.keep();
            copier.chart(folder, &copy, 0)?;
            Ok(Copied { folder: copy, used: copier.job.used })
        })?;
        self.used.extend(copied.used);
        Ok(copied.folder)
    }
}

struct Copier<'a> {
    job: Job<'a>,
    files: usize,
}

impl Copier<'_> {
    fn chart(&mut self, folder: &Path, copy: &Path, depth: usize) -> Result<(), Failure> {
        let name = self.job.repository.name(folder);
        if self.job.file_in(folder, &["Chart.yaml"])?.is_none() {
            return Err(Failure::Broken(format!("{name} has no Chart.yaml")));
        } else if depth > MAX_DEPTH {
            return Err(Failure::Broken(format!("the dependencies of {name} are over {MAX_DEPTH} levels deep")));
        }
        self.copy(folder, copy, true)?;
        let locked = self.dependencies(folder, &["Chart.lock", "requirements.lock"])?;
        let wanted = self.dependencies(folder, &["requirements.yaml", "Chart.yaml"])?;
        let present = subcharts(&copy.join("charts"));
        for (place, dependency) in wanted.iter().enumerate() {
            let (Some(name), Some(url)) = (dependency["name"].text(), dependency["repository"].text()) else {
                continue;
            };
            let is_same = |other: &Value| ["name", "repository"].iter().all(|key| other[key] == dependency[key]);
            let is_repeated = wanted[..place].iter().any(|it| is_same(it) && it["version"] == dependency["version"]);
            if is_repeated || present.contains(name) {
                continue;
            }
            let into = copy.join(format!("charts/dependency-{place}"));
            if let Some(path) = url.strip_prefix("file://") {
                let found = self.job.repository.find(folder, path)?;
                let found = found.ok_or_else(|| Failure::Broken(format!("the dependency {path} does not exist")))?;
                self.chart(&found, &into, depth + 1)?;
            } else {
                // The lock lists the dependencies in the same order. It only narrows a range.
                let chart = |it: &Value| RemoteChart::new(url, Some(name), it["version"].scalar());
                let lock = locked.get(place).filter(|it| is_same(it) && !chart(dependency).is_pinned());
                let downloaded = self.job.tools.download(&chart(lock.unwrap_or(dependency)))?;
                self.copy(&downloaded, &into, false)?;
            }
        }
        Ok(())
    }

    fn dependencies(&mut self, folder: &Path, files: &[&str]) -> Result<Vec<Value>, Failure> {
        let Some(file) = self.job.file_in(folder, files)? else { return Ok(Vec::new()) };
        // Helm has the better message for a broken one.
        Ok(values::parse(&self.job.read(&file)?).unwrap_or_default()["dependencies"].items().into())
    }

    fn copy(&mut self, folder: &Path, copy: &Path, is_in_repository: bool) -> Result<(), Failure> {
        for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|it| it.file_name() != ".git") {
            let entry = match entry {
                Ok(entry) => entry,
                // A link that leads nowhere, or back to a folder above it.
                Err(error) if error.path().is_some_and(|path| path.is_symlink() && error.loop_ancestor().is_some()) => {
                    continue;
                }
                Err(error) if error.path().is_some_and(|path| !path.exists()) => continue,
                Err(error) => return Err(Failure::Broken(error.to_string())),
            };
            let real = entry.path().canonicalize()?;
            if is_in_repository && !self.job.repository.contains(&real) {
                return Err(Outside(self.job.repository.name(entry.path())).into());
            }
            self.files += 1;
            if self.files > MAX_FILES {
                return Err(Failure::Broken(format!("the chart is over the limit of {MAX_FILES} files")));
            }
            let inside = entry.path().strip_prefix(folder).expect("the walk began there");
            if entry.file_type().is_dir() {
                fs::create_dir_all(copy.join(inside))?;
            } else if entry.file_type().is_file() {
                fs::copy(&real, copy.join(inside))?;
                if inside == "Chart.yaml" || inside == "values.yaml" {
                    self.job.used.insert(real);
                }
            }
        }
        Ok(())
    }
}

/// The names of the charts in a `charts/` folder.
fn subcharts(folder: &Path) -> HashSet<String> {
    let mut names = HashSet::new();
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let Ok(text) = fs::read_to_string(path.join("Chart.yaml")) {
            names.extend(values::parse(&text).unwrap_or_default()["name"].scalar());
        } else if let Some(archive) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".tgz")) {
            // An archive is named NAME-VERSION, and both may hold hyphens.
            let is_version = |rest: &str| rest.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
            let ends = archive.match_indices('-').map(|(at, _)| at).filter(|at| is_version(&archive[at + 1..]));
            names.extend(ends.map(|at| archive[..at].to_owned()).chain([archive.to_owned()]));
        }
    }
    names
}
