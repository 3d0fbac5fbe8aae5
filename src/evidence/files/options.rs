//! How `lint` was asked to read its inputs.

use std::path::Path;

use super::exclude::Exclude;
use super::object::Reading;
use super::tools::Tools;

pub struct Options {
    /// For objects that name none.
    pub namespace: String,
    pub exclude: Vec<Exclude>,
    /// Set with `--build`.
    pub tools: Option<Tools>,
    /// The paths are those of one cluster among several.
    pub each: bool,
    pub progress: Box<dyn Fn(Progress) + Sync>,
}

/// Of `--build`, whose renders lead to more.
pub enum Progress {
    /// This many more inputs are to be read or rendered.
    Queued(usize),
    /// One of them is.
    Done,
}

impl Options {
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.iter().any(|glob| glob.matches(path))
    }

    pub(super) fn build(&self) -> bool {
        self.tools.is_some()
    }

    pub(super) fn reading(&self) -> Reading<'_> {
        Reading { namespace: &self.namespace, build: self.build() }
    }
}
