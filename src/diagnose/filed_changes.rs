//! `lint --cluster`: the references that are only in the cluster, and that applying the files would break.

use std::collections::{BTreeMap, HashMap};

use super::{Entry, Report};
use crate::evidence::files::{FiledChanges, LivePod, WorkloadKey};
use crate::judge::checks::breaks_reference::{self, Change, Loss};
use crate::judge::*;

impl Report {
    /// Also counts each of those references whose Service or workload is in the files.
    pub fn add_changes(&mut self, changes: &FiledChanges, services: &BTreeMap<ServiceName, FiledService>) {
        let evidence = &changes.before.evidence;
        let mut losses = HashMap::new();
        for (referrer, reference) in evidence.references() {
            let backend = &reference.backend;
            let filed = services.get(&backend.service);
            let mut pods = changes.before.pods.get(&backend.service).into_iter().flatten();
            if filed.is_none() && !pods.any(|pod| changes.locations.contains_key(&pod.owner)) {
                continue;
            }
            self.references += 1;
            let Some((change, location)) = losses.entry(backend).or_insert_with(|| loss(changes, backend, filed))
            else {
                continue;
            };
            let loss = Loss { backend: backend.clone(), change: change.clone() };
            let finding = breaks_reference::check_one(referrer, reference, &loss, evidence);
            let Some(finding) = finding.map(|finding| with_failing_requests(finding, referrer, reference)) else {
                continue;
            };
            if finding.silenced {
                self.silenced.push(finding.check);
            } else {
                let finding = Finding { location: Some((*location).clone()), ..finding };
                self.entries.push(Entry {
                    self_repair: None,
                    finding,
                    command: None,
                    installed_by: referrer.live.installed_by.clone(),
                    root: None,
                    workload: None,
                });
            }
        }
    }
}

/// The change after which no pod serves the backend, and the object that makes it.
fn loss<'a>(
    changes: &'a FiledChanges,
    Backend { service: name, port }: &Backend,
    filed: Option<&'a FiledService>,
) -> Option<(Change, &'a Location)> {
    let live = changes.before.evidence.service(name).present()?;
    match filed {
        Some(filed) if filed.service.external => return None,
        // One with no ports at all is a patch: the API server would reject it.
        Some(FiledService { service, .. }) if service.ports.is_empty() && service.other_protocols.is_empty() => {}
        Some(filed) if filed.service.port(*port).is_none() => return Some((Change::PortRemoved, &filed.location)),
        _ => {}
    }
    let reselecting = filed.filter(|it| !it.service.selector.is_empty() && it.service.selector != live.selector);
    let selector = &reselecting.map_or(live, |filed| &filed.service).selector;
    let (pods, running) = (changes.before.pods.get(name)?, changes.before.evidence.workloads.get(&name.namespace)?);
    let before = |(_, kind, name): &WorkloadKey| running.all().iter().find(|it| it.kind == *kind && it.name == *name);

    let in_namespace = changes.workloads.range((name.namespace.clone(), String::new(), String::new())..);
    let in_namespace = in_namespace.take_while(|((namespace, ..), _)| *namespace == name.namespace);
    let brings_pods = |(key, after): (&WorkloadKey, &Workload)| {
        after.is_selected_by(selector)
            && !matches!(after.kind.as_str(), "Job" | "CronJob")
            && after.replicas.or_else(|| before(key)?.replicas) != Some(0)
    };
    let brought: Vec<_> = in_namespace.filter(|&workload| brings_pods(workload)).collect();

    let (live_target, retargeting) =
        (&live.port(*port)?.target, filed.and_then(|it| Some((it.service.port(*port)?, it))));
    let (target, location) = match retargeting.filter(|(new, _)| new.target != *live_target) {
        Some((new, filed)) => (&new.target, Some(&filed.location)),
        None => (live_target, brought.first().and_then(|(key, _)| changes.locations.get(*key))),
    };
    let kept = pods.iter().filter(|it| brought.iter().all(|(key, _)| **key != it.owner)).map(|it| &it.pod);
    let next = Vec::from_iter(brought.iter().map(|(_, workload)| *workload).chain(kept));
    if Workload::lose_target([live_target, target], [&Vec::from_iter(pods.iter().map(|it| &it.pod)), &next]) {
        return Some((Change::TargetPort(target.clone()), location?));
    } else if !brought.is_empty() {
        return None;
    }
    let ends = |pod: &LivePod| {
        let change = change_of(pod, before(&pod.owner)?, changes.workloads.get(&pod.owner)?, selector)?;
        Some((change, changes.locations.get(&pod.owner)?))
    };
    let first = pods.iter().map(ends).collect::<Option<Vec<_>>>()?.into_iter().next();
    first.or_else(|| Some((Change::Selector(selector.clone()), &reselecting?.location)))
}

/// `None` if the Service still selects this pod, or its replacement, once its workload is as in the files.
fn change_of(pod: &LivePod, before: &Workload, after: &Workload, selector: &Labels) -> Option<Change> {
    if after.is_scaled_to_zero() {
        return Some(Change::ScaledToZero(before.clone()));
    }
    let next = pod.pod.relabelled(&before.labels, &after.labels);
    // A template without labels is a patch.
    let stays = after.labels.is_empty() || next.is_selected_by(selector);
    (!stays).then(|| Change::Relabelled(before.clone()))
}
