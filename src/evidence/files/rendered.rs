//! From which template or kustomization each part of a text was rendered.

use std::path::Path;

use memchr::memmem;

use super::input::Input;
use crate::judge::Location;

const COMMENT: &str = "# Source: ";

#[derive(Default)]
pub struct Rendered {
    /// The text came from a pipe or a command.
    pub piped: bool,
    /// The kustomization or Chart.yaml, with `--build`.
    package: Option<String>,
    /// The source from each byte on, in order.
    sources: Vec<(usize, Option<String>)>,
    /// Why findings in it are only warnings.
    pub caveat: Option<String>,
    /// The one place of all that a deployer renders.
    pub deployer: Option<Location>,
}

impl Rendered {
    pub fn new(input: &Input, text: &str) -> Self {
        let source = |comment: Option<&str>| match input {
            Input::Built(build) => Some(build.source(comment)),
            _ => comment.map(Into::into),
        };
        let sources = [(0, None)].into_iter().chain(helm_comments(text)).map(|(at, comment)| (at, source(comment)));
        let build = if let Input::Built(build) = input { Some(build) } else { None };
        let (package, caveat) = (build.map(|it| it.source(None)), build.and_then(|it| it.caveat.clone()));
        Self { piped: input.is_piped(), package, sources: sources.collect(), caveat, deployer: None }
    }

    pub fn by_deployer(location: Location) -> Self {
        Self { piped: true, caveat: location.caveat.clone(), deployer: Some(location), ..Self::default() }
    }

    pub fn parent_chart(&self, source: &str) -> Option<String> {
        self.package.clone().filter(|_| !Path::new(source).is_file())
    }

    pub fn source_at(&self, byte: usize) -> Option<String> {
        self.sources[..self.sources.partition_point(|(start, _)| *start <= byte)].last()?.1.clone()
    }
}

/// Where each of Helm's comments begins to apply, and where it ends.
fn helm_comments(text: &str) -> Vec<(usize, Option<&str>)> {
    let comment = |at: usize| {
        let before = text[..at].strip_suffix("--- ").unwrap_or(&text[..at]);
        let begins_line = before.is_empty() || before.ends_with('\n');
        let path = begins_line.then(|| text[at + COMMENT.len()..].lines().next())??.trim_end();
        // People write such comments too, to say where they found a file.
        let is_helms = (path.contains("/templates/") || path.contains("/crds/")) && !path.contains("://");
        is_helms.then_some((at, Some(path)))
    };
    let mut changes = Vec::from_iter(memmem::find_iter(text.as_bytes(), COMMENT).filter_map(comment));
    if !changes.is_empty() {
        changes.extend(memmem::find_iter(text.as_bytes(), "\n---").map(|at| (at, None)));
        changes.sort();
    }
    // Helm comments each document of a template, but only the first of a file in `crds/`.
    let mut in_crds = false;
    changes.retain(|(_, path)| {
        in_crds = path.map_or(in_crds, |path| !path.contains("/templates/"));
        path.is_some() || !in_crds
    });
    changes
}
