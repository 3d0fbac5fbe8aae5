//! How etcd, kube-apiserver and kube-controller-manager are configured and started.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use serde_json::json;

use crate::pki::new_key;
use crate::site::Site;
use crate::{Authority, Daemon, Egress, Kubernetes, Program, proxy};

/// The tokens are no secret: nothing outside the cluster's network can reach it.
pub(crate) const ADMIN_TOKEN: &str = "admin";
const CONTROLLER_MANAGER_TOKEN: &str = "controller-manager";
const SCHEDULER_TOKEN: &str = "scheduler";

pub(crate) const AUDIT_LOG: &str = "audit.jsonl";

#[derive(Clone, Debug)]
pub struct ClusterOptions {
    pub kubernetes: Kubernetes,
    /// How many API servers share the etcd.
    pub api_servers: usize,
    pub api_server_flags: Vec<String>,
    /// `--controllers=NAME` adds a controller.
    pub controller_manager_flags: Vec<String>,
    /// They all run as `system:kube-controller-manager`, and not each as its own ServiceAccount.
    pub controllers_share_one_user: bool,
    /// Run kube-scheduler, for [`Cluster::running_pods`](crate::Cluster::running_pods).
    pub scheduler: bool,
    /// Record every request for [`Cluster::audit_events`](crate::Cluster::audit_events).
    pub audit_log: bool,
    /// Without it the API server calls a Service's cluster IP, which nothing forwards to a pod here.
    pub aggregator_routing: bool,
    /// Whether it reaches the pods through a [`Proxy`](crate::Proxy), which the test has to start.
    pub egress: Egress,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self {
            kubernetes: Kubernetes::selected(),
            api_servers: 1,
            api_server_flags: Vec::new(),
            controller_manager_flags: Vec::new(),
            controllers_share_one_user: false,
            scheduler: false,
            audit_log: false,
            aggregator_routing: true,
            egress: Egress::Direct,
        }
    }
}

/// Older API servers find a backend through Endpoints, and newer ones through EndpointSlices.
const CONTROLLERS: &str = "endpoint,endpointslice,namespace,garbagecollector,serviceaccount,\
                           deployment,replicaset,root-ca-cert-publisher,clusterrole-aggregation";

pub(crate) fn api_server_address(index: usize) -> SocketAddr {
    let last = u8::try_from(index + 1).expect("a few API servers");
    (Ipv4Addr::new(10, 0, 0, last), 6443).into()
}

/// Writes the keys and other files that the flags below name.
pub(crate) fn write_files(site: &Site, authority: &Authority, api_servers: usize) {
    let write = |name: &str, content: &str| {
        fs::write(site.folder.join(name), content).expect("write the control plane's files");
    };
    write("ca.crt", &authority.pem());
    for index in 0..api_servers {
        let pair = authority.issue(&api_server_address(index).ip().to_string());
        write(&format!("serving-{index}.crt"), &pair.certificate);
        write(&format!("serving-{index}.key"), &pair.key);
    }
    let proxy_authority = Authority::default();
    let proxy = proxy_authority.issue("front-proxy");
    write("front-proxy-ca.crt", &proxy_authority.pem());
    write("front-proxy.crt", &proxy.certificate);
    write("front-proxy.key", &proxy.key);
    let tokens = new_key();
    write("tokens.key", &tokens.serialize_pem());
    write("tokens.pub", &tokens.public_key_pem());
    write(
        "users.csv",
        &format!(
            "{ADMIN_TOKEN},admin,admin,system:masters\n\
             {CONTROLLER_MANAGER_TOKEN},system:kube-controller-manager,controller-manager\n\
             {SCHEDULER_TOKEN},system:kube-scheduler,scheduler\n"
        ),
    );
    let audit_policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}],
    });
    write("audit-policy.json", &audit_policy.to_string());
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": proxy::SOCKET}}});
    let egress = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    write("egress.json", &egress.to_string());
}

fn start(site: &Site, program: Program, log: &str, flags: &[String]) -> Daemon {
    site.spawn(log, command(site, program, flags))
}

