//! All that `lint` prints, word for word.

use std::process::Command;

use crate::transcript::{Transcript, assert_snapshots};

/// With no way to find a cluster.
fn undangle() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_undangle"));
    command.env_clear().current_dir(lab::repository("tests"));
    command
}

#[test]
fn lint_prints_what_it_did() {
    let mut text = Transcript::new("lint_text", &undangle);
    for arguments in [
        "fixtures",
        "fixtures/references.yaml",
        "fixtures/references.yaml fixtures/backend.yaml",
        "fixtures/references.yaml --assume-service bank/ledger-webhook",
        "fixtures/v1beta1.yaml --fail-on never",
        "cli/inputs/checks.yaml",
        "cli/inputs/near-misses.yaml",
        "cli/inputs/kustomized",
        "cli/inputs/kustomized/kustomization.yaml",
        "cli/inputs/kustomized/api.yaml cli/inputs/unreadable.yaml cli/inputs/absent.yaml",
        "-",
    ] {
        text.run(&format!("lint {arguments}"));
    }
    text.run_with("lint -", include_str!("inputs/kustomized/api.yaml"));

    let mut formats = Transcript::new("lint_formats", &undangle);
    // SARIF is long, so only the other two show every check.
    for format in ["github", "json"] {
        formats.run(&format!("lint -o {format} cli/inputs/checks.yaml"));
    }
    formats.run("lint -o github cli/inputs/near-misses.yaml");
    for format in ["github", "json", "sarif"] {
        formats.run(&format!("lint -o {format} fixtures/references.yaml cli/inputs/unreadable.yaml"));
        formats.run(&format!("lint -o {format} fixtures/references.yaml fixtures/backend.yaml"));
    }
    assert_snapshots("tests/cli/snapshots", [text, formats]);
}
