//! The load generator.

use std::path::Path;

use lab::{Cluster, Program, Run, repository};
use serde_json::Value;

use super::process::Half;

const CONNECTIONS: &str = "--connections=8";

pub struct Load {
    /// Requests a second.
    pub rate: f64,
    /// In seconds.
    pub p99: f64,
}

/// Posts the file `body` again and again.
pub fn post(cluster: &Cluster, url: &str, body: &Path, seconds: u32) -> Load {
    let mut wrk = Half::Load.command(cluster, &Program::Wrk.path());
    wrk.args(["--threads=1", CONNECTIONS, "--timeout=10s", &format!("--duration={seconds}s")]);
    let output = wrk.arg("--script").arg(repository("benches/post.lua")).args([url, "--"]).arg(body).run().success();
    let result: Value = serde_json::from_str(output.stdout.lines().last().unwrap_or_default()).unwrap_or_default();
    assert!(result["errors"] == 0, "not every request was answered with a success: {output}");
    let number = |field: &str| result[field].as_f64().expect("post.lua prints it");
    Load { rate: number("requests") / number("microseconds") * 1e6, p99: number("p99") / 1e6 }
}
