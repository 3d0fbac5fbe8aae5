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
    /// With `--build`, it is told how many inputs are done, and how many are known so far.
    pub progress: Box<dyn Fn(usize, usize) + Sync>,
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
