//! `cargo xtask demo`

mod scenes;
mod stage;
mod stuck;

use lab::Cluster;

use self::stage::Stage;
use crate::cargo;

/// Show undangle at work on a throwaway real control plane
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo xtask demo --shell")]
pub struct Args {
    /// Afterwards open a shell in the cluster, with kubectl and undangle on its PATH
    #[arg(long)]
    shell: bool,
}

const SCENES: &[fn(&Stage)] =
    &[scenes::rejection, scenes::healthy_install, scenes::warning, scenes::audit_only, stuck::namespace];

pub fn run(args: Args) -> anyhow::Result<()> {
    let binary = cargo::debug()?;
    eprintln!("Starting etcd, kube-apiserver and kube-controller-manager...");
    let cluster = Cluster::start();
    let stage = Stage::new(&cluster, &binary)?;
    for scene in SCENES {
        scene(&stage);
    }
    if args.shell {
        stage.title("Your turn");
        stage.install("enforce");
        stage.say("This shell is inside the cluster's network. `exit` removes the cluster.");
        stage.say("There is no kubelet, so read undangle's log with `cat ~/../undangle-*.log`.");
        stage.shell()?;
    }
    Ok(())
}