fn command(site: &Site, program: Program, flags: &[String]) -> Command {
    let mut command = site.command(program.path());
    command.current_dir(&site.folder).args(flags);
    command
}

fn words(flags: &str) -> Vec<String> {
    flags.split_whitespace().map(str::to_owned).collect()
}

pub(crate) fn etcd(site: &Site) -> Daemon {
    // A lone member elects itself only after a tick or so, hence the short ones. Progress
    // notices, set as kubeadm sets them, keep the API server's caches of quiet kinds current.
    let flags = "--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=warn
        --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
        --listen-peer-urls=http://127.0.0.1:2380 --heartbeat-interval=50 --election-timeout=250
        --experimental-watch-progress-notify-interval=5s";
    start(site, Program::Etcd, "etcd", &words(flags))
}

pub(crate) fn api_server(site: &Site, options: &ClusterOptions, index: usize) -> Daemon {
    let address = api_server_address(index);
    let (ip, port) = (address.ip(), address.port());
    let mut flags = words(&format!(
        "--etcd-servers=http://127.0.0.1:2379 --profiling=false --allow-privileged
        --bind-address={ip} --advertise-address={ip} --secure-port={port}
        --tls-cert-file=serving-{index}.crt --tls-private-key-file=serving-{index}.key
        --enable-admission-plugins=OwnerReferencesPermissionEnforcement
        --authorization-mode=RBAC --token-auth-file=users.csv --client-ca-file=ca.crt
        --service-account-issuer=https://kubernetes.default.svc
        --service-account-key-file=tokens.pub --service-account-signing-key-file=tokens.key
        --service-cluster-ip-range=10.96.0.0/16
        --proxy-client-cert-file=front-proxy.crt --proxy-client-key-file=front-proxy.key
        --requestheader-client-ca-file=front-proxy-ca.crt
        --requestheader-allowed-names=front-proxy
        --requestheader-username-headers=X-Remote-User
        --requestheader-group-headers=X-Remote-Group
        --requestheader-extra-headers-prefix=X-Remote-Extra-"
    ));
    if options.aggregator_routing {
        flags.push("--enable-aggregator-routing".into());
    }
    if options.audit_log {
        flags.push("--audit-policy-file=audit-policy.json".into());
        // By default it moves the file aside at 100 MB.
        flags.push("--audit-log-maxsize=10000".into());
        flags.push(format!("--audit-log-path={index}-{AUDIT_LOG}"));
    }
    flags.extend_from_slice(&options.api_server_flags);
    let mut command = command(site, Program::ApiServer(options.kubernetes), &flags);
    match options.egress {
        Egress::Direct => &mut command,
        Egress::Selector => command.arg("--egress-selector-config-file=egress.json"),
        Egress::Environment => {
            command.env("HTTPS_PROXY", format!("http://{}", proxy::ADDRESS)).env("NO_PROXY", "10.0.0.0/8")
        }
    };
    site.spawn(&format!("kube-apiserver-{index}"), command)
}

pub(crate) fn controller_manager(site: &Site, options: &ClusterOptions) -> Daemon {
    let mut flags = words(&format!(
        "--controllers={CONTROLLERS} --root-ca-file=ca.crt
        --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=2000"
    ));
    let kubeconfig = site.kubeconfig(api_server_address(0), CONTROLLER_MANAGER_TOKEN, "default");
    flags.push(format!("--kubeconfig={}", kubeconfig.display()));
    flags.push(format!("--use-service-account-credentials={}", !options.controllers_share_one_user));
    flags.extend_from_slice(&options.controller_manager_flags);
    let program = Program::ControllerManager(options.kubernetes);
    start(site, program, "kube-controller-manager", &flags)
}

pub(crate) fn scheduler(site: &Site, options: &ClusterOptions) -> Daemon {
    let kubeconfig = site.kubeconfig(api_server_address(0), SCHEDULER_TOKEN, "default");
    let flags = [words("--leader-elect=false --secure-port=0"), vec![format!("--kubeconfig={}", kubeconfig.display())]];
    start(site, Program::Scheduler(options.kubernetes), "kube-scheduler", &flags.concat())
}
