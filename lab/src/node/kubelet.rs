//! The kubelet's part: one thread follows the Pods, and one for each Pod runs its process.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::NodeOptions;
use super::container::Container;
use super::relay::Link;
use super::replica::{Pod, Replica};
use crate::control_plane::api_server_address;
use crate::fixtures::{report, schedule};
use crate::listener::Listener;
use crate::objects::{path, text};
use crate::site::Site;
use crate::{Client, Image, Signal};

const PODS: &str = "/api/v1/pods?labelSelector=app.kubernetes.io/name=undangle";
const TICK: Duration = Duration::from_millis(50);
/// Between probes and reads of Secrets once a pod is ready, and before a restart.
const PERIOD: Duration = Duration::from_millis(500);

pub(super) struct Kubelet {
    pub site: Site,
    pub client: Client,
    pub api_servers: usize,
    pub binary: Mutex<PathBuf>,
    pub image: Option<Image>,
    pub options: Mutex<NodeOptions>,
    pub to_api_server: Link,
    pub from_api_server: Link,
    pub replicas: Mutex<Vec<Replica>>,
    pub holding: AtomicBool,
    pub stopping: AtomicBool,
}

impl Kubelet {
    /// Returns once `stopping` is set and every process has ended.
    pub fn run(self: Arc<Self>) {
        let changed = Arc::new(AtomicBool::new(true));
        let (kubelet, flag) = (self.clone(), changed.clone());
        // Not joined: it waits in a read until the API server goes.
        thread::spawn(move || {
            while !kubelet.stopping.load(SeqCst) {
                let _ = kubelet.client.watch(PODS, || flag.store(true, SeqCst));
                sleep(PERIOD);
            }
        });
        thread::scope(|scope| {
            let mut known = HashMap::new();
            while self.pause(TICK) {
                if !changed.swap(false, SeqCst) {
                    continue;
                }
                let Ok(list) = self.client.get(PODS).into_result() else {
                    changed.store(true, SeqCst);
                    continue;
                };
                let pods = list.items();
                for pod in pods {
                    known.entry(uid(pod).to_owned()).or_insert_with(|| {
                        let (kubelet, replica) = (&*self, self.admit(pod));
                        let api_server = self.replicas.lock().len() % self.api_servers;
                        self.replicas.lock().push(replica.clone());
                        let worker = replica.clone();
                        scope.spawn(move || kubelet.live(&worker, api_server_address(api_server)));
                        replica
                    });
                }
                for (id, replica) in &known {
                    let pod = pods.iter().find(|pod| uid(pod) == id);
                    replica.0.state.lock().deleted =
                        pod.is_none_or(|pod| pod["metadata"]["deletionTimestamp"].is_string());
                }
            }
        });
    }

    /// Sleeps, and says whether to go on.
    fn pause(&self, time: Duration) -> bool {
        sleep(time);
        !self.stopping.load(SeqCst)
    }

    fn admit(&self, pod: &Value) -> Replica {
        let mut pod = pod.clone();
        // The items of a list come without these.
        pod["apiVersion"] = json!("v1");
        pod["kind"] = json!("Pod");
        let ip = self.site.network.unused_ip();
        let relayed = self.options.lock().relayed;
        let root = self.site.folder.join(uid(&pod));
        Replica(Arc::new(Pod {
            site: self.site.clone(),
            client: self.client.clone(),
            container: Container { pod, ip, root },
            bind: if relayed { self.site.network.unused_ip() } else { ip },
            state: Mutex::default(),
        }))
    }

    /// A pod's life, from scheduling to removal.
    fn live(&self, replica: &Replica, api_server: SocketAddr) {
        let Pod { container, state, .. } = &*replica.0;
        let (api_server, _relays) = self.connect(replica, api_server);
        let mut failures = 0;
        let mut next_turn = Instant::now();
        while self.pause(TICK) && !state.lock().deleted {
            let running = replica.pid().is_some();
            if !running && self.report(replica, false) && Instant::now() >= next_turn {
                self.start(replica, api_server);
                next_turn = Instant::now() + PERIOD;
            } else if running && (!replica.is_ready() || Instant::now() >= next_turn) {
                container.mount_secrets(&self.client);
                let probe = &container.spec()["readinessProbe"];
                failures = if passes(replica, probe) { 0 } else { failures + 1 };
                if failures == 0 || Some(failures) >= probe["failureThreshold"].as_u64() {
                    self.report(replica, failures == 0);
                }
                next_turn = Instant::now() + PERIOD;
            }
        }
        self.terminate(replica);
    }

