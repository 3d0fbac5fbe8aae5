//! The last release, built from the repository's history.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::process::end_with_parent;
use crate::{Run, repository};

const COMMIT: &str = "d8028711fee3e7cd4e2488f30dac2cb64cbde185";

/// The package's name while it is built. Under its own, cargo would overwrite the current library and binary.
const PACKAGE: &str = "undangle-released";

/// The released binary and its source.
pub struct Release {
    pub binary: PathBuf,
    source: PathBuf,
}

impl Release {
    /// False in a shallow clone, in a source archive, and without git.
    pub fn is_in_history() -> bool {
        git().args(["cat-file", "-e", COMMIT]).output().is_ok_and(|output| output.status.success())
    }

    /// Builds it in the target folder of `current`, an undangle that cargo has built, to reuse the dependencies there.
    ///
    /// Call this before the thread starts a cluster: cargo may have to download a crate.
    pub fn build(current: impl AsRef<Path>) -> Self {
        let target = current.as_ref().ancestors().nth(2).expect("a binary in a target folder");
        let source = target.join("released").join(COMMIT);
        fs::create_dir_all(&source).expect("make a folder for the release");
        // The files get the commit's time, so cargo compiles them only once.
        let archive = source.with_extension("tar");
        git().args(["archive", COMMIT, "--output"]).arg(&archive).run().success();
        Command::new("tar").arg("-xf").arg(&archive).arg("-C").arg(&source).run().success();
        for (file, addition) in [("Cargo.toml", "\n[lib]\nname = \"undangle\"\n"), ("Cargo.lock", "")] {
            let text = fs::read_to_string(source.join(file)).expect("read the release's manifest");
            let renamed = text.replace("= \"undangle\"", &format!("= {PACKAGE:?}")) + addition;
            fs::write(source.join(file), renamed).expect("rename the release's package");
        }

        let mut cargo = cargo();
        end_with_parent(&mut cargo);
        cargo.current_dir(&source).args(["build", "--locked", "--bin", PACKAGE, "--target-dir"]).arg(target);
        cargo.run().success();
        Self { binary: target.join("debug").join(PACKAGE), source }
    }

    /// A path in the release, such as `deploy/enforce`.
    pub fn path(&self, path: &str) -> PathBuf {
        self.source.join(path)
    }
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(repository(""));
    git
}

/// cargo, for a program that cargo itself has started.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // cargo has set these for this program. ring's build script watches them, and would rerun.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}
