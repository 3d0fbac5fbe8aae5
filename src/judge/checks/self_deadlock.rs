//! `self-deadlock`: a `Fail` webhook keeps its own pods from starting, alone or together with others.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::definition::{ReferenceTest, Test};
use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    summary: "The webhook blocks what its own pods need in order to start",
    runs_in: &[Stage::Audit, Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Scope,
    needs: &[Need::Service, Need::Workloads, Need::NamespaceLabels],
    test: Test::OfReference(ReferenceTest {
        find,
        doubt: Some(doubt),
        repair: |_| None,
        next_command: |route| route.edit_referrer(),
    }),
};

/// What a pod needs before it can run, and how a message names it.
const STEPS: [(&str, &str); 2] = [("pods", "creation"), ("pods/binding", "scheduling")];
/// Each webhook is compared with at most this many others, which keeps the time in proportion to the input.
const COMPARED: usize = 2000;
const NO_NEW_POD: &str = "once all of these pods are gone, no new one can start";

fn find(route: &Route) -> Option<Finding> {
    in_force(route).or_else(|| lacks_an_input(route)).or_else(|| possible(route, None))
}

fn doubt(route: &Route) -> Option<Unchecked> {
    depends_on_labels(route).or_else(|| route.unverified_by_condition(find))
}

/// It would be a finding if its namespace had no label but its name.
fn depends_on_labels(route: &Route) -> Option<Unchecked> {
    let is_unknown = !route.evidence.namespace_labels.contains_key(&route.name.namespace);
    let found = is_unknown.then(|| possible(route, Some(&Labels::new())))?.filter(|_| find(route).is_none())?;
    Some(route.unverified_without_labels(&found, &format!("namespace {}", text::name(&route.name.namespace))))
}

/// Whether the webhook is sure to match this creation in its backend's namespace, whose labels are `around`.
fn refuses(route: &Route, resource: &str, labels: Option<&Labels>, around: Option<&Labels>) -> bool {
    let namespace = Some(route.name.namespace.as_str());
    let request =
        Request { namespace, namespace_labels: around, labels, ..Request::new(Operation::Create, "", resource) };
    !route.reference.fails_open && route.scope.is_some_and(|scope| scope.matches(&request) == Match::Yes)
}

fn refuses_input(route: &Route, input: &PodInput, around: Option<&Labels>) -> bool {
    // The labels of the others are not known.
    let none = (*input == PodInput::root_ca()).then(Labels::new);
    refuses(route, input.plural(), none.as_ref(), around)
}

/// The ConfigMaps and Secrets of each backend that is down, whose creation its own webhook would refuse.
pub fn inputs_to_look_for(evidence: &Evidence, now: jiff::Timestamp) -> BTreeSet<(ServiceName, PodInput)> {
    let routes = evidence.references().map(|(of, it)| Route::new(of, it, evidence, now));
    routes.flat_map(|route| refused_inputs(&route).into_iter().map(move |input| (route.name.clone(), input))).collect()
}

fn refused_inputs(route: &Route) -> Vec<PodInput> {
    let is_down = route.port.is_some_and(|port| matches!(port.endpoints, Endpoints::NoneReady { .. }));
    let servers = route.servers().into_iter().filter(|workload| is_down && !workload.is_scaled_to_zero());
    let inputs = servers.flat_map(|it| it.inputs.iter().cloned().chain(it.mounts_a_token.then(PodInput::root_ca)));
    let around = route.evidence.namespace_labels.get(&route.name.namespace);
    inputs.filter(|input| is_object_name(&input.name) && refuses_input(route, input, around)).collect()
}

/// One of those that does not exist.
pub(super) fn missing_input<'a>(route: &Route<'a>) -> Option<&'a PodInput> {
    let around = route.evidence.namespace_labels.get(&route.name.namespace);
    route.evidence.missing_inputs.get(route.name)?.iter().find(|input| refuses_input(route, input, around))
}

/// The condition of `fix` spares no ConfigMap or Secret, so only `--unblock` ends this deadlock.
fn lacks_an_input(route: &Route) -> Option<Finding> {
    let cause = format!("it is down, and it blocks the creation of {}, which its pods need", missing_input(route)?);
    let namespace = text::name(&route.name.namespace);
    let advice = format!("Once it is repaired, exclude namespace {namespace} with a namespaceSelector.");
    let next_command = Command::Fix(vec![route.referrer.into()], vec![FixFlag::Unblock]);
    let finding = route.finding(Check::SelfDeadlock, cause, advice);
    Some(Finding { calls_fail: true, effect: "it cannot recover by itself".into(), next_command, ..finding })
}

