//! `lint` beside `kustomize build`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::thread::{self, available_parallelism};

use anyhow::ensure;
use lab::{Program, Run};
use serde_json::json;

use super::table::{Row, time};
use super::{Bench, Group, median, process, seconds};

const WORKS: [(&str, usize); 2] = [("`lint` of the corpus", 1), ("`lint` of ten times the corpus", 10)];
const RUNS: usize = 5;

pub fn measure(bench: &mut Bench) -> anyhow::Result<()> {
    for (work, copies) in WORKS {
        let Some(corpus) = &bench.corpus else {
            bench.table.add(Group::Lint, Row::without_corpus(work, None));
            continue;
        };
        // `lint` would read a file only once, however often it is named.
        let scratch = tempfile::tempdir()?;
        let files = corpus.files.iter().flat_map(|file| vec![file; copies]).enumerate();
        let files = files.map(|(n, file)| stage(file, &scratch.path().join(n.to_string())));
        let files = files.collect::<anyhow::Result<Vec<_>>>()?;
        let bytes = files.iter().map(|file| Ok(fs::metadata(file)?.len())).sum::<anyhow::Result<u64>>()?;

        let lint = || {
            let mut lint = Command::new(&bench.binary);
            lint.args(["lint", "--fail-on=never"]).args(&files);
            lint
        };
        let first = lint().run();
        ensure!(first.code == 0, "{first}");
        let own = median([(); RUNS].map(|()| seconds(|| lint().run().success())));
        let memory = process::peak_memory_of(&mut lint())?;
        let mut row = Row::new(work, None, format!("{}, {memory:.1} MiB ({:.1} MB)", time(own), bytes as f64 / 1e6));
        if copies == 1 {
            let peer = median([(); RUNS].map(|()| seconds(|| on_every_core(&files, |file| kustomize(file)))));
            row = row.beside(format!("`kustomize build` {} ({:.1}×)", time(peer), peer / own));
            row = row.goal("10× kustomize", own * 10.0 <= peer);
        }
        bench.table.add(Group::Lint, row);
    }
    Ok(())
}

/// Each file gets a kustomization of its own: kustomize refuses two files that hold the same object.
fn stage(file: &Path, folder: &Path) -> anyhow::Result<PathBuf> {
    fs::create_dir(folder)?;
    fs::write(folder.join("kustomization.yaml"), json!({"resources": ["manifest.yaml"]}).to_string())?;
    fs::copy(file, folder.join("manifest.yaml"))?;
    Ok(folder.join("manifest.yaml"))
}

fn kustomize(file: &Path) {
    Program::Kustomize.command().arg("build").args(file.parent()).run().success();
}

/// As `lint` works.
pub fn on_every_core<T: Sync>(items: &[T], work: impl Fn(&T) + Sync) {
    let (items, cores) = (Mutex::new(items.iter()), available_parallelism().map_or(1, usize::from));
    let next = || items.lock().expect("taking the next does not panic").next();
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(|| std::iter::from_fn(next).for_each(&work)))));
}
