//! Whether each lost backend could start again, while the other lost backends are down too.

use std::collections::HashMap;

use serde::Serialize;

use super::loss::{Lost, RemovalReason, is_deleted};
use crate::evidence::live::{Deleted, Maintenance, Pod};
use crate::judge::checks::breaks_reference::{Change, Loss, Obstacle};
use crate::judge::{Backend, Reference, Referrer, Subject, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    Yes,
    /// It depends on a `matchCondition`, or on something that could not be read.
    Unknown,
    No,
}

#[derive(Clone, Debug)]
pub struct Restart {
    pub answer: Answer,
    /// Whole sentences.
    pub reasons: Vec<String>,
    /// The webhooks that are down, and intercept a request which the backend needs in order to start.
    pub needs: Vec<Subject>,
}

/// One way for a backend to come back: through the replacement of one of its pods.
struct RestartPath<'a> {
    /// What speaks against it, webhooks aside.
    doubt: Option<(Answer, String)>,
    /// Each with the backend of its webhook.
    obstacles: Vec<(Obstacle, &'a Backend)>,
}

/// For the backends that a controller tries to bring back. Any other backend that is down stays down.
type Answers<'a> = HashMap<&'a Backend, Answer>;

/// In the order of `lost`. `down` has the references that fail closed and would have no backend.
pub(super) fn all(maintenance: &Maintenance, lost: &[&Lost], down: &[(&Referrer, &Reference)]) -> Vec<Restart> {
    let ways: Vec<_> = lost.iter().map(|lost| ways(maintenance, lost, down)).collect();
    // Starting from `No` leaves it for the backends that wait for themselves, or for each other.
    let mut answers: Answers = lost.iter().filter(|it| it.is_replaced()).map(|it| (it.backend, Answer::No)).collect();
    loop {
        let replaced = lost.iter().zip(&ways).filter(|(lost, _)| lost.is_replaced());
        let next: Answers =
            replaced.map(|(lost, ways)| (lost.backend, best(ways, &answers).answer(&answers))).collect();
        if next == answers {
            break;
        }
        answers = next;
    }
    lost.iter().zip(&ways).map(|(lost, ways)| best(ways, &answers).explain(lost, &answers)).collect()
}

fn best<'a, 'b>(ways: &'a [RestartPath<'b>], answers: &Answers) -> &'a RestartPath<'b> {
    ways.iter().min_by_key(|way| (way.answer(answers), way.obstacles.len())).expect("`ways` gives at least one")
}

fn ways<'a>(maintenance: &Maintenance, lost: &Lost, down: &[(&Referrer, &'a Reference)]) -> Vec<RestartPath<'a>> {
    let service = maintenance.loader.evidence.service(&lost.serving.service).present();
    let unselected = service.filter(|it| it.selector.is_empty() && lost.deletions.is_empty() && lost.has_only_pods());
    let unselected = unselected.map(|service| match service.has_stale_endpoints {
        true => (Answer::No, "Its Service has lost its selector, so its stale endpoints would not follow a new pod."),
        false => (Answer::Unknown, "Its Service has no selector, so something else has to add a new pod's endpoint."),
    });
    let way = |change: Option<Change>, doubt: Option<(Answer, String)>| {
        let doubt = doubt.into_iter().chain(unselected.map(|(answer, why)| (answer, why.into()))).max();
        let changes = lost.deletions.iter().cloned().chain(change);
        let losses: Vec<_> = changes.map(|change| Loss { backend: lost.serving.clone(), change }).collect();
        let obstacles = down.iter().filter_map(|(referrer, reference)| {
            let all =
                losses.iter().filter_map(|it| it.obstacle_from(referrer, reference, &maintenance.loader.evidence));
            Some((all.min_by_key(|obstacle| !obstacle.is_certain)?, &reference.backend))
        });
        RestartPath { doubt, obstacles: obstacles.collect() }
    };
    if lost.pods.is_empty() {
        return vec![way(None, None)];
    }
    let through = |(pod, fate): &(Option<&Pod>, RemovalReason)| {
        let Some(pod) = pod.filter(|pod| pod.owners[0].deleted != Deleted::Unknown) else {
            let reason = match lost.has_only_pods() {
                true => "Its pods or their owners could not be read.",
                false => "Its EndpointSlice names no pod, so it is not known what would replace the endpoint.",
            };
            return way(None, Some((Answer::Unknown, reason.into())));
        };
        let workload = pod.owners.iter().rev().find_map(|owner| owner.workload.as_ref()).unwrap_or(&pod.workload);
        match fate {
            RemovalReason::OwnerDeleted(_) => way(Some(Change::Deleted(workload.clone())), None),
            RemovalReason::Replaced(_) => {
                let deleted = pod.owners.iter().take_while(|it| is_deleted(it)).filter_map(|it| it.workload.clone());
                way(Some(deleted.last().map_or_else(|| Change::Evicted(workload.clone()), Change::Deleted)), None)
            }
            RemovalReason::NodeGoes(_) => way(
                Some(Change::Evicted(workload.clone())),
                super::scheduling::doubt(maintenance, pod, workload.names_its_node),
            ),
        }
    };
    lost.pods.iter().map(through).collect()
}

impl RestartPath<'_> {
    fn answer(&self, answers: &Answers) -> Answer {
        let waits = self.obstacles.iter().map(|(obstacle, backend)| {
            let answer = answers.get(backend).copied().unwrap_or(Answer::No);
            if obstacle.is_certain { answer } else { answer.min(Answer::Unknown) }
        });
        waits.chain(self.doubt.as_ref().map(|(answer, _)| *answer)).max().unwrap_or(Answer::Yes)
    }

    fn explain(&self, lost: &Lost, answers: &Answers) -> Restart {
        let sentence = |(Obstacle { webhook, request, is_certain }, backend): &(Obstacle, &Backend)| {
            let name = text::printable(webhook.webhook.as_deref().unwrap_or_default());
            let does = if *is_certain { "intercepts" } else { "may intercept" };
            let state = match answers.get(backend) {
                _ if *backend == lost.backend => return format!("Webhook {name} {does} {request}."),
                Some(Answer::Yes) => "would have to start first",
                Some(Answer::Unknown) => "would be down too, and may not start again",
                Some(Answer::No) => "would be down too, and would not be able to start again",
                None => "would have no ready pod",
            };
            format!("Webhook {name} {does} {request}, and its Service {} {state}.", backend.service)
        };
        let answer = self.answer(answers);
        let mut reasons = Vec::from_iter(self.doubt.iter().map(|(_, reason)| reason.clone()));
        reasons.extend(self.obstacles.iter().map(sentence));
        if answer == Answer::Yes {
            reasons.push(match (lost.is_replaced(), lost.service_controller) {
                (true, Some(owner)) => format!("It is down until the controller of {} restores it.", owner.title()),
                (true, None) => "It is down until a new pod is ready.".into(),
                (false, _) => "It does not start by itself: you would have to create the deleted objects again.".into(),
            });
        }
        let needs = self.obstacles.iter().map(|(obstacle, _)| obstacle.webhook.clone()).collect();
        Restart { answer, reasons, needs }
    }
}
