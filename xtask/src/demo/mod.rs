//! `cargo xtask demo`

mod maintenance;
mod picture;
mod scenes;
mod self_repair;
mod stage;
mod stuck;

use std::fs;
use std::path::PathBuf;

use anyhow::Context;
use lab::Cluster;

use self::stage::Stage;
use crate::cargo;

/// Run undangle against a real, temporary Kubernetes control plane
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask demo --shell")]
pub struct Args {
    /// Afterwards open a shell in the cluster, with kubectl and undangle on its PATH
    #[arg(long)]
    shell: bool,

    /// Also draw the main commands and their output as an SVG file, as the README's docs/demo.svg is drawn
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
}

const SCENES: &[fn(&Stage)] = &[
    scenes::rejection,
    scenes::healthy_install,
    maintenance::working_webhook,
    scenes::warning,
    scenes::audit_only,
    stuck::namespace,
    self_repair::leftover,
];

pub fn run(args: Args) -> anyhow::Result<()> {
    let binary = cargo::debug()?;
    eprintln!("Starting etcd, kube-apiserver and kube-controller-manager...");
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, &binary)?;
    for scene in SCENES {
        scene(&stage);
    }
    if let Some(file) = &args.picture {
        fs::write(file, stage.picture.borrow().svg()).with_context(|| format!("cannot write {}", file.display()))?;
    }
    if args.shell {
        stage.title("Your turn");
        // The last scene has turned the grace period off.
        stage.node.set_env("UNDANGLE_GRACE", "5m");
        stage.install("enforce");
        stage.say("This shell is inside the cluster's network. `exit` removes the cluster.");
        stage.say("There is no kubelet, so read undangle's log with `cat ~/../undangle-*.log`.");
        stage.shell()?;
    }
    Ok(())
}
