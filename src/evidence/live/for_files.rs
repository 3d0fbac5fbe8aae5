//! `lint --cluster`: what the files do not hold is looked up. What they do hold counts, since it is about to be applied.

use std::collections::BTreeSet;

use super::{Loader, each};
use crate::cluster::{Api, Collection, Error};
use crate::evidence::files::{Inventory, Problem};
use crate::evidence::objects::{ServiceObject, WorkloadObject};
use crate::judge::checks::{SYSTEM_NAMESPACES, ca_invalid};
use crate::judge::{Endpoints, Kind, Known, Reference, Service, ServiceName, Trust, bundle};

impl Inventory {
    pub async fn complete_from_cluster(&mut self, api: &Api) {
        let mut is_reachable = self.look_up(api).await;
        for apart in &mut self.apart {
            is_reachable = is_reachable && apart.look_up(api).await;
            let new = Vec::from_iter(apart.problems.drain(..).filter(|problem| !self.problems.contains(problem)));
            self.problems.extend(new);
        }
        if is_reachable {
            self.read_what_the_files_change(api).await;
        }
    }

    /// Says whether the cluster could be reached.
    async fn look_up(&mut self, api: &Api) -> bool {
        let mut loader = Loader { evidence: std::mem::take(&mut self.evidence), ..Loader::default() };
        let is_reachable = |loader: &Loader| loader.failed.iter().all(|read| read.error.code().is_some());
        for name in loader.services() {
            let read = loader.complete_service(api, &name, self.absent.contains(&name)).await;
            if loader.note(|| format!("look up Service {name}"), read).is_none() && !is_reachable(&loader) {
                break;
            }
        }
        let mut candidates = Vec::new();
        if is_reachable(&loader) {
            loader.read_namespace_labels(api, loader.namespaces_for_selectors()).await;
            loader.read_network_policies(api).await;
            loader.add_live_workloads(api).await;
            loader.read_established_crds(api).await;
            loader.read_namespaces_of_urls(api).await;
        }
        if is_reachable(&loader) && loader.evidence.services.values().any(|service| *service == Known::Missing) {
            // Only a hint depends on this list, so a user who may not read it loses no finding.
            candidates = api.list::<ServiceObject>(&Collection::services(), None).await.unwrap_or_default();
        }
        let is_reachable = is_reachable(&loader);
        self.evidence = loader.evidence;
        self.problems.extend(loader.failed.iter().map(|read| Problem { message: read.to_string(), location: None }));
        self.finish(Some(&Vec::from_iter(candidates.iter().map(|object| (object.name(), object.service())))));
        is_reachable
    }

    /// A role that is enough for the references in the files may lack these reads, and must not make `lint` fail.
    async fn read_what_the_files_change(&mut self, api: &Api) {
        let Some(files) = &self.evidence.files else { return };
        let failed = self.changes.read_before(api, &files.services, &self.evidence.referrers).await;
        let (forbidden, others): (Vec<_>, Vec<_>) = failed.iter().partition(|read| read.is_forbidden());
        self.problems.extend(others.iter().map(|read| Problem::new(&read.to_string())));
        let note =
            |read| Problem::new(&format!("references that are only in the cluster were not fully checked: {read}"));
        self.notes.extend(forbidden.first().map(note));
    }
}

impl Loader {
    async fn complete_service(&mut self, api: &Api, name: &ServiceName, is_absent: bool) -> Result<(), Error> {
        let evidence = &mut self.evidence;
        let workloads = evidence.workloads.get(&name.namespace);
        let is_backed = |service: &Service| workloads.is_some_and(|all| !all.selected_by(&service.selector).is_empty());
        if is_absent {
            let mut found = api.service(name).await?;
            // The files bring its pods.
            for port in found.iter_mut().filter(|service| is_backed(service)).flat_map(|service| &mut service.ports) {
                port.endpoints = Endpoints::Unknown;
            }
            evidence.services.insert(name.clone(), found.into());
            return Ok(());
        }
        let unbacked = evidence.service(name).present().filter(|service| !service.external && !is_backed(service));
        let Some(mut service) = unbacked.filter(|_| name.is_possible()).cloned() else { return Ok(()) };
        if service.selector.is_empty() {
            let live = api.service(name).await?;
            for ready in live.iter().flat_map(|live| &live.ports).filter(|port| port.endpoints == Endpoints::Ready) {
                let same = service.ports.iter_mut().filter(|port| port.name == ready.name);
                same.for_each(|port| port.endpoints = Endpoints::Ready);
            }
            evidence.services.insert(name.clone(), Known::Present(service));
        } else if let Some(workloads) = evidence.workloads.get_mut(&name.namespace) {
            let pods: Vec<WorkloadObject> = api.pods(&name.namespace, &service).await?;
            pods.iter().filter_map(|pod| pod.workload("Pod")).for_each(|pod| workloads.add(pod));
        }
        Ok(())
    }

    /// A Service of the files selects the cluster's other workloads too. A role may leave these lists out.
    async fn add_live_workloads(&mut self, api: &Api) {
        let (namespaces, mut live) = (self.namespaces_with_workloads(), Self::default());
        for (namespace, controllers) in live.read_controllers(api, namespaces.iter().collect()).await {
            let known = self.evidence.workloads.entry(namespace).or_default();
            let filed: BTreeSet<_> = known.all().iter().map(|it| (it.kind.clone(), it.name.clone())).collect();
            let others =
                controllers.workloads.all().iter().filter(|it| !filed.contains(&(it.kind.clone(), it.name.clone())));
            others.for_each(|workload| known.add(workload.clone()));
        }
        self.failed.extend(live.failed.into_iter().filter(|read| !read.is_forbidden()));
    }

    /// Of those that have a placeholder in the files. A role may leave this read out.
    async fn read_established_crds(&mut self, api: &Api) {
        let filed = self.evidence.references().filter(|(of, it)| ca_invalid::is_a_refused_placeholder(of.kind, it));
        let names = BTreeSet::from_iter(filed.map(|(crd, _)| crd.name.clone()));
        let is_unusable =
            |it: &Reference| matches!(&it.trust, Trust::Bundle(own) if bundle::certificates(own).is_err());
        for (name, found) in each(names, async |name| api.referrer(Kind::Crd, name).await).await {
            let found = self.note_unless_forbidden(&Collection::of(Kind::Crd), found).flatten();
            if found.is_some_and(|crd| crd.live.not_served.is_none() && !crd.references.iter().any(is_unusable)) {
                self.evidence.established_crds.insert(name);
            }
        }
    }

    /// Those whose labels decide a check.
    fn namespaces_for_selectors(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (referrer, reference) in self.evidence.references() {
            let scope = referrer.scope(reference);
            let selects = scope.is_some_and(|scope| !scope.namespace_selector.is_empty());
            if selects && reference.backend.service.is_possible() {
                names.extend(SYSTEM_NAMESPACES.map(String::from));
                names.insert(reference.backend.service.namespace.clone());
            }
        }
        names
    }
}
