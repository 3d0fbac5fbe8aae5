//! The servers that reviews are sent to.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use lab::{Authority, Client, Cluster, Daemon, Kind, Program, Replica, Response, Target, wait_for};
use serde_json::Value;

use super::admission_review::review;
use super::opa::{self, Tuning};
use super::process::Half;

const HOST: &str = "server.test";

pub struct Server {
    client: Client,
    address: SocketAddr,
    path: &'static str,
    pub pid: u32,
    _process: Option<Daemon>,
}

impl Server {
    pub fn replica(replica: &Replica) -> Self {
        let pid = replica.pid().expect("the replica runs");
        Self { client: replica.https(), address: replica.address("https"), path: "/validate", pid, _process: None }
    }

    /// One more replica, because the node's own have started their threads for every core.
    pub fn undangle(cluster: &Cluster, binary: &Path) -> Self {
        let server = Self::start(cluster, binary, "/validate", |undangle, address, [cert, key]| {
            undangle.env("KUBECONFIG", cluster.kubeconfig_for("undangle-system", "undangle"));
            undangle.args(["serve", "--mode=enforce", "--grace=0s", "--tls-cert", cert, "--tls-key", key]);
            undangle.args([format!("--bind={}", address.ip()), format!("--port={}", address.port())]);
        });
        let dangling = review(&Kind::Crd.object("dangling", &Target::new("default", "gone")), None);
        wait_for("its caches to fill", || server.post(&dangling).body["response"]["allowed"] == false);
        server
    }

    pub fn opa(cluster: &Cluster, data: &Path, tuning: Tuning) -> Self {
        Self::start(cluster, &Program::Opa.path(), "/", |opa, address, [cert, key]| {
            opa::configure(opa, data, tuning);
            opa.args(["--addr", &address.to_string(), "--tls-cert-file", cert, "--tls-private-key-file", key]);
        })
    }

    pub fn floor(cluster: &Cluster, binary: &Path) -> Self {
        Self::start(cluster, binary, "/validate", |floor, address, [cert, key]| {
            floor.args([&address.to_string(), "--tls-cert", cert, "--tls-key", key]);
        })
    }

    /// `configure` gets the address, and the files of the certificate and its key.
    fn start(
        cluster: &Cluster,
        program: &Path,
        path: &'static str,
        configure: impl FnOnce(&mut Command, SocketAddr, [&str; 2]),
    ) -> Self {
        let (authority, address) = (Authority::default(), SocketAddr::from((cluster.unused_ip(), 8443)));
        let pair = authority.issue(HOST);
        let [cert, key] = [("crt", pair.certificate), ("key", pair.key)].map(|(extension, pem)| {
            let file = format!("{}/{}.{extension}", cluster.folder().display(), address.ip());
            fs::write(&file, pem).expect("write into the cluster's folder");
            file
        });
        let mut command = Half::Server.command(cluster, program);
        configure(&mut command, address, [&cert, &key]);
        let mut process = cluster.spawn(&address.ip().to_string(), command);
        let client = cluster.https(address, HOST, &authority.pem());
        wait_for("a server to listen", || {
            process.assert_running();
            client.connect().is_ok()
        });
        Self { client, address, path, pid: process.pid(), _process: Some(process) }
    }

    pub fn url(&self) -> String {
        format!("https://{}{}", self.address, self.path)
    }

    pub fn post(&self, review: &Value) -> Response {
        self.client.post(self.path, review)
    }
}
