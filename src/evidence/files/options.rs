//! How `lint` was asked to read its inputs.

use std::path::Path;

use super::exclude::Exclude;

pub struct Options {
    /// For objects that name none.
    pub namespace: String,
    pub exclude: Vec<Exclude>,
    /// Render kustomizations and charts.
    pub build: bool,
    /// The paths are those of one cluster among several.
    pub each: bool,
}

impl Options {
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.iter().any(|glob| glob.matches(path))
    }
}
