//! The pods of a Deployment, and the endpoints that they give a Service.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::fixtures::schedule_on;
use crate::http::items;
use crate::objects::{self, text};
use crate::{Cluster, Target, wait_for, wait_until};

impl Cluster {
    /// Waits until a Deployment that exists has all its pods, and gives their names.
    pub fn pods_of(&self, deployment: &Value) -> Vec<String> {
        let (namespace, spec) = (text(&deployment["metadata"]["namespace"]), &deployment["spec"]);
        let labels = spec["selector"]["matchLabels"].as_object().expect("a selector of labels");
        let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={}", text(value))).collect();
        let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={}", labels.join(","));
        wait_until(&path, || {
            let pods = self.client().get(&path).into_result()?;
            let names: Vec<_> = pods.items().iter().map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect();
            if names.len() as u64 == spec["replicas"].as_u64().unwrap_or(1) {
                Ok(names)
            } else {
                Err(format!("{} pods", names.len()))
            }
        })
    }

    /// Shows those pods as ready, and gives their IPs. Nothing listens there.
    pub fn ready_pods(&self, deployment: &Value) -> Vec<Ipv4Addr> {
        let namespace = text(&deployment["metadata"]["namespace"]);
        self.pods_of(deployment).iter().map(|pod| self.set_pod_ready(namespace, pod, true)).collect()
    }

    /// Creates the target's namespace, Service and Deployment, with one ready pod on each of these Nodes.
    pub fn deploy_on(&self, target: &Target, nodes: &[&str]) -> Vec<Ipv4Addr> {
        let mut deployment = objects::deployment(target);
        deployment["spec"]["replicas"] = json!(nodes.len());
        self.namespace(&target.namespace);
        self.client().create(&objects::service(target)).success();
        self.client().create(&deployment).success();
        self.run_on(target, &self.pods_of(&deployment), nodes)
    }

    /// Binds each pod to its Node and shows it as ready, and waits until they are the target's endpoints.
    pub fn run_on(&self, target: &Target, pods: &[String], nodes: &[&str]) -> Vec<Ipv4Addr> {
        let run = |(name, node): (&String, &&str)| {
            let pod = objects::pod(&Target::new(&target.namespace, name));
            schedule_on(self.client(), &pod, node).success();
            self.set_pod_ready(&target.namespace, name, true)
        };
        let ips: Vec<_> = pods.iter().zip(nodes).map(run).collect();
        self.wait_endpoints(target, ips.len());
        ips
    }

    /// Waits until a Service has this many ready endpoints, in its EndpointSlices and in its Endpoints.
    pub fn wait_endpoints(&self, target: &Target, ready: usize) {
        let Target { namespace, name, .. } = target;
        let slices = format!(
            "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices\
             ?labelSelector=kubernetes.io/service-name={name}"
        );
        wait_for(&format!("{ready} ready endpoints of {}", target.dns_name()), || {
            let slices = self.client().get(&slices);
            let in_slices = slices.items().iter().flat_map(|slice| items(&slice["endpoints"]));
            let endpoints = self.client().get(&format!("/api/v1/namespaces/{namespace}/endpoints/{name}")).body;
            let in_endpoints = items(&endpoints["subsets"]).iter().flat_map(|subset| items(&subset["addresses"]));
            in_slices.filter(|endpoint| endpoint["conditions"]["ready"] == true).count() == ready
                && in_endpoints.count() == ready
        });
    }
}