/// What the webhook blocks of the things that each of its workloads needs, with the effect.
fn blocked_need(route: &Route, around: Option<&Labels>) -> Option<(String, &'static str)> {
    let of_workload = |workload: &&Workload| {
        if workload.mounts_a_token && refuses(route, "serviceaccounts/token", Some(&Labels::new()), around) {
            return Some((format!("the service account token of its own pods ({workload})"), NO_NEW_POD));
        }
        let input = workload.inputs.iter().find(|input| refuses_input(route, input, around))?;
        let effect = "if that is missing while no pod is ready, it cannot be created, and no pod can start";
        Some((format!("the creation of {input}, which its own pods ({workload}) need"), effect))
    };
    route.port.and(route.servers().iter().map(of_workload).collect::<Option<Vec<_>>>())?.into_iter().next()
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

/// If the labels of its namespace are unknown, it is taken to have those that are `assumed`.
fn possible(route: &Route, assumed: Option<&Labels>) -> Option<Finding> {
    let (around, mut effect) = (route.evidence.namespace_labels.get(&route.name.namespace).or(assumed), NO_NEW_POD);
    let (scope, namespace) = (route.scope.filter(|_| !route.reference.fails_open)?, text::name(&route.name.namespace));
    let (cause, advice) = match blocked_step(scope, route, assumed) {
        Some(step) => (
            format!(
                "it matches the {step} of its own pods{}",
                String::from_iter(route.servers().first().map(|it| format!(" ({it})")))
            ),
            match blocks(scope, route, "pods/binding", assumed) {
                true => format!(
                    "Exclude namespace {namespace} with a namespaceSelector. A Binding has no labels for an objectSelector to match."
                ),
                false => format!(
                    "Exclude namespace {namespace} with a namespaceSelector, or those pods with an objectSelector."
                ),
            },
        ),
        None if let Some((need, risk)) = blocked_need(route, around) => {
            effect = risk;
            (format!("it matches {need}"), format!("Exclude namespace {namespace} with a namespaceSelector."))
        }
        None => {
            let others: Vec<_> = cycle(route, scope)?.iter().map(ToString::to_string).collect();
            (
                format!("its pods need {}, whose pods need this webhook", others.join(", whose pods need ")),
                "Exclude the namespaces of all these backends from each of these webhooks.".into(),
            )
        }
    };
    let finding = route.finding(Check::SelfDeadlock, cause, advice).risk(effect);
    Some(Finding { location: route.site(|sites| &sites.webhook), ..finding })
}

/// One workload that can start and serve is enough to bring the others back.
fn blocks(scope: &Scope, backend: &Route, resource: &str, assumed: Option<&Labels>) -> bool {
    let (namespace, servers) = (&backend.name.namespace, backend.servers());
    let around = backend.evidence.namespace_labels.get(namespace).or(assumed);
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

fn blocked_step(scope: &Scope, backend: &Route, assumed: Option<&Labels>) -> Option<&'static str> {
    STEPS.iter().find(|(resource, _)| blocks(scope, backend, resource, assumed)).map(|(_, step)| *step)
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
    let needed = candidates(route.evidence).filter(|(.., scope)| blocked_step(scope, route, None).is_some());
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
            if blocked_step(scope, &next, None).is_some() {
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
    fn reports_the_inputs_and_the_token_that_its_pods_need() {
        let is_found = |resource, pods: &Workload| {
            let evidence = evidence(&service(), std::slice::from_ref(pods));
            run(Check::SelfDeadlock, &scoped(&scope("", resource)), &reference(), &evidence).is_some()
        };
        let with_token = Workload { mounts_a_token: true, ..workload("hook", 9443) };
        let inputs = vec![PodInput { kind: InputKind::Secret, name: "tls".into() }];
        let with_secret = Workload { inputs, ..workload("hook", 9443) };
        assert!(is_found("secrets", &with_secret) && is_found("serviceaccounts/token", &with_token));
        assert!(!is_found("configmaps", &with_secret) && !is_found("serviceaccounts/token", &with_secret));
        assert!(!is_found("configmaps", &with_token), "kube-root-ca.crt counts only while it is missing");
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
    fn a_match_condition_that_decides_is_named() {
        let reason = |resource, expression: &str| {
            let conditions = vec![Condition { name: "others".into(), expression: expression.into() }];
            let referrer = scoped(&Scope { conditions, ..scope("", resource) });
            let evidence = evidence(&service(), &[workload("hook", 9443)]);
            doubt(&Route::new(&referrer, &reference(), &evidence, clock().now)).map(|unchecked| unchecked.reason)
        };
        let undecided = reason("pods", "request.namespace != 'shop'").unwrap();
        assert!(undecided.contains("its own pods") && undecided.ends_with("matchConditions (others)"), "{undecided}");
        assert_eq!([reason("pods", "false"), reason("pods", "true"), reason("ingresses", "a")], [None, None, None]);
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
