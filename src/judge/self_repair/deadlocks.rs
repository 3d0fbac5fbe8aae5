//! What each webhook has to let through, so that every backend can start after all pods are lost.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::judge::checks::deadlock;
use crate::judge::*;

/// The resources that a backend needs in order to start, and that the condition can spare.
const RESOURCES: [&str; 4] = ["*", "pods", "replicasets", "endpointslices"];
/// Labels whose value names a product or one installation of it, the most telling first.
const PRODUCT_LABELS: [&str; 5] =
    ["app.kubernetes.io/part-of", "app.kubernetes.io/instance", "release", "app.kubernetes.io/name", "app"];

pub(super) fn to_spare(evidence: &Evidence, now: Timestamp) -> BTreeMap<Subject, BTreeSet<OwnWorkload>> {
    let mut wanted = deadlock::find_all(&without_any_pod(evidence), now).to_spare;
    for referrer in evidence.referrers.iter().filter(|it| it.kind.has_webhooks()) {
        let is_allowed = |workload: &OwnWorkload| match referrer.self_repair.consent {
            _ if referrer.ignore.covers(Check::SelfDeadlock) => false,
            Consent::Off => false,
            Consent::On => true,
            Consent::Unstated => has_its_namespace_to_itself(workload, evidence),
        };
        for reference in &referrer.references {
            wanted.entry(referrer.subject(reference)).and_modify(|workloads| workloads.retain(is_allowed));
        }
    }
    wanted.retain(|_, workloads| !workloads.is_empty());
    wanted
}

/// The webhooks that could block a start, as they would be if every pod were lost and none had undangle's condition.
fn without_any_pod(evidence: &Evidence) -> Evidence {
    let mut lost = Evidence { namespace_labels: evidence.namespace_labels.clone(), ..Evidence::default() };
    for referrer in &evidence.referrers {
        let may_block = |reference: &&Reference| {
            let rules = referrer.scope(reference).into_iter().flat_map(|scope| &scope.rules);
            let mut resources = rules.flat_map(|rule| &rule.resources).filter_map(|it| it.split('/').next());
            !reference.fails_open && reference.url.is_none() && resources.any(|it| RESOURCES.contains(&it))
        };
        let references = Vec::from_iter(referrer.references.iter().filter(may_block).cloned());
        if references.is_empty() {
            continue;
        }
        for name in references.iter().map(|reference| &reference.backend.service) {
            let (service, all) = (evidence.service(name).present(), evidence.workloads.get(&name.namespace));
            let Some((mut service, all)) = service.cloned().zip(all) else { continue };
            // A workload that is scaled to zero now will want its pods again.
            let selected = all.selected_by(&service.selector).into_iter();
            let selected = Vec::from_iter(selected.map(|it| Workload { replicas: None, ..it.clone() }));
            let Some(first) = selected.first() else { continue };
            lost.workload_statuses.insert(
                name.clone(),
                WorkloadStatus::Exists { workload: first.into(), trouble: Some(Trouble::NoPods) },
            );
            let known = lost.workloads.entry(name.namespace.clone()).or_default();
            for workload in selected {
                if !known.all().contains(&workload) {
                    known.add(workload);
                }
            }
            for port in &mut service.ports {
                port.endpoints = Endpoints::NoneReady { since: Timestamp::MIN, has_unready: false };
            }
            lost.services.insert(name.clone(), Known::Present(service));
        }
        let mut referrer = Referrer { references, ..referrer.clone() };
        referrer.scopes.values_mut().for_each(|scope| scope.own_pods = None);
        lost.referrers.push(referrer);
    }
    lost
}

/// Whoever may create workloads in the backend's namespace could imitate its pods, and so get past the webhook.
fn has_its_namespace_to_itself(own: &OwnWorkload, evidence: &Evidence) -> bool {
    let all = evidence.workloads.get(&own.namespace).map_or(&[][..], Workloads::all);
    let Some(backend) = all.iter().find(|it| it.kind == own.kind && it.name == own.name) else { return false };
    let mut others = all.iter().filter(|it| matches!(&*it.kind, "Deployment" | "StatefulSet" | "DaemonSet"));
    can_be_new(&own.namespace) && others.all(|other| is_one_product(backend, other))
}

fn is_one_product(one: &Workload, other: &Workload) -> bool {
    let agree = |key: &&str| Some(one.labels.get(*key)? == other.labels.get(*key)?);
    let first_word = |workload: &Workload| workload.name.split('-').next().map(str::to_owned);
    let (of_the_whole, of_a_part) = PRODUCT_LABELS.split_at(3);
    let by_name = || of_a_part.iter().any(|key| agree(key) == Some(true)) || first_word(one) == first_word(other);
    of_the_whole.iter().find_map(agree).unwrap_or_else(by_name)
}
