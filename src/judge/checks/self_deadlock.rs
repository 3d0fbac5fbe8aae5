//! `self-deadlock`: a `Fail` webhook keeps its own pods from starting, alone or together with others.

use std::collections::{HashSet, VecDeque};

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The webhook blocks the creation of its own pods",
    runs_in: &[Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Scope,
    needs: &[Need::Service, Need::Workloads, Need::NamespaceLabels],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: None,
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

/// What a pod needs before it can run, and how a message names it.
const STEPS: [(&str, &str); 2] = [("pods", "creation"), ("pods/binding", "scheduling")];
/// Each webhook is compared with at most this many others, which keeps the time in proportion to the input.
const COMPARED: usize = 2000;

fn find(route: &Route) -> Option<Finding> {
    in_force(route).or_else(|| possible(route))
}

fn in_force(route: &Route) -> Option<Finding> {
    let deadlocks = &route.evidence.deadlocks;
    let workloads = Vec::from_iter(deadlocks.to_spare.get(&route.subject())?.iter().map(ToString::to_string));
    let cause = format!("it is down, and it blocks the start of {}, which it needs", workloads.join(" and "));
    let namespace = text::name(&route.name.namespace);
    let advice = format!("Once it is repaired, exclude namespace {namespace} with a namespaceSelector.");
    let next_command = Command::Fix(deadlocks.configurations.get(route.name)?.iter().cloned().collect(), Vec::new());
    let finding = route.finding(Check::SelfDeadlock, cause, advice);
    Some(Finding { calls_fail: true, effect: "it cannot recover by itself".into(), next_command, ..finding })
}

fn possible(route: &Route) -> Option<Finding> {
    let (scope, namespace) =
        (route.scope().filter(|_| !route.reference.fails_open)?, text::name(&route.name.namespace));
    let (cause, advice) = match blocked_step(scope, route) {
        Some(step) => (
            format!(
                "it matches the {step} of its own pods{}",
                String::from_iter(route.servers().first().map(|it| format!(" ({it})")))
            ),
            match blocks(scope, route, "pods/binding") {
                true => format!(
                    "Exclude namespace {namespace} with a namespaceSelector. A Binding has no labels for an objectSelector to match."
                ),
                false => format!(
                    "Exclude namespace {namespace} with a namespaceSelector, or those pods with an objectSelector."
                ),
            },
        ),
        None => {
            let others: Vec<_> = cycle(route, scope)?.iter().map(ToString::to_string).collect();
            (
                format!("its pods need {}, whose pods need this webhook", others.join(", whose pods need ")),
                "Exclude the namespaces of all these backends from each of these webhooks.".into(),
            )
        }
    };
    let finding =
        route.finding(Check::SelfDeadlock, cause, advice).risk("once all of these pods are gone, no new one can start");
    Some(Finding { location: route.site(|sites| &sites.webhook), ..finding })
}

/// One workload that can start and serve is enough to bring the others back.
fn blocks(scope: &Scope, backend: &Route, resource: &str) -> bool {
    let (namespace, servers) = (&backend.name.namespace, backend.servers());
    let around = backend.evidence.namespace_labels.get(namespace);
    let blocked = |one: &&Workload| {
        let is_sent = !(one.names_its_node && resource == "pods/binding");
        is_sent && scope.matches(&Request::for_pod(resource, namespace, &one.labels, around)) == Match::Yes
    };
    if let Some(pods) = backend.evidence.served_by_pods.get(backend.name).filter(|_| backend.port.is_some()) {
        let none = Labels::new();
        let request = |labels| Request::for_pod(resource, namespace, labels, around);
        let with_unknown_labels = Request { labels: Some(&none).filter(|_| resource != "pods"), ..request(&none) };
        return scope.matches(&with_unknown_labels) == Match::Yes
            || !pods.is_empty() && pods.iter().all(|labels| scope.matches(&request(labels)) == Match::Yes);
    }
    backend.port.is_some() && !servers.is_empty() && servers.iter().all(blocked)
}

fn blocked_step(scope: &Scope, backend: &Route) -> Option<&'static str> {
    STEPS.iter().find(|(resource, _)| blocks(scope, backend, resource)).map(|(_, step)| *step)
}

