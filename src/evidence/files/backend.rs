//! What each kind of object tells about Services and the pods behind them.

use super::hooks::is_hook;
use super::object::{Object, Reader};
use super::yaml::tree::Node;
use crate::evidence::objects::{Labelled, NetworkPolicyObject, ServiceObject, Slice, SliceObject, WorkloadObject};
use crate::judge::{FiledService, ServiceName, Workload};

impl Reader<'_> {
    pub fn backend(&mut self, node: &Node, group: &str, kind: &str) {
        let written = node.text_at("metadata.namespace").filter(|namespace| !namespace.is_empty());
        let namespace = written.unwrap_or(self.namespace);
        let name = ServiceName::new(namespace, node.text_at("metadata.name").unwrap_or_default());
        match (group, kind) {
            ("", "Service") => {
                let filed = |object: ServiceObject| FiledService {
                    service: object.service(),
                    location: self.source.locate(node.get("metadata.name").unwrap_or(node).mark),
                    names_namespace: written.is_some(),
                };
                let read = node.read().map(filed).map_err(|error| self.problem(node, kind, &error));
                self.add_with_lifetime(node, Object::Service(name, read));
            }
            ("", "Namespace") => {
                let read = node.read().map(|object: Labelled| Object::Namespace(name.name, object.metadata.labels));
                self.contents.objects.extend(read);
            }
            ("", "Endpoints") => {
                let ready = node.items_at("subsets").iter().filter(|subset| !subset.items_at("addresses").is_empty());
                let ports = ready.flat_map(|subset| subset.items_at("ports"));
                let slice = Slice::ready_on(ports.map(|port| port.text_at("name").unwrap_or_default()));
                self.add(Object::Endpoints(name, slice));
            }
            ("discovery.k8s.io", "EndpointSlice") => {
                if let Ok(slice) = node.read::<SliceObject>()
                    && let Some(owner) = slice.owner()
                {
                    self.add(Object::Endpoints(ServiceName::new(namespace, owner.name), slice.slice()));
                }
            }
            ("networking.k8s.io", "NetworkPolicy") => match node.read().map(NetworkPolicyObject::policy) {
                Ok(policy) => self.contents.objects.extend(policy.map(|it| Object::NetworkPolicy(name.namespace, it))),
                Err(_) => self.add(Object::UnknownPolicy(Some(name.namespace))),
            },
            (_, "NetworkPolicy" | "CiliumNetworkPolicy") => self.add(Object::UnknownPolicy(Some(name.namespace))),
            (
                _,
                "AdminNetworkPolicy"
                | "ClusterNetworkPolicy"
                | "CiliumClusterwideNetworkPolicy"
                | "GlobalNetworkPolicy",
            ) => self.add(Object::UnknownPolicy(None)),
            ("serving.knative.dev", "Service" | "Route") => self.add(Object::Promised(name)),
            ("operators.coreos.com", "ClusterServiceVersion") => {
                for deployment in node.items_at("spec.install.spec.deployments") {
                    let name = ServiceName::new(namespace, deployment.text_at("name").unwrap_or_default());
                    self.workload(deployment, "Deployment", name, true);
                }
                let crds = node.items_at("spec.webhookdefinitions").iter().flat_map(|it| it.items_at("conversionCRDs"));
                self.contents.objects.extend(crds.filter_map(|crd| Some(Object::Rewritten(crd.text()?.into()))));
            }
            _ => {
                // An Argo Rollout that borrows a Deployment's template, and KEDA.
                let scaled = node.text_at("spec.workloadRef.name");
                let scaled = scaled.or(node.text_at("spec.scaleTargetRef.name").filter(|_| group == "keda.sh"));
                self.contents.objects.extend(scaled.map(|name| Object::Scaled(namespace.into(), name.into())));
                let built_in = matches!(group, "" | "apps" | "batch" | "extensions");
                let has_pods = node.get("spec.template").or(node.get("spec.jobTemplate")).is_some();
                if (has_pods || (group, kind) == ("", "Pod")) && !is_hook(node, kind) {
                    self.workload(node, kind, name, built_in);
                }
            }
        }
    }

    /// A custom kind's `template` may be anything, so only a `known` kind's can be wrong.
    fn workload(&mut self, node: &Node, kind: &str, ServiceName { namespace, name }: ServiceName, known: bool) {
        match node.read::<WorkloadObject>().map(|object| object.workload(kind)) {
            Ok(Some(workload)) => self.add(Object::Workload(Workload { namespace, name, ..workload })),
            Err(error) if known => self.add(Object::UnreadableWorkload(namespace, self.problem(node, kind, &error))),
            _ => {}
        }
    }
}
