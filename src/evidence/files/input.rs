//! From a file, a pipe or a command to text.

use std::io;
use std::path::PathBuf;

use super::build::Build;
use super::bytes;

pub enum Input {
    Stdin,
    /// Named on the command line.
    Named(PathBuf),
    /// Found in a folder.
    Found(PathBuf),
    Built(Box<Build>),
}

/// What the kustomizations and charts around a file say about it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Manifest,
    /// A kustomization lists it as a patch, and none as a resource.
    Patch,
    /// Below a kustomization that does not list it, so it may be a patch that is commented out.
    Unlisted,
    /// Below a chart, whose templates may read it as a template.
    InChart,
    /// Below a rendered folder, but not in its output. A Service in it must not hide that the output lacks one.
    NotRendered,
}

impl Input {
    pub fn name(&self) -> String {
        match self {
            Self::Stdin => "<stdin>".into(),
            Self::Named(path) | Self::Found(path) => bytes::name(path),
            Self::Built(build) => build.name(),
        }
    }

    /// `<(helm template .)` names a pipe.
    pub(super) fn is_piped(&self) -> bool {
        match self {
            Self::Stdin | Self::Built(_) => true,
            Self::Named(path) => !path.is_file(),
            Self::Found(_) => false,
        }
    }

    /// In UTF-8, if the input is UTF-8 or has a byte order mark.
    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        match self {
            Self::Stdin => bytes::decode(io::stdin().lock(), 0),
            Self::Built(build) => Ok(build.text.clone().into()),
            Self::Named(path) | Self::Found(path) => bytes::file(path),
        }
    }
}
