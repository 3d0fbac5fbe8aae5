//! The network and the folder that all of a cluster's processes share.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::*;
use serde_json::json;

use crate::network::Network;
use crate::process::{Daemon, end_with_parent, read_log};

#[derive(Clone)]
pub(crate) struct Site {
    pub network: Network,
    pub folder: PathBuf,
    pub ca_pem: String,
}

impl Site {
    /// A command in this network. Of the user's environment it gets only `PATH`, so no proxy,
    /// kubeconfig or cache of theirs has a say.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.folder.join("home"));
        command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
        // Memory is plentiful, and Go's collector is a good part of the cost of starting.
        command.env("GOGC", "400");
        let network = self.network.clone();
        // SAFETY: `enter` makes one system call, which is safe after `fork`.
        unsafe { command.pre_exec(move || network.enter()) };
        end_with_parent(&mut command);
        command
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }

    pub fn spawn(&self, name: &str, command: Command) -> Daemon {
        Daemon::spawn(command, self.log(name))
    }

    pub fn kubeconfig(&self, server: SocketAddr, token: &str, namespace: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{
                "name": "lab",
                "context": {"cluster": "lab", "user": "lab", "namespace": namespace},
            }],
            "clusters": [{"name": "lab", "cluster": {
                "server": format!("https://{server}"),
                "certificate-authority-data": BASE64_STANDARD.encode(&self.ca_pem),
            }}],
            "users": [{"name": "lab", "user": {"token": token}}],
        });
        let file = tempfile::Builder::new()
            .prefix("kubeconfig-")
            .disable_cleanup(true)
            .tempfile_in(&self.folder)
            .expect("make a kubeconfig");
        fs::write(&file, config.to_string()).expect("write a kubeconfig");
        file.path().to_owned()
    }

    pub fn print_log_tails(&self) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut logs: Vec<_> = files.map(|file| file.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.sort();
        for path in logs {
            let log = read_log(&path);
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of {}", path.display());
            for line in &lines[lines.len().saturating_sub(15)..] {
                eprintln!("{line:.600}");
            }
        }
    }
}
