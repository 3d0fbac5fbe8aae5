//! A node that runs undangle's pods as plain processes.

mod container;
mod kubelet;
mod relay;
mod replica;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};

use serde_json::Value;

use self::kubelet::Kubelet;
pub use self::replica::{Metrics, Replica};
use crate::objects::text;
use crate::{Cluster, Image, Output, Program, Run, repository, wait_until};

#[derive(Clone, Debug, Default)]
pub struct NodeOptions {
    /// Variables for every process, over those of its pod.
    pub env: Vec<(String, String)>,
    /// Put a relay on each path between undangle and the API server, so that it can be cut.
    pub relayed: bool,
}

/// Runs a binary for each Pod labelled `app.kubernetes.io/name=undangle`, with the Pod's
/// arguments, environment, Secret volumes and ServiceAccount. It follows the readiness probe,
/// but not the liveness probe. The pods take turns among the API servers.
pub struct Node {
    cluster: Cluster,
    kubelet: Arc<Kubelet>,
    thread: Option<JoinHandle<()>>,
}

impl Cluster {
    pub fn node(&self, binary: impl AsRef<Path>) -> Node {
        self.node_with(binary, NodeOptions::default())
    }

    pub fn node_with(&self, binary: impl AsRef<Path>, options: NodeOptions) -> Node {
        self.start_node(binary.as_ref().to_owned(), None, options)
    }

    /// A node that runs the image, with nothing but what a real pod is given. All pods would
    /// listen on every address of the one network, so there can be only one.
    pub fn node_for_image(&self, image: Image) -> Node {
        self.start_node(image.binary(), Some(image), NodeOptions::default())
    }

    /// Writes a kustomization that adds a Component of `deploy/` to one of its overlays, and gives its folder.
    pub fn overlay(&self, overlay: &str, component: &str) -> String {
        let folder = self.folder().join(format!("{overlay}-{}", component.replace('/', "-")));
        std::fs::create_dir_all(&folder).expect("the cluster's folder can be written");
        // kustomize takes no absolute path.
        let deploy = format!("{}{}", "../".repeat(folder.components().count()), repository("deploy").display());
        let kustomization = serde_json::json!({"resources": [format!("{deploy}/{overlay}")], "components": [format!("{deploy}/{component}")]});
        std::fs::write(folder.join("kustomization.yaml"), kustomization.to_string()).expect("the folder was just made");
        folder.display().to_string()
    }

    fn start_node(&self, binary: PathBuf, image: Option<Image>, options: NodeOptions) -> Node {
        let kubelet = Arc::new(Kubelet {
            site: self.site.clone(),
            client: self.client().clone(),
            api_servers: self.clients().len(),
            binary: binary.into(),
            image,
            options: options.into(),
            to_api_server: Default::default(),
            from_api_server: Default::default(),
            replicas: Default::default(),
            holding: false.into(),
            stopping: false.into(),
        });
        let running = kubelet.clone();
        Node { cluster: self.clone(), kubelet, thread: Some(thread::spawn(move || running.run())) }
    }
}

impl Node {
    /// Installs undangle in a mode, or changes its mode, and waits until it is armed.
    pub fn install(&self, mode: &str) {
        self.apply(mode).success();
        self.wait_armed();
    }

    /// `kubectl apply -k deploy/OVERLAY`, with no wait.
    pub fn apply(&self, overlay: &str) -> Output {
        let mut kubectl = self.cluster.kubectl_command();
        let overlay = repository("deploy").join(overlay);
        kubectl.args(["apply", "-k"]).arg(overlay).run()
    }

    /// `helm upgrade --install` of the chart, with no wait.
    pub fn helm(&self, helm: Program, release: &str, namespace: &str, values: &Value) -> Output {
        self.cluster
            .command(helm.path())
            .args(["upgrade", "--install", release])
            .arg(repository("deploy/chart"))
            .args(["--create-namespace", "--namespace", namespace, "--values=-"])
            .run_with(values.to_string())
    }