    /// Puts relays on both paths if they are wanted. Gives the API server's address for the pod.
    fn connect(&self, replica: &Replica, api_server: SocketAddr) -> (SocketAddr, Vec<Listener>) {
        if !self.options.lock().relayed {
            return (api_server, Vec::new());
        }
        let network = &self.site.network;
        // The same IP, which the API server's certificate names.
        let any_port = (api_server.ip(), 0).into();
        let out = self.to_api_server.relay(network, any_port, api_server);
        let address = out.address();
        let inward = replica.0.container.port(&json!("https")).map(|port| {
            let (from, to) = ((replica.ip(), port).into(), replica.address("https"));
            self.from_api_server.relay(network, from, to)
        });
        (address, [out].into_iter().chain(inward).collect())
    }

    /// Tells the API server, unless it knows. False if that failed.
    fn report(&self, replica: &Replica, ready: bool) -> bool {
        let (pod, state) = (&replica.0.container.pod, &replica.0.state);
        let known = state.lock().ready;
        if known == Some(ready) {
            return true;
        }
        // 409: it is scheduled already.
        let scheduled = known.is_some() || matches!(schedule(&self.client, pod).status, 201 | 409);
        let told = scheduled && report(&self.client, pod, replica.ip(), ready).is_success();
        if told {
            state.lock().ready = Some(ready);
        }
        told
    }

    /// Starts the process, if all that it needs is there.
    fn start(&self, replica: &Replica, api_server: SocketAddr) {
        let container = &replica.0.container;
        if self.holding.load(SeqCst) || !container.mount_secrets(&self.client) {
            return;
        }
        let (namespace, pod) = (container.namespace(), &container.pod);
        let account = text(&pod["spec"]["serviceAccountName"]);
        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": container.name()});
        let Ok(token) = self.client.request_token(namespace, account, owner) else {
            return;
        };
        let mut command;
        if let Some(image) = &self.image {
            command = self.site.command(image.entrypoint());
            image.confine(&mut command, &container.root);
            container.mount_service_account(&token, &self.site.ca_pem);
            container.configure(command.env_clear(), str::to_owned);
            command
                .env("KUBERNETES_SERVICE_HOST", api_server.ip().to_string())
                .env("KUBERNETES_SERVICE_PORT", api_server.port().to_string());
        } else {
            command = self.site.command(&*self.binary.lock());
            container.configure(&mut command, |value| container.outside(value));
            command
                .env("KUBECONFIG", self.site.kubeconfig(api_server, &token, namespace))
                .env("UNDANGLE_BIND", replica.0.bind.to_string());
        }
        command.env("HOSTNAME", container.name()).envs(self.options.lock().env.clone());
        let process = self.site.spawn(container.name(), command);
        let mut state = replica.0.state.lock();
        state.process = Some(process);
        state.starts += 1;
    }

    fn terminate(&self, replica: &Replica) {
        let pod = &replica.0.container.pod;
        let grace = pod["spec"]["terminationGracePeriodSeconds"].as_u64();
        let deadline = Instant::now() + Duration::from_secs(grace.unwrap_or_default());
        replica.signal(Signal::Term);
        while replica.pid().is_some() && Instant::now() < deadline && self.pause(TICK) {}
        replica.0.state.lock().process = None;
        let at_once = self.client.with_query("gracePeriodSeconds=0");
        while self.pause(TICK) && !matches!(at_once.delete(&path(pod)).status, 200 | 404) {}
    }
}

fn uid(pod: &Value) -> &str {
    text(&pod["metadata"]["uid"])
}

fn passes(replica: &Replica, probe: &Value) -> bool {
    let request = &probe["httpGet"];
    let port = replica.0.container.port(&request["port"]);
    let address = (replica.0.bind, port.expect("an HTTP readiness probe")).into();
    let timeout = Duration::from_secs(probe["timeoutSeconds"].as_u64().unwrap_or(1));
    let response = replica.http_get(address, text(&request["path"]), timeout);
    response.is_success()
}
