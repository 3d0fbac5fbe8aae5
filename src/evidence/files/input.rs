//! From the command line's paths to text.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use super::Problem;
use crate::judge::text;

const MAX_MIB: u64 = 128;
pub const MAX_BYTES: u64 = MAX_MIB << 20;

pub enum Input {
    Stdin,
    /// Named on the command line.
    Named(PathBuf),
    /// Found in a folder.
    Found(PathBuf),
}

impl Input {
    pub fn name(&self) -> String {
        match self {
            Self::Stdin => "<stdin>".into(),
            Self::Named(path) | Self::Found(path) => name(path),
        }
    }

    /// In UTF-8, if the input is UTF-8 or has a byte order mark.
    pub fn bytes(&self) -> io::Result<Vec<u8>> {
        match self {
            Self::Stdin => decode(io::stdin().lock(), 0),
            Self::Named(path) | Self::Found(path) => {
                let file = File::open(path)?;
                decode(&file, file.metadata()?.len())
            }
        }
    }
}

/// A pipe's `size` is 0.
fn decode(input: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is over the limit of {MAX_MIB} MiB; split it"));
    if size > MAX_BYTES {
        return Err(too_large());
    }
    let (mut input, mut bytes) = (input.take(MAX_BYTES + 1), Vec::with_capacity(size as usize));
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&mut input).read_to_end(&mut bytes)?;
    if input.limit() == 0 { Err(too_large()) } else { Ok(bytes) }
}

fn name(path: &Path) -> String {
    // Code scanning finds a file by its path from the repository's root, with no `./`.
    path.strip_prefix(".").ok().filter(|rest| *rest != "").unwrap_or(path).display().to_string()
}

pub fn unreadable(name: &str, error: &io::Error) -> Problem {
    Problem { message: text::printable(&format!("cannot read {name}: {error}")), location: None }
}

/// Each file once, however many paths and links lead to it.
pub fn find(paths: &[PathBuf]) -> (Vec<Input>, Vec<Problem>) {
    let (mut inputs, mut problems, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut is_new = |path: &Path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.into()));
    for path in paths {
        if path == "-" || !path.is_dir() {
            let input = if path == "-" { Input::Stdin } else { Input::Named(path.clone()) };
            inputs.extend(is_new(path).then_some(input));
            continue;
        }
        let wanted = |entry: &DirEntry| {
            let hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
            !hidden && (entry.file_type().is_dir() || is_manifest(entry.path())) && is_new(entry.path())
        };
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(wanted) {
            match entry {
                Ok(entry) if entry.file_type().is_file() => inputs.push(Input::Found(entry.into_path())),
                Ok(_) => {}
                // A link back to a parent hides nothing, and neither does a broken link that is no manifest.
                Err(error) => {
                    let path = error.path().unwrap_or(path);
                    let cause = error.io_error().filter(|_| path.is_dir() || is_manifest(path));
                    problems.extend(cause.map(|cause| unreadable(&name(path), cause)));
                }
            }
        }
    }
    (inputs, problems)
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|own| ["yaml", "yml", "json"].iter().any(|known| own.eq_ignore_ascii_case(known)))
}
