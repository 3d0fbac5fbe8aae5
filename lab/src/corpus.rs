//! Other projects' install manifests. They are not part of the repository, and are read in place.

use std::path::PathBuf;
use std::{env, fs};

use crate::repository;

/// Names the folder that holds `corpus/` and `installs/`.
const VARIABLE: &str = "LAB_CORPUS";

/// A folder of manifests with an `index.tsv`.
#[derive(Clone, Copy, Debug)]
pub enum Corpus {
    /// Manifests as their projects publish them.
    Whole,
    /// Manifests that are cut down to what concerns their references.
    Trimmed,
}

/// A row of `index.tsv`, and the text of its file.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub file: String,
    /// For the objects that name none.
    pub namespace: String,
    pub healthy: bool,
    /// `None` if no supported Kubernetes release accepts it.
    pub installer: Option<Installer>,
    pub text: String,
}

/// The tool with which a project tells its users to install it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Installer {
    Helm,
    Kubectl,
}

impl Corpus {
    pub const ALL: [Self; 2] = [Self::Whole, Self::Trimmed];

    /// `None` where it is absent.
    pub fn folder(self) -> Option<PathBuf> {
        let root = repository(env::var_os(VARIABLE).unwrap_or("../shared".into()));
        let folder = root.join(match self {
            Self::Whole => "corpus",
            Self::Trimmed => "installs",
        });
        folder.join("index.tsv").exists().then_some(folder)
    }

    /// At least one manifest.
    pub fn manifests(self) -> Vec<Manifest> {
        let folder = self.folder().unwrap_or_else(|| panic!("the corpus is absent: set {VARIABLE}"));
        let read = |file: &str| {
            let path = folder.join(file);
            fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
        };
        let manifest = |row: &str| {
            let [file, namespace, verdict, installer, ..] = row.split('\t').collect::<Vec<_>>()[..] else {
                panic!("a row of index.tsv has fewer than four columns: {row:?}");
            };
            let healthy = match verdict {
                "healthy" => true,
                "broken" => false,
                other => panic!("{file} has the verdict {other:?}"),
            };
            let installer = match installer {
                "helm" => Some(Installer::Helm),
                "kubectl" => Some(Installer::Kubectl),
                "none" => None,
                other => panic!("{file} has the installer {other:?}"),
            };
            Manifest { file: file.into(), namespace: namespace.into(), healthy, installer, text: read(file) }
        };
        let manifests: Vec<_> = read("index.tsv").lines().skip(1).map(manifest).collect();
        assert!(!manifests.is_empty(), "{} lists no manifest", folder.display());
        manifests
    }
}
