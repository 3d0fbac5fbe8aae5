//! The rendering of one deployer: what Flux and Argo CD have in common.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::catalog::View;
use crate::evidence::files::gitops::{Deployer, Referent};
use crate::evidence::files::repository::Repository;
use crate::evidence::files::secrets::{self, Secrets};
use crate::evidence::files::tools::{Failure, Job, Release, Tools};
use crate::evidence::files::yaml::json;

/// Some of the rendered documents.
#[derive(Clone)]
pub struct Part {
    pub text: String,
    /// The template, file or folder that it is from.
    pub source: String,
    /// Why this part may differ from what the cluster gets.
    pub caveat: Option<String>,
}

impl Part {
    pub fn new(text: impl Into<String>, source: impl Into<String>) -> Self {
        Self { text: text.into(), source: source.into(), caveat: None }
    }
}

/// Also true of a broken one, which must not be left out unseen.
pub fn is_manifest(text: &str) -> bool {
    text.contains("apiVersion") && text.contains("kind")
}

pub struct Render<'a> {
    pub job: Job<'a>,
    pub deployer: &'a Deployer,
    pub catalog: View<'a>,
    /// Of the rendered objects that name none.
    pub namespace: String,
    /// Why all of the result may differ from what the cluster gets.
    pub caveat: Option<String>,
    /// What a post-renderer started from. Only that names the templates.
    pub unpatched: Vec<Part>,
    /// The values that this render took from Secrets.
    pub secrets: Secrets,
    earlier_secrets: &'a Secrets,
}

impl<'a> Render<'a> {
    pub fn new(
        tools: &'a Tools,
        repository: &Repository,
        deployer: &'a Deployer,
        catalog: View<'a>,
        earlier_secrets: &'a Secrets,
        namespace: &str,
    ) -> Self {
        let (job, caveat, namespace) =
            (Job::new(tools, repository), deployer.location.caveat.clone(), namespace.into());
        Self {
            job,
            deployer,
            catalog,
            namespace,
            caveat,
            unpatched: Vec::new(),
            secrets: Secrets::default(),
            earlier_secrets,
        }
    }

    pub fn spec(&self) -> &'a Value {
        &self.deployer.spec
    }

    pub fn doubt(&mut self, reason: String) {
        self.caveat.get_or_insert(reason);
    }

    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> Option<&'a Referent> {
        self.catalog.find(kind, namespace, name)
    }

    /// A folder that a deployer names.
    pub fn folder(&self, path: &str) -> Result<PathBuf, Failure> {
        let found = self.job.repository.find_from_root(path)?.filter(|found| found.is_dir());
        found.ok_or_else(|| Failure::Broken(format!("the repository has no folder {path}")))
    }

    /// `folder` is the chart's, if it is in the repository.
    pub fn helm(&mut self, mut release: Release, folder: Option<&Path>) -> Result<Vec<Part>, Failure> {
        let values = json::strings(&release.values);
        // A substitution may have put the value of a Secret there.
        release.has_secrets = !self.secrets.is_empty() || values.iter().any(|it| self.earlier_secrets.are_in(it));
        if values.iter().any(|value| secrets::is_encrypted(value)) {
            self.doubt("some of its values are encrypted".into());
        }
        let rendered = self.job.helm_template(&release);
        // A chart from elsewhere may ask the cluster for something, and fail without one.
        let rendered = if folder.is_some() { rendered? } else { rendered.map_err(Failure::elsewhere)? };
        let mut source = String::new();
        let part = |document: &str| {
            // In a file of `crds/`, only the first document has this comment.
            if let Some(path) = document.lines().take(2).find_map(|line| line.strip_prefix("# Source: ")) {
                source = match (folder, path.split_once('/')) {
                    (Some(folder), Some((_, inside))) => self.job.repository.name(&folder.join(inside)),
                    _ => path.into(),
                };
            }
            Part::new(document, &source)
        };
        Ok(json::split(&rendered).into_iter().map(part).collect())
    }

    /// The files in a folder and, where `descend` agrees, below it; sorted, and without hidden ones. A folder that is not
    /// entered is listed too.
    pub fn list(&self, folder: &Path, descend: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>, Failure> {
        let mut entries = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        let mut listed = Vec::new();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| Failure::Broken(error.to_string()))?;
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if entry.file_type().is_dir() {
                if !is_hidden && descend(entry.path()) {
                    continue;
                }
                entries.skip_current_dir();
            }
            if !is_hidden {
                listed.push(entry.path().strip_prefix(folder).expect("the walk began there").into());
            }
        }
        Ok(listed)
    }
}
