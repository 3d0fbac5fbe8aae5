//! One value that owns a control plane.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::control_plane::{self, ADMIN_TOKEN, AUDIT_LOG, ClusterOptions, api_server_address};
use crate::network::Network;
use crate::process::{Scratch, read_log};
use crate::site::Site;
use crate::{Authority, Client, Daemon, Kubernetes, Output, Program, Run, wait_until};

/// The name of the one Node.
pub(crate) const NODE: &str = "lab";

/// etcd, kube-apiserver and kube-controller-manager in a network of their own.
///
/// The thread that starts it moves into that network, as do the threads that it spawns later.
/// Dropping its last clone ends its processes and removes its files; a panic first shows their logs.
#[derive(Clone)]
pub struct Cluster {
    options: ClusterOptions,
    pub(crate) site: Site,
    clients: Vec<Client>,
    kubeconfig: PathBuf,
    processes: Arc<Processes>,
}

struct Processes {
    site: Site,
    api_servers: Mutex<Vec<Daemon>>,
    others: Mutex<Vec<Daemon>>,
    // Last, so that the processes have ended before their files go.
    _scratch: Scratch,
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(ClusterOptions::default())
    }

    pub fn start_with(options: ClusterOptions) -> Self {
        let (scratch, authority) = (Scratch::new(), Authority::default());
        let site = Site { network: Network::new(), folder: scratch.path().to_owned(), ca_pem: authority.pem() };
        fs::create_dir(site.folder.join("home")).expect("make a home folder");
        control_plane::write_files(&site, &authority, options.api_servers);
        let clients = (0..options.api_servers).map(|index| {
            let address = api_server_address(index);
            let name = address.ip().to_string();
            Client::new(&site.network, address, &name, site.ca_pem.as_bytes())
                .with_header("Authorization", &format!("Bearer {ADMIN_TOKEN}"))
        });
        let mut etcd = control_plane::etcd(&site);
        let (api_servers, others) = Default::default();
        let cluster = Self {
            clients: clients.collect(),
            kubeconfig: site.kubeconfig(api_server_address(0), ADMIN_TOKEN, "default"),
            processes: Arc::new(Processes { site: site.clone(), api_servers, others, _scratch: scratch }),
            options,
            site,
        };
        // An API server that finds no etcd backs off for a second.
        wait_until("etcd", || {
            etcd.assert_running();
            cluster.network().connect(([127, 0, 0, 1], 2379).into())
        });
        cluster.processes.others.lock().push(etcd);
        for index in 0..cluster.options.api_servers {
            let server = cluster.ready_api_server(index);
            cluster.processes.api_servers.lock().push(server);
        }
        cluster.start_controllers();
        cluster
    }

    fn ready_api_server(&self, index: usize) -> Daemon {
        let mut server = control_plane::api_server(&self.site, &self.options, index);
        wait_until("the API server", || {
            server.assert_running();
            self.clients[index].get("/readyz").into_result()
        });
        server
    }

    fn start_controllers(&self) {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}});
        self.client().create(&node).success();
        if self.options.controllers_share_one_user {
            let user = "--user=system:kube-controller-manager";
            self.kubectl(&["create", "clusterrolebinding", "controllers", "--clusterrole=cluster-admin", user])
                .success();
        }
        if self.options.scheduler {
            self.processes.others.lock().push(control_plane::scheduler(&self.site, &self.options));
        }
        let mut manager = control_plane::controller_manager(&self.site, &self.options);
        wait_until("the controller manager", || {
            manager.assert_running();
            let its_work = "/api/v1/namespaces/default/serviceaccounts/default";
            self.client().get(its_work).into_result()
        });
        self.processes.others.lock().push(manager);
    }

    /// Kills every API server, as a crash would.
    pub fn stop_api_servers(&self) {
        self.processes.api_servers.lock().clear();
    }

    /// Kills the API servers that run, starts them all again, and waits until they are ready.
    pub fn restart_api_servers(&self) {
        self.stop_api_servers();
        let servers = (0..self.clients.len()).map(|index| self.ready_api_server(index));
        *self.processes.api_servers.lock() = servers.collect();
    }

    pub fn kubernetes(&self) -> Kubernetes {
        self.options.kubernetes
    }

    /// An administrator's client for the first API server.
    pub fn client(&self) -> &Client {
        &self.clients[0]
    }

    /// An administrator's client for each API server.
    pub fn clients(&self) -> &[Client] {
        &self.clients
    }

    /// Where the first API server listens.
    pub fn address(&self) -> SocketAddr {
        api_server_address(0)
    }

    /// The authority of the API servers' certificates.
    pub fn ca_pem(&self) -> &str {
        &self.site.ca_pem
    }

    /// A client for any HTTPS server in the cluster's network.
    pub fn https(&self, address: SocketAddr, name: &str, ca_pem: &str) -> Client {
        Client::new(self.network(), address, name, ca_pem.as_bytes())
    }

    /// An address that is fit for a pod.
    pub fn unused_ip(&self) -> Ipv4Addr {
        self.network().unused_ip()
    }

    /// A socket in the cluster's network. Left alone, it takes connections and never answers.
    pub fn listen(&self) -> TcpListener {
        self.network().listen((self.unused_ip(), 0).into()).expect("listen in the cluster's network")
    }

    pub(crate) fn network(&self) -> &Network {
        &self.site.network
    }

    /// A folder for the caller's files, which goes with the cluster.
    pub fn folder(&self) -> PathBuf {
        self.site.folder.join("home")
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A token of a ServiceAccount that exists.
    pub fn token(&self, namespace: &str, account: &str) -> String {
        self.client()
            .request_token(namespace, account, Value::Null)
            .unwrap_or_else(|error| panic!("no token for {namespace}/{account}: {error}"))
    }

    /// A kubeconfig of a ServiceAccount that exists.
    pub fn kubeconfig_for(&self, namespace: &str, account: &str) -> PathBuf {
        let token = self.token(namespace, account);
        self.site.kubeconfig(self.address(), &token, namespace)
    }

    /// Any program, as the administrator. It is killed if the thread that spawns it ends.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.site.command(program);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Runs a [`command`](Self::command) in the background, with a log called `name`.
    pub fn spawn(&self, name: &str, command: Command) -> Daemon {
        self.site.spawn(name, command)
    }

    /// How often the first API server has called the admission webhook of this name, whether or not it answered.
    pub fn webhook_calls(&self, name: &str) -> u64 {
        let (metrics, label) = (self.client().get("/metrics").success().text, format!("name=\"{name}\""));
        let counts = metrics.lines().filter(|line| line.starts_with("apiserver_admission_webhook_request_total{"));
        counts
            .filter(|line| line.contains(&label))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
            .sum()
    }

    pub fn kubectl_command(&self) -> Command {
        self.command(Program::Kubectl(self.kubernetes()).path())
    }

    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.kubectl_command().args(args).run()
    }

    /// kubectl with input for `-f -`: YAML text, or a JSON value.
    pub fn kubectl_with(&self, args: &[&str], stdin: impl ToString) -> Output {
        self.kubectl_command().args(args).run_with(stdin.to_string())
    }

    /// `helm` is [`Program::Helm3`] or [`Program::Helm4`].
    pub fn helm(&self, helm: Program, args: &[&str]) -> Output {
        self.command(helm.path()).args(args).run()
    }

    /// The requests so far, at the `Metadata` level. One may appear just after its answer.
    pub fn audit_events(&self) -> Vec<Value> {
        assert!(self.options.audit_log, "set ClusterOptions::audit_log");
        let logs = (0..self.clients.len()).map(|index| format!("{index}-{AUDIT_LOG}"));
        logs.flat_map(|log| json_lines(&read_log(&self.site.folder.join(log)))).collect()
    }

    /// Follows the first API server's audit log, for a test that reads it many times.
    pub fn audit_log(&self) -> AuditLog {
        let file = File::open(self.site.folder.join(format!("0-{AUDIT_LOG}")));
        AuditLog { file: file.expect("set ClusterOptions::audit_log"), unread: Vec::new() }
    }
}

pub struct AuditLog {
    file: File,
    /// The start of a line that is still being written.
    unread: Vec<u8>,
}

impl AuditLog {
    /// The events since the last call.
    pub fn new_events(&mut self) -> Vec<Value> {
        self.file.read_to_end(&mut self.unread).expect("read the audit log");
        let end = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
        json_lines(&String::from_utf8_lossy(self.unread.drain(..end).as_slice()))
    }
}

/// Skips what is not JSON, such as a line that is still being written.
pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().flat_map(serde_json::from_str).collect()
}

impl Drop for Processes {
    fn drop(&mut self) {
        if thread::panicking() {
            self.site.print_log_tails();
        }
    }
}
