//! From a file, a pipe or a command to text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Problem;
use super::build::Build;

const MAX_MIB: u64 = 128;
pub const MAX_BYTES: u64 = MAX_MIB << 20;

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
            Self::Named(path) | Self::Found(path) => name(path),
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
            Self::Stdin => decode(io::stdin().lock(), 0),
            Self::Built(build) => build.run(),
            Self::Named(path) | Self::Found(path) => {
                let file = File::open(path)?;
                decode(&file, file.metadata()?.len())
            }
        }
    }
}

/// A pipe's `size` is 0.
pub(super) fn decode(input: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is over the limit of {MAX_MIB} MiB; split it"));
    if size > MAX_BYTES {
        return Err(too_large());
    }
    let (mut input, mut bytes) = (input.take(MAX_BYTES + 1), Vec::with_capacity(size as usize));
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&mut input).read_to_end(&mut bytes)?;
    if input.limit() == 0 { Err(too_large()) } else { Ok(bytes) }
}

pub(super) fn name(path: &Path) -> String {
    // Code scanning finds a file by its path from the repository's root, with no `./`.
    path.strip_prefix(".").ok().filter(|rest| *rest != "").unwrap_or(path).display().to_string()
}

pub fn unreadable(name: &str, error: &io::Error) -> Problem {
    Problem::new(&format!("cannot read {name}: {error}"))
}
