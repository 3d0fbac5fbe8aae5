//! `lint --cluster`: what applying the files would take from the references that work in the cluster.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::{Report, ReportItem};
use crate::evidence::files::{FiledChanges, Problem};
use crate::judge::checks::breaks_reference::{self, Change, Loss};
use crate::judge::*;

type Writes<'a> = (Vec<BackendWrite>, Vec<Option<&'a Location>>);

impl Report {
    /// Also counts each reference that is only in the cluster, if its Service or workload is in the files.
    pub fn add_changes(&mut self, changes: &FiledChanges, files: &Evidence, now: Timestamp) {
        let Some(services) = files.files.as_ref().map(|files| &files.services) else { return };
        let (evidence, mut losses) = (&changes.before.evidence, HashMap::new());
        let mut loss_of = |backend: &Backend| {
            losses.entry(backend.clone()).or_insert_with(|| loss(changes, backend, services)).clone()
        };
        for (referrer, reference) in evidence.references() {
            let service = &reference.backend.service;
            let pods = changes.before.serving.get(service).into_iter().flat_map(|serving| &serving.ready);
            let is_filed = |it: &Workload| {
                changes.locations.contains_key(&(it.namespace.clone(), it.kind.clone(), it.name.clone()))
            };
            if services.contains_key(service) || pods.filter_map(|pod| pod.workload.as_deref()).any(is_filed) {
                self.references += 1;
                if let Some((loss, location)) = loss_of(&reference.backend) {
                    self.add_loss(referrer, reference, &loss, location, evidence);
                }
            }
        }
        for after in &files.referrers {
            let before = changes.before.redefined.iter().find(|it| it.kind == after.kind && it.name == after.name);
            let Some(before) = before else {
                self.notes.extend(after.references.iter().filter_map(|it| until_it_is_up(after, it, evidence)));
                continue;
            };
            for pair @ [_, new] in what_if::replaced_bundles(before, after) {
                let presented = Vec::from_iter(changes.before.certificates.get(&new.backend).cloned());
                if let Some(loss) = what_if::bundle_loss(pair, &presented, now) {
                    self.add_loss(after, new, &loss, new.sites.as_ref().map(|sites| &sites.bundle), evidence);
                }
            }
            // The other checks judge how things are once the files are applied. These two losses are on the way there.
            for old in
                before.references.iter().filter(|old| after.references.iter().any(|it| it.backend == old.backend))
            {
                let is_unseen =
                    |(loss, _): &(Loss, _)| matches!(loss.change, Change::Restarted(_) | Change::SelectorRemoved);
                if let Some((loss, location)) = loss_of(&old.backend).filter(is_unseen) {
                    self.add_loss(before, old, &loss, location, &changes.before.with_redefined());
                }
            }
        }
    }

    fn add_loss(
        &mut self,
        of: &Referrer,
        it: &Reference,
        loss: &Loss,
        location: Option<&Location>,
        evidence: &Evidence,
    ) {
        let Some(finding) = breaks_reference::check_one(of, it, loss, evidence) else { return };
        if finding.silenced {
            return self.silenced.push(finding.check);
        }
        self.entries.push(ReportItem {
            finding: Finding { location: location.cloned(), ..with_failing_requests(finding, of, it) },
            command: None,
            installed_by: of.live.installed_by.clone(),
            root: None,
            workload: None,
            self_repair: None,
        });
    }
}

/// For a new webhook that would stop much of the cluster's work while its backend starts.
fn until_it_is_up(referrer: &Referrer, reference: &Reference, cluster: &Evidence) -> Option<Problem> {
    let rule = reference.intercepts.as_ref().filter(|it| !reference.fails_open && it.is_on_a_core_kind_everywhere())?;
    let (service, port) = (&reference.backend.service, reference.backend.port);
    let is_down = match cluster.service(service) {
        Known::Present(live) => !live.external && live.port(port).is_none_or(|it| it.endpoints != Endpoints::Ready),
        missing_or_unknown => *missing_or_unknown == Known::Missing,
    };
    let message = format!(
        "{}: Service {service} has no ready pod yet, and until it has one these requests will fail: {}",
        referrer.subject(reference),
        rule.describe()
    );
    is_down.then(|| Problem { message, location: reference.sites.as_ref().map(|sites| sites.webhook.clone()) })
}

/// With the object in the files that causes it.
fn loss<'a>(
    changes: &'a FiledChanges,
    backend: &Backend,
    services: &'a BTreeMap<ServiceName, FiledService>,
) -> Option<(Loss, Option<&'a Location>)> {
    let serving = changes.before.serving.get(&backend.service)?;
    let (writes, locations) = writes(changes, serving, services.get(&backend.service))?;
    what_if::loss(serving, backend.port, &writes).map(|(loss, place)| (loss, locations[place]))
}

/// What applying the files writes in the Service's namespace. `None` if its workloads could not be read.
fn writes<'a>(changes: &'a FiledChanges, serving: &ServingPods, filed: Option<&'a FiledService>) -> Option<Writes<'a>> {
    let ServiceName { namespace, name } = &serving.name;
    let mut all = Vec::new();
    if let Some(FiledService { service, location, .. }) = filed {
        let mut new = service.clone();
        // One with no ports at all is a patch: the API server would reject it.
        if new.ports.is_empty() && new.other_protocols.is_empty() {
            let selector = Some(new.selector).filter(|it| !it.is_empty()).unwrap_or(serving.service.selector.clone());
            new = Service { selector, external: new.external, ..serving.service.clone() };
        }
        all.push((BackendWrite::Service { name: name.clone(), new }, Some(location)));
    }
    let running = changes.before.evidence.workloads.get(namespace).map(Workloads::all);
    let from_here = changes.workloads.range((namespace.clone(), String::new(), String::new())..);
    for (key, after) in from_here.take_while(|((own, ..), _)| own == namespace) {
        let before = running?.iter().find(|it| it.kind == after.kind && it.name == after.name);
        all.extend(workload_write(before, after).map(|write| (write, changes.locations.get(key))));
    }
    Some(all.into_iter().unzip())
}

fn workload_write(before: Option<&Workload>, after: &Workload) -> Option<BackendWrite> {
    let Some((old, kind)) = before.zip(WorkloadKind::named(&after.kind)) else {
        let has_lasting_pods = !matches!(&*after.kind, "Job" | "CronJob") && !after.is_scaled_to_zero();
        return has_lasting_pods.then(|| BackendWrite::NewWorkload(after.clone().into()));
    };
    let new = Workload { replicas: after.replicas.or(old.replicas), ..after.clone() };
    let edit = if new.is_scaled_to_zero() {
        WorkloadEdit::ScaleToZero
    } else if new.labels.is_empty() {
        // A template without labels is a patch.
        return None;
    } else {
        // The API server fills in so much that two whole templates cannot be compared.
        let outline = |it: &Workload| (it.labels.clone(), it.images.clone(), it.ports.clone(), it.inputs.clone());
        WorkloadEdit::Template {
            replaces_pods: outline(old) != outline(&new) || !new.settings.is_subset(&old.settings),
            old: old.clone().into(),
            new: new.into(),
        }
    };
    Some(BackendWrite::Workload { kind, name: after.name.clone(), edit })
}
