//! Showing the pods that the real scheduler has bound as running, as a kubelet would. No container runs.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster::NODE;
use crate::fixtures::report;
use crate::objects::{self, path, text};
use crate::{Backend, Cluster, Patch, Target, wait_for};

/// A pod with this image keeps crashing.
pub const BAD_IMAGE: &str = "example.com/crashes:1";

/// A [`Node`](crate::Node) runs undangle's own.
const OTHERS_PODS: &str = "/api/v1/pods?labelSelector=app.kubernetes.io/name!=undangle";

/// It works until it is dropped.
pub struct RunningPods {
    cluster: Cluster,
    /// By namespace and the label `app`.
    addresses: Arc<Mutex<HashMap<(String, String), Ipv4Addr>>>,
    is_stopped: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Cluster {
    /// Needs [`ClusterOptions::scheduler`](crate::ClusterOptions::scheduler).
    pub fn running_pods(&self) -> RunningPods {
        self.schedulable_node(NODE);
        let (addresses, is_stopped) = (Arc::<Mutex<HashMap<_, _>>>::default(), Arc::<AtomicBool>::default());
        let (client, network, known, stop) =
            (self.client().clone(), self.network().clone(), addresses.clone(), is_stopped.clone());
        let thread = thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                // A webhook may refuse any of these writes, and the next round makes them again.
                for pod in client.get(OTHERS_PODS).items().iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
                    let (metadata, container) = (&pod["metadata"], &pod["spec"]["containers"][0]);
                    if metadata["deletionTimestamp"].is_string() {
                        client.delete(&format!("{}?gracePeriodSeconds=0", pod_path(pod)));
                    } else if pod["status"]["phase"] != "Pending" {
                    } else if container["image"] == BAD_IMAGE {
                        let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
                        let statuses = json!([{"name": container["name"], "image": BAD_IMAGE, "state": state}]);
                        let status = json!({"status": {"phase": "Running", "containerStatuses": statuses}});
                        client.patch(&format!("{}/status", pod_path(pod)), Patch::Merge, &status);
                    } else {
                        let app = metadata["labels"]["app"].as_str().unwrap_or_default();
                        let own = known.lock().get(&(text(&metadata["namespace"]).into(), app.into())).copied();
                        report(&client, &with_its_kind(pod), own.unwrap_or_else(|| network.unused_ip()), true);
                    }
                }
                thread::sleep(Duration::from_millis(100));
            }
        });
        RunningPods { cluster: self.clone(), addresses, is_stopped, thread: Some(thread) }
    }

    /// Makes controllers fail so often that their next try is over a minute away: the delay starts at 5 ms and doubles
    /// with each failure, and each write to their objects causes one.
    pub fn deepen_back_off(&self, objects: &[Value], webhook: &str) {
        const FAILURES: u32 = 16;
        let start = Instant::now();
        for round in 0..FAILURES {
            for object in objects {
                let (before, patch) = (
                    self.webhook_calls(webhook),
                    json!({"metadata": {"annotations": {"lab.test/round": round.to_string()}}}),
                );
                self.client().patch(&path(object), Patch::Merge, &patch).success();
                wait_for("the controller to try", || self.webhook_calls(webhook) > before);
            }
        }
        // A queue keeps the earliest of an object's timers, which is shorter than the failures before it took.
        let (quiet, mut last) = (start.elapsed().min(Duration::from_secs(10)), (0, Instant::now()));
        wait_for("the controllers to stop trying", || {
            let calls = self.webhook_calls(webhook);
            if calls != last.0 {
                last = (calls, Instant::now());
            }
            last.1.elapsed() > quiet
        });
    }
}

impl RunningPods {
    /// A server at the address that the pods of [`objects::deployment`] will get.
    pub fn backend(&self, target: &Target) -> Backend {
        let ip = self.cluster.unused_ip();
        self.addresses.lock().insert((target.namespace.clone(), target.name.clone()), ip);
        let mut backend = self.cluster.backend_for_pods(target, &[ip], objects::POD_PORT);
        backend.start();
        backend
    }
}

impl Drop for RunningPods {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

/// The items of a list do not name theirs.
fn with_its_kind(pod: &Value) -> Value {
    let mut pod = pod.clone();
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod
}

fn pod_path(pod: &Value) -> String {
    path(&with_its_kind(pod))
}
