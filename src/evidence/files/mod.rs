//! YAML and JSON files to objects, with their lines.

mod assembly;
mod backend;
mod baseline;
mod build;
mod bytes;
mod changes;
mod copies;
mod deploy;
mod exclude;
mod file;
mod gitops;
mod hooks;
mod input;
mod inventory;
mod location;
mod merge;
mod nearness;
mod notes;
mod object;
mod options;
mod package;
mod parallel;
mod patch;
mod problem;
mod renderable;
mod rendered;
mod repository;
mod search;
mod secrets;
mod source;
mod tools;
mod unparsed;
mod walk;
mod yaml;

use std::path::PathBuf;

pub use baseline::Baseline;
pub use bytes::MAX_BYTES;
pub use changes::{Before, FiledChanges};
use deploy::Built;
pub use exclude::Exclude;
pub use input::Input;
pub use inventory::{Counts, Inventory};
use merge::Merge;
pub use options::{Options, Progress};
pub use problem::Problem;
pub use renderable::{Renderable, Tally};
use search::{Search, Start, Subject};
pub use secrets::Secrets;
use source::Source;
pub use tools::{Settings, Tools};

/// Each thread holds one whole file, so this also bounds the memory.
const THREADS: usize = 4;

/// Reads files, folders and `-`.
pub fn read(paths: &[PathBuf], options: &Options) -> Inventory {
    let search = Search::new(paths, options);
    let Built { sources, deployed, secrets } = match &options.tools {
        Some(tools) => deploy::build(&search.starts, options, tools),
        None => Built { sources: read_files(&search.starts, options), ..Built::default() },
    };
    let mut merge = Merge::new(search, &deployed);
    sources.into_iter().for_each(|source| merge.add(source));
    Inventory { secrets, ..merge.into_inventory(options) }
}

/// Reads each set of paths by itself. Renders take long, so those of several sets run side by side.
pub fn read_each(sets: &[&[PathBuf]], options: &Options) -> Vec<Inventory> {
    let threads = if options.build() { parallel::cores().min(THREADS) } else { 1 };
    parallel::map(sets, threads, |paths| read(paths, options))
}

fn read_files(starts: &[Start], options: &Options) -> Vec<Source> {
    let read = |start: &Start| match &start.subject {
        Subject::File(input, role) => Some(Source::of_file(input, *role, &start.id, options)),
        Subject::Package { .. } => None,
    };
    parallel::map(starts, parallel::cores().min(THREADS), read).into_iter().flatten().collect()
}