/// The webhooks that fail closed and have a rule for pods.
pub fn candidates(evidence: &Evidence) -> impl Iterator<Item = (&Referrer, &Reference, &Scope)> {
    evidence.references().take(COMPARED).filter(|(_, it)| !it.fails_open).filter_map(|(referrer, reference)| {
        Some((referrer, reference, referrer.scope(reference).filter(|scope| is_for_pods(scope))?))
    })
}

fn is_for_pods(scope: &Scope) -> bool {
    scope.rules.iter().flat_map(|rule| &rule.resources).any(|name| name.starts_with("pods") || name.starts_with('*'))
}

/// The webhooks that must answer before the pods of this backend can start.
fn needed_by_pods<'a>(route: &Route<'a>) -> Vec<(&'a Referrer, &'a Reference)> {
    let needed = candidates(route.evidence).filter(|(.., scope)| blocked_step(scope, route).is_some());
    needed.map(|(referrer, reference, _)| (referrer, reference)).collect()
}

/// The shortest chain of webhooks on other Services that leads back to this one.
fn cycle(start: &Route, scope: &Scope) -> Option<Vec<Subject>> {
    let mut seen = HashSet::from([start.name]);
    let mut queue = VecDeque::from_iter(is_for_pods(scope).then(|| (needed_by_pods(start), Vec::new())));
    while let Some((needed, chain)) = queue.pop_front() {
        for (referrer, reference) in needed.into_iter().filter(|(_, it)| seen.insert(&it.backend.service)) {
            let next = Route::new(referrer, reference, start.evidence, start.now);
            let chain = [&chain[..], &[referrer.subject(reference)]].concat();
            if blocked_step(scope, &next).is_some() {
                return Some(chain);
            }
            queue.extend((chain.len() < 3).then(|| (needed_by_pods(&next), chain)));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::*;

    fn is_found(scope: &Scope, namespace: Option<&Labels>) -> bool {
        let mut evidence = evidence(&service(), &[workload("hook", 9443)]);
        evidence.namespace_labels.extend(namespace.map(|labels| ("shop".into(), labels.clone())));
        run(Check::SelfDeadlock, &scoped(scope), &reference(), &evidence).is_some()
    }

    fn without(key: &str) -> Vec<Requirement> {
        vec![Requirement { key: key.into(), values: None, negated: true }]
    }

    #[test]
    fn reports_a_webhook_for_all_pods() {
        assert!(is_found(&scope("", "pods"), None));
        assert!(is_found(&scope("", "pods/binding"), None));
        assert!(!is_found(&scope("", "pods/eviction"), None));
    }

    #[test]
    fn pods_that_name_their_node_need_no_binding() {
        let evidence = evidence(&service(), &[Workload { names_its_node: true, ..workload("hook", 9443) }]);
        let is_found = |resource| run(Check::SelfDeadlock, &scoped(&scope("", resource)), &reference(), &evidence);
        assert!(is_found("pods").is_some() && is_found("pods/binding").is_none());
    }

    #[test]
    fn a_namespace_selector_counts_as_far_as_the_labels_are_known() {
        let scope = Scope { namespace_selector: without("exempt"), ..scope("", "pods") };
        assert!(is_found(&scope, Some(&labels(""))));
        assert!(!is_found(&scope, Some(&labels("exempt=yes"))));
        assert!(!is_found(&scope, None));
    }

    #[test]
    fn spares_one_that_skips_its_pods_may_skip_them_or_fails_open() {
        assert!(!is_found(&Scope { object_selector: without("app"), ..scope("", "pods") }, None));
        let conditions = vec![Condition { name: "others".into(), expression: "request.namespace != 'shop'".into() }];
        assert!(!is_found(&Scope { conditions, ..scope("", "pods") }, None));
        let open = Reference { fails_open: true, ..reference() };
        let evidence = evidence(&service(), &[workload("hook", 9443)]);
        assert_eq!(run(Check::SelfDeadlock, &scoped(&scope("", "pods")), &open, &evidence), None);
    }
}
