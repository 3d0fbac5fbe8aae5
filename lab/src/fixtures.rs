//! Namespaces, Services and Pods in a given state.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::thread;

use serde_json::{Value, json};

use crate::cluster::NODE;
use crate::http::items;
use crate::objects::{self, path};
use crate::{Client, Cluster, Patch, Response, Target, wait_for};

impl Cluster {
    /// Creates a namespace, unless it exists, that can take a Pod at once.
    pub fn namespace(&self, name: &str) {
        self.ensure(&objects::namespace(name));
        self.ensure(&json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"namespace": name, "name": "default"},
        }));
    }

    #[track_caller]
    fn ensure(&self, object: &Value) {
        let response = self.client().create(object);
        if response.status != 409 {
            response.success();
        }
    }

    /// A Service with a ready Pod, and their namespace. Nothing listens at the Pod's IP.
    pub fn ready_service(&self, target: &Target) -> Ipv4Addr {
        self.service_with_pod(target, true)
    }

    /// A Service with a running Pod that is not ready, and their namespace. Gives the Pod's IP.
    pub fn unready_service(&self, target: &Target) -> Ipv4Addr {
        self.service_with_pod(target, false)
    }

    fn service_with_pod(&self, target: &Target, ready: bool) -> Ipv4Addr {
        self.namespace(&target.namespace);
        self.ensure(&objects::service(target));
        self.ensure(&objects::pod(target));
        self.set_ready(target, ready)
    }

    /// Sets the readiness of the target's Pod, and waits for the controllers to follow.
    pub fn set_ready(&self, target: &Target, ready: bool) -> Ipv4Addr {
        let ip = self.set_pod_ready(&target.namespace, &target.name, ready);
        let slices = format!(
            "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices\
             ?labelSelector=kubernetes.io/service-name={}",
            target.namespace, target.name
        );
        wait_for(&format!("the endpoint of {}", target.dns_name()), || {
            let slices = self.client().get(&slices);
            let mut endpoints = slices.items().iter().flat_map(|s| items(&s["endpoints"]));
            endpoints
                .any(|endpoint| endpoint["addresses"][0] == ip.to_string() && endpoint["conditions"]["ready"] == ready)
        });
        let endpoints = format!("/api/v1/namespaces/{}/endpoints/{}", target.namespace, target.name);
        let list = if ready { "addresses" } else { "notReadyAddresses" };
        wait_for(&format!("the Endpoints of {}", target.dns_name()), || {
            let endpoints = self.client().get(&endpoints).body;
            let mut addresses = items(&endpoints["subsets"]).iter().flat_map(|s| items(&s[list]));
            addresses.any(|address| address["ip"] == ip.to_string())
        });
        ip
    }

    /// Shows any Pod as running, and gives its IP. No kubelet will end it: unless its grace
    /// period is 0, delete it with `gracePeriodSeconds=0`.
    pub fn set_pod_ready(&self, namespace: &str, name: &str, ready: bool) -> Ipv4Addr {
        let client = self.client();
        let pod = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let pod = client.get(&pod).success().body;
        if pod["spec"]["nodeName"].is_null() {
            schedule(client, &pod).success();
        }
        let ip = match pod["status"]["podIP"].as_str() {
            Some(ip) => ip.parse().expect("an IPv4 address"),
            None => self.unused_ip(),
        };
        report(client, &pod, ip, ready).success();
        ip
    }

    /// Creates a Node, unless it exists, without the taint that the API server gives a new one, and with room for many pods.
    pub fn schedulable_node(&self, name: &str) {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}});
        self.ensure(&node);
        self.client().patch(&path(&node), Patch::Merge, &json!({"spec": {"taints": null}})).success();
        let room = json!({"pods": "1000", "cpu": "100", "memory": "100Gi"});
        let status = json!({"status": {"capacity": room, "allocatable": room}});
        self.client().patch(&format!("{}/status", path(&node)), Patch::Merge, &status).success();
    }

    /// Creates the ready Services [`Target::seeded`] for these numbers. To be quick, they have
    /// hand-made EndpointSlices, and no selector, Pod or cluster IP: giving one out takes the API
    /// server longer the more there are.
    pub fn seed_services(&self, numbers: Range<usize>) {
        const WRITERS: usize = 8;
        let mut namespaces: Vec<_> = numbers.clone().map(|n| Target::seeded(n).namespace).collect();
        namespaces.dedup();
        for name in namespaces {
            self.ensure(&objects::namespace(&name));
        }
        thread::scope(|scope| {
            for writer in 0..WRITERS {
                let share = numbers.clone().skip(writer).step_by(WRITERS);
                scope.spawn(|| share.for_each(|n| self.seed_service(&Target::seeded(n))));
            }
        });
    }

    fn seed_service(&self, target: &Target) {
        let mut service = objects::service(target);
        service["spec"]["selector"] = Value::Null;
        service["spec"]["clusterIP"] = json!("None");
        service["spec"]["ipFamilyPolicy"] = json!("SingleStack");
        self.client().create(&service).success();
        let slice = objects::endpoint_slice(target, &self.unused_ip().to_string(), true);
        self.client().create(&slice).success();
    }
}

impl Target {
    /// A Service made by [`Cluster::seed_services`]. A hundred share a namespace.
    pub fn seeded(number: usize) -> Self {
        Self::new(format!("seed-{:03}", number / 100), format!("service-{number:05}"))
    }
}

/// Does the scheduler's part. The EndpointSlice controller skips a Pod that is on no Node.
pub(crate) fn schedule(client: &Client, pod: &Value) -> Response {
    schedule_on(client, pod, NODE)
}

pub(crate) fn schedule_on(client: &Client, pod: &Value, node: &str) -> Response {
    let binding = json!({
        "metadata": {"name": pod["metadata"]["name"]},
        "target": {"kind": "Node", "name": node},
    });
    client.post(&format!("{}/binding", path(pod)), &binding)
}

/// Writes a running Pod's status, as the kubelet does.
pub(crate) fn report(client: &Client, pod: &Value, ip: Ipv4Addr, ready: bool) -> Response {
    let status = if ready { "True" } else { "False" };
    let containers: Vec<_> = items(&pod["spec"]["containers"])
        .iter()
        .map(|container| {
            json!({
                "name": container["name"],
                "image": container["image"],
                "ready": ready,
                "state": {"running": {}},
            })
        })
        .collect();
    let patch = json!({"status": {
        "phase": "Running",
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "conditions": [{"type": "Ready", "status": status}],
        "containerStatuses": containers,
    }});
    client.patch(&format!("{}/status", path(pod)), Patch::Merge, &patch)
}