    /// Runs the binary as the administrator.
    pub fn undangle(&self, args: &[&str]) -> Output {
        let binary = self.kubelet.binary.lock().clone();
        self.cluster.command(binary).args(args).run()
    }

    /// Waits until the Deployment has only new and ready pods, and gives it.
    pub fn wait_rolled_out(&self) -> Value {
        let path = "/apis/apps/v1/deployments?labelSelector=app.kubernetes.io/name=undangle";
        wait_until("undangle's roll-out", || {
            let list = self.cluster.client().get(path).into_result()?;
            let [deployment] = list.items() else {
                return Err(format!("{} Deployments", list.items().len()));
            };
            let (metadata, status) = (&deployment["metadata"], &deployment["status"]);
            let wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
            let counts = ["replicas", "updatedReplicas", "readyReplicas"];
            let all = self.kubelet.replicas.lock().clone();
            let ready = self.replicas().into_iter().filter(Replica::is_ready).count();
            // An old replica that still drains may hold the Lease, and so the old mode.
            let running = all.iter().filter_map(Replica::pid).count();
            let done = status["observedGeneration"] == metadata["generation"]
                && counts.map(|count| status[count].as_u64().unwrap_or(0)) == [wanted; 3]
                && [ready, running] == [wanted as usize; 2];
            done.then(|| deployment.clone()).ok_or_else(|| format!("{running} run, {ready} are ready: {status}"))
        })
    }

    /// Waits for the roll-out, and then until `undangle status` exits with 0.
    pub fn wait_armed(&self) {
        let deployment = self.wait_rolled_out();
        let [namespace, name] = ["namespace", "name"].map(|key| text(&deployment["metadata"][key]));
        wait_until("undangle to be armed", || {
            self.undangle(&["status", "--namespace", namespace, "--name", name]).into_result()
        });
    }

    /// The pods that are not deleted, oldest first.
    pub fn replicas(&self) -> Vec<Replica> {
        let mut replicas = self.kubelet.replicas.lock().clone();
        replicas.retain(|replica| !replica.0.state.lock().deleted);
        replicas
    }

    /// The JSON log lines of every pod that there has been.
    pub fn logs(&self) -> Vec<Value> {
        let replicas = self.kubelet.replicas.lock().clone();
        replicas.iter().flat_map(Replica::log).collect()
    }

    /// Sets a variable for the processes that start from now on.
    pub fn set_env(&self, name: &str, value: &str) {
        let variable = (name.to_owned(), value.to_owned());
        self.kubelet.options.lock().env.push(variable);
    }

    /// Sets the binary for the processes that start from now on, as a new image would.
    pub fn set_binary(&self, binary: impl AsRef<Path>) {
        *self.kubelet.binary.lock() = binary.as_ref().to_owned();
    }

    /// While held, the node starts no process: neither a new pod's nor one that died.
    pub fn hold(&self, held: bool) {
        self.kubelet.holding.store(held, SeqCst);
    }

    /// Silently stops all traffic on undangle's connections to the API server.
    pub fn cut_path_to_api_server(&self) {
        self.cut(&self.kubelet.to_api_server);
    }

    /// Silently stops all traffic to undangle's HTTPS port. Its pods stay ready.
    pub fn cut_path_from_api_server(&self) {
        self.cut(&self.kubelet.from_api_server);
    }

    fn cut(&self, link: &relay::Link) {
        let relayed = self.kubelet.options.lock().relayed;
        assert!(relayed, "set NodeOptions::relayed");
        link.set_cut(true);
    }

    /// Restores both paths.
    pub fn heal(&self) {
        self.kubelet.to_api_server.set_cut(false);
        self.kubelet.from_api_server.set_cut(false);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kubelet.stopping.store(true, SeqCst);
        for replica in self.kubelet.replicas.lock().iter() {
            replica.signal(crate::Signal::Kill);
        }
        self.heal();
        self.thread.take().map(JoinHandle::join);
    }
}
