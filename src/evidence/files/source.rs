//! One file or one render, with its objects.

use std::path::{Path, PathBuf};

use super::file;
use super::input::{Input, Role};
use super::object::Contents;
use super::options::Options;
use super::renderable::Renderable;

#[derive(Default)]
pub struct Source {
    pub name: String,
    /// Its canonical path, and then one name for each deployer that leads to it. The more names two positions share, the
    /// likelier it is that both are for the same cluster.
    pub position: PathBuf,
    /// `None` for a file.
    pub rendered: Option<Renderable>,
    pub contents: Contents,
}

impl Source {
    pub fn of_file(input: &Input, role: Role, real: &Path, options: &Options) -> Self {
        let contents = file::read(input, options.reading(), role);
        Self { name: input.name(), position: real.into(), rendered: None, contents }
    }
}
