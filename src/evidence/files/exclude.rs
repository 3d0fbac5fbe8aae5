//! `--exclude`.

use std::path::Path;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

/// A glob that matches the end of a path: `*` stays within one name, and `**` crosses folders.
#[derive(Clone, Debug)]
pub struct Exclude(GlobMatcher);

impl FromStr for Exclude {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // To exclude all that is in a folder is to exclude the folder.
        let text = text.trim_start_matches("./").trim_end_matches("/**").trim_end_matches('/');
        let glob = if text.starts_with('/') { text.into() } else { format!("**/{text}") };
        Ok(Self(GlobBuilder::new(&glob).literal_separator(true).build()?.compile_matcher()))
    }
}

impl Exclude {
    /// Also if it matches a folder that a relative path leads through. An absolute one begins outside the repository.
    pub fn matches(&self, path: &Path) -> bool {
        let path = path.components().as_path();
        (path.is_absolute() && self.0.is_match(path))
            || (path.is_relative() && path.ancestors().any(|it| it.file_name().is_some() && self.0.is_match(it)))
    }
}
