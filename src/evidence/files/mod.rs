//! YAML and JSON files to objects, with their lines.

mod de;
mod documents;
mod file;
mod input;
mod inventory;
mod location;
mod object;
mod tree;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use input::{Input, MAX_BYTES};
use inventory::Pile;
pub use inventory::{Counts, Inventory};
pub use location::Problem;
use object::Contents;

/// Each thread holds one whole file, so this also bounds the memory.
const THREADS: usize = 4;

/// Reads files, folders and `-`. An object that names no namespace is put in `namespace`.
pub fn read(paths: &[PathBuf], namespace: &str) -> Inventory {
    let (inputs, problems) = input::find(paths);
    let mut pile = Pile::new(problems);
    for contents in read_all(&inputs, namespace) {
        pile.add(contents);
    }
    pile.into_inventory()
}

/// In the order of `inputs`.
fn read_all(inputs: &[Input], namespace: &str) -> Vec<Contents> {
    let next = AtomicUsize::new(0);
    let work = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        places.map_while(|place| Some((place, file::read(inputs.get(place)?, namespace)))).collect::<Vec<_>>()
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
