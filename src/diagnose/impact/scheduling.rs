//! Whether the scheduler would find a node for the pod that replaces an evicted one.

use super::Answer;
use crate::evidence::live::{Drain, Maintenance, Pod};
use crate::evidence::objects::{NodeObject, Resources};

/// Why no pod would take this one's place, or why that is not known.
pub(super) fn doubt(maintenance: &Maintenance, pod: &Pod, names_its_node: bool) -> Option<(Answer, String)> {
    let title = &pod.workload;
    let reason = match (pod.owners.get(1), &maintenance.drain) {
        (None, _) => format!("{title} has no controller, so nothing replaces it."),
        (Some(owner), _) if owner.kind == "Node" => {
            format!("{title} is a static pod, so it returns only with its node.")
        }
        (Some(owner), _) if owner.kind == "DaemonSet" => {
            format!("{title} belongs to {}, so it returns only with its node.", owner.title())
        }
        _ if names_its_node => format!("The template of {title} sets nodeName, so it returns only with its node."),
        (_, None) => return Some((Answer::Unknown, "The other nodes or their pods could not be read.".into())),
        (_, Some(drain)) if drain.refuses(&title.namespace, &title.name) => {
            format!("The API server refuses a new pod like {title}.")
        }
        (_, Some(drain)) => {
            let stays = |node: &&NodeObject| !maintenance.targets.nodes.contains(&node.metadata.name);
            let open = drain.nodes.iter().filter(|node| stays(node) || pod.placement.tolerates_a_cordon());
            let allowed = Vec::from_iter(open.filter(|node| pod.placement.allows(node)));
            match &allowed[..] {
                [] if !drain.nodes.iter().any(|node| stays(&node)) => "The cluster has no other node.".into(),
                [] => format!(
                    "Every other node is cordoned, or ruled out for {title} by a taint, nodeSelector or node affinity."
                ),
                allowed => return doubt_on(allowed, pod, drain),
            }
        }
    };
    Some((Answer::No, reason))
}

fn doubt_on(nodes: &[&NodeObject], pod: &Pod, drain: &Drain) -> Option<(Answer, String)> {
    let (own, requests) = (&pod.workload, pod.placement.requests());
    let room = Vec::from_iter(nodes.iter().filter_map(|node| left_over(node, &requests, drain)));
    if room.is_empty() {
        let could_preempt = |node: &&NodeObject| {
            drain.lowest_priority.get(&node.metadata.name).is_some_and(|it| *it < pod.placement.priority)
        };
        return Some(match nodes.iter().any(could_preempt) {
            true => (
                Answer::Unknown,
                format!("No other node has room for the requests of {own}, unless it preempts other pods."),
            ),
            false => (Answer::No, format!("No other node has room for the requests of {own}, unless one is added.")),
        });
    }
    let is_repelled =
        drain.repelling.iter().any(|(namespace, term)| term.may_select(namespace, &own.namespace, &own.labels));
    if let Some(constraint) =
        pod.placement.unchecked_constraint().or(is_repelled.then_some("another pod's anti-affinity"))
    {
        return Some((
            Answer::Unknown,
            format!("Whether {own} fits on another node depends on {constraint}, which is not checked."),
        ));
    }
    let mut other_pods = Resources::default();
    for other in drain.evicted.iter().filter(|it| (&it.namespace, &it.name) != (&own.namespace, &own.name)) {
        if nodes.iter().any(|node| other.placement.allows(node)) {
            other_pods.add(&other.placement.requests());
        }
    }
    other_pods.0.retain(|name, amount| *amount > 0.0 && requests.get(name) > 0.0);
    could_fill(&room, &other_pods)
        .then(|| (Answer::Unknown, format!("The other evicted pods may take the room that {own} needs.")))
}

/// What the node has left of each requested resource once the pod is on it. `None` if the pod does not fit.
fn left_over(node: &NodeObject, requests: &Resources, drain: &Drain) -> Option<Resources> {
    let used = |name| drain.used.get(&node.metadata.name).map_or(0.0, |used| used.get(name));
    let requested = requests.0.iter().filter(|(_, amount)| **amount > 0.0);
    let left = requested.map(|(name, amount)| (name.clone(), node.allocatable().get(name) - used(name) - amount));
    Some(Resources(left.collect())).filter(|left| left.0.values().all(|amount| *amount >= 0.0))
}

/// Whether the `other_pods`, scheduled first and in the worst way, could leave no node with room.
///
/// To fill a node they must spend more than its `room` of one resource. They have a share of 1 of each resource to
/// spend, so they cannot fill all nodes if the cheapest shares add up to the number of resources.
fn could_fill(room: &[Resources], other_pods: &Resources) -> bool {
    let cheapest_share =
        |left: &Resources| other_pods.0.iter().map(|(name, all)| left.get(name) / all).fold(f64::INFINITY, f64::min);
    let shares = Vec::from_iter(room.iter().map(cheapest_share));
    shares.iter().all(|share| *share < 1.0) && shares.iter().sum::<f64>() < other_pods.0.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_certain_only_if_the_other_pods_cannot_fill_every_node() {
        let cpu = |amount| Resources([("cpu".into(), amount)].into());
        for (room, other_pods, expected) in
            [(&[4.0][..], 4.0, false), (&[3.0], 4.0, true), (&[2.0, 2.0], 4.0, false), (&[1.0, 2.0], 4.0, true)]
        {
            assert_eq!(
                could_fill(&Vec::from_iter(room.iter().copied().map(cpu)), &cpu(other_pods)),
                expected,
                "{room:?}"
            );
        }
        assert!(!could_fill(&[cpu(0.0)], &Resources::default()));
    }
}
