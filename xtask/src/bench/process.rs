//! Where a process runs, and what it costs.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use lab::Cluster;

/// The load generator and the server under test each get half of the cores, and so neither slows the other.
#[derive(Clone, Copy)]
pub enum Half {
    Load,
    Server,
}

impl Half {
    pub fn command(self, cluster: &Cluster, program: &Path) -> Command {
        let status = fs::read_to_string("/proc/self/status").expect("the lab runs on Linux");
        let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap_or_default();
        let range = |text: &str| {
            let ends: Vec<usize> = text.split('-').flat_map(str::parse).collect();
            (ends[0]..=ends[ends.len() - 1]).map(|core| core.to_string())
        };
        let cores: Vec<_> = allowed.trim().split(',').flat_map(range).collect();
        let half = match self {
            Self::Load => &cores[..cores.len().div_ceil(2)],
            Self::Server => &cores[cores.len() / 2..],
        };
        let mut taskset = cluster.command("taskset");
        taskset.args(["--cpu-list", &half.join(",")]).arg(program);
        taskset
    }
}

/// The most memory that a running process has had resident, in MiB.
pub fn peak_memory(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<f64>().ok()? / 1024.0)
}

/// The same for a command, as last seen before it ends. Looking takes CPU time, so do not time this run.
pub fn peak_memory_of(command: &mut Command) -> anyhow::Result<f64> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let mut peak = 0.0;
    while child.try_wait()?.is_none() {
        peak = peak_memory(child.id()).unwrap_or(peak);
        sleep(Duration::from_micros(200));
    }
    Ok(peak)
}
