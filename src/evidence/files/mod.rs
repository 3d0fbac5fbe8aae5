//! YAML and JSON files to objects, with their lines.

mod backend;
mod baseline;
mod build;
mod bytes;
mod changes;
mod exclude;
mod file;
mod hooks;
mod input;
mod inventory;
mod location;
mod merge;
mod notes;
mod object;
mod options;
mod package;
mod patch;
mod problem;
mod rendered;
mod search;
mod walk;
mod yaml;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use baseline::Baseline;
pub use bytes::MAX_BYTES;
pub use changes::{Before, FiledChanges, LivePod, WorkloadKey};
pub use exclude::Exclude;
pub use input::Input;
pub use inventory::{Counts, Inventory};
use merge::Merge;
use object::Contents;
pub use options::Options;
pub use problem::Problem;
use search::Search;

/// Each thread holds one whole file, so this also bounds the memory.
const THREADS: usize = 4;

/// Reads files, folders and `-`.
pub fn read(paths: &[PathBuf], options: &Options) -> Inventory {
    let search = Search::new(paths, options);
    let all = read_all(&search, &options.namespace);
    let mut merge = Merge::new(search.problems, search.counts, search.skipped);
    for ((input, _), contents) in search.inputs.iter().zip(all) {
        merge.add(input, contents);
    }
    merge.into_inventory(options)
}

/// In the order of the inputs.
fn read_all(search: &Search, namespace: &str) -> Vec<Contents> {
    let (inputs, read) = (&search.inputs, |(input, role): &_| file::read(input, namespace, *role));
    let next = AtomicUsize::new(0);
    let work = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        places.map_while(|place| Some((place, read(inputs.get(place)?)))).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(THREADS).min(inputs.len());
    let mut done = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut done = work();
        done.extend(helpers.into_iter().flat_map(|helper| helper.join().expect("reading a file does not panic")));
        done
    });
    done.sort_by_key(|(place, _)| *place);
    done.into_iter().map(|(_, contents)| contents).collect()
}
