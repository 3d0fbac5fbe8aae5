//! `cargo xtask codegen`

use std::fs;

use anyhow::{Context, anyhow, ensure};
use lab::{Program, Run, repository};

const HEADER: &str = "# Generated from deploy/chart by `cargo xtask codegen`. Do not edit.\n";

const SELF_REPAIR: &str = "--show-only=templates/self-repair.yaml";

/// Each generated file, and Helm's flags for it.
const FILES: [(&str, &[&str]); 5] = [
    ("deploy/base/undangle.yaml", &[]),
    ("deploy/observe/undangle.yaml", &["--set=admission.enabled=false"]),
    ("deploy/self-repair/undangle.yaml", &["--set=selfRepair={orphans,deadlocks}", SELF_REPAIR]),
    ("deploy/self-repair/orphans/undangle.yaml", &["--set=selfRepair={orphans}", SELF_REPAIR]),
    ("deploy/self-repair/deadlocks/undangle.yaml", &["--set=selfRepair={deadlocks}", SELF_REPAIR]),
];

/// Render the Helm chart into the kustomize bases
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask codegen --check")]
pub struct Args {
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    for (file, flags) in FILES {
        let (path, rendered) = (repository(file), render(flags)?);
        if args.check {
            let committed = fs::read_to_string(path).context(file)?;
            ensure!(committed == rendered, "{file} is out of date: run `cargo xtask codegen`");
        } else {
            fs::write(path, rendered).context(file)?;
        }
    }
    Ok(())
}

fn render(flags: &[&str]) -> anyhow::Result<String> {
    let output = Program::Helm4
        .command()
        .args(["template", "undangle"])
        .arg(repository("deploy/chart"))
        .args(["--namespace=undangle-system", "--kube-version=1.34.0", "--set=standalone=true"])
        .args(flags)
        .run();
    let output = output.into_result().map_err(|failed| anyhow!("{failed}"))?;
    Ok(format!("{HEADER}{}", output.stdout))
}

#[test]
fn the_generated_manifests_match_the_chart() -> anyhow::Result<()> {
    run(Args { check: true })
}
