//! Rendering with the user's own `helm` and `kubectl`, from files that a stranger may have written.
//!
//! Neither program is ever given a path in the repository. They get a copy of what they need, and the copying is where
//! links are resolved and paths outside the repository are refused.

mod download;
mod helm;
mod helm_charts;
mod kustomize;
mod local_chart;
mod once;
mod process;
pub mod values;

use std::collections::HashSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use download::RemoteChart;
pub use helm::Release;
pub use kustomize::{Kustomization, append};
use once::Once;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::evidence::files::bytes;
use crate::evidence::files::repository::{Outside, Repository};

pub struct Settings {
    /// For each run of a program.
    pub timeout: Duration,
    /// The user's folder for caches.
    pub cache: Option<PathBuf>,
    pub kube_version: String,
    pub api_versions: Vec<String>,
}

/// What all the renders of one run share.
pub struct Tools {
    settings: Settings,
    scratch: TempDir,
    downloaded: Once<RemoteChart, Result<PathBuf, Failure>>,
    copied: Once<PathBuf, Result<local_chart::Copied, Failure>>,
    /// The hosts that let a download run out of time. They are not asked again.
    silent_hosts: Mutex<HashSet<String>>,
}

impl Tools {
    pub fn new(settings: Settings) -> io::Result<Self> {
        // It will hold copies of Secrets.
        let scratch =
            tempfile::Builder::new().prefix("undangle-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let (downloaded, copied, silent_hosts) = Default::default();
        Ok(Self { settings, scratch, downloaded, copied, silent_hosts })
    }

    fn new_folder(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in("copy-", self.scratch.path().canonicalize()?)
    }
}

/// Why something was not rendered, as a clause.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// The fault is in the repository.
    #[error("{0}")]
    Broken(String),
    /// It needs something that is elsewhere, so the repository may be sound.
    #[error("{0}")]
    Unavailable(String),
    #[error("--build needs {0} on the PATH: {1}")]
    NoProgram(&'static str, String),
}

impl Failure {
    pub fn elsewhere(self) -> Self {
        if let Self::Broken(reason) = self { Self::Unavailable(reason) } else { self }
    }

    pub fn reworded(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Broken(reason) => Self::Broken(reword(reason)),
            Self::Unavailable(reason) => Self::Unavailable(reword(reason)),
            Self::NoProgram(..) => self,
        }
    }
}

impl From<Outside> for Failure {
    fn from(outside: Outside) -> Self {
        Self::Broken(outside.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// One render.
pub struct Job<'a> {
    pub tools: &'a Tools,
    pub repository: Repository,
    /// The canonical paths of the files that went into it, also if it failed.
    pub used: HashSet<PathBuf>,
    /// Those of them that are manifests, in order.
    pub manifests: Vec<PathBuf>,
}

impl<'a> Job<'a> {
    pub fn new(tools: &'a Tools, repository: &Repository) -> Self {
        Self { tools, repository: repository.clone(), used: HashSet::new(), manifests: Vec::new() }
    }

    /// Of a path that [`Repository::find`] gave.
    pub fn read(&mut self, file: &Path) -> Result<String, Failure> {
        self.used.insert(file.into());
        // Opening a named pipe would wait for ever.
        let bytes = if file.is_file() { bytes::file(file) } else { Err(io::Error::other("it is not a file")) };
        let unreadable = |error| Failure::Broken(format!("cannot read {}: {error}", self.repository.name(file)));
        Ok(String::from_utf8_lossy(&bytes.map_err(unreadable)?).into())
    }

    /// The first of these files that a folder holds.
    pub fn file_in(&self, folder: &Path, names: &[&str]) -> Result<Option<PathBuf>, Failure> {
        let found = names.iter().find_map(|name| self.repository.find(folder, name).transpose());
        Ok(found.transpose()?.filter(|file| file.is_file()))
    }
}

/// Refuses a value that could be taken for a flag, a path or several values, before it becomes an argument.
fn plain<'t>(what: &str, text: &'t str, punctuation: &str) -> Result<&'t str, Failure> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
    match is_plain && !text.is_empty() && !text.starts_with(['-', '.', '/']) && !text.contains("..") {
        true => Ok(text),
        false => Err(Failure::Broken(format!("{:?} is not a valid {what}", crate::judge::text::name(text)))),
    }
}
