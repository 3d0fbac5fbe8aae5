//! `self-deadlock`: a `Fail` webhook matches the creation of its own pods.

use crate::judge::*;

pub(super) const CHECK: Definition = Definition {
    id: "self-deadlock",
    summary: "The webhook blocks the creation of its own pods",
    runs_in: &[Stage::Scan, Stage::Lint],
    severity: Some(Severity::Warning),
    part: Part::Scope,
    test,
    unchecked: |_| None,
    repair: |_| None,
    next_command: |route| route.edit_referrer(),
};

fn test(route: &Route) -> Option<Finding> {
    let (scope, target, workloads) = (route.scope()?, &route.port?.target, route.workloads.as_ref()?);
    let namespace = &route.name.namespace;
    let namespace_labels = route.evidence.namespace_labels.get(namespace);
    let blocked = |workload: &&Workload| {
        let pod = Request::new(Operation::Create, "", "pods");
        let pod = Request { namespace: Some(namespace), namespace_labels, labels: Some(&workload.labels), ..pod };
        scope.matches(&pod) == Match::Yes
    };
    // One workload that can start and serve is enough to bring the others back.
    let declared = workloads.iter().any(|workload| workload.declares(target));
    let servers = || workloads.iter().filter(|workload| !declared || workload.declares(target));
    let first = servers().next().filter(|_| !route.reference.fails_open && servers().all(blocked))?;
    let cause = format!("it matches the creation of its own pods ({first})");
    let advice = format!(
        "Exclude namespace {} with a namespaceSelector, or those pods with an objectSelector.",
        text::name(namespace)
    );
    let finding = route.finding(Check::SelfDeadlock, cause, advice).risk("it cannot come back once they are all gone");
    Some(Finding { location: route.site(|sites| &sites.webhook), ..finding })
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
        assert!(!is_found(&scope("", "pods/exec"), None));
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
