use super::*;
use crate::judge::sample::*;

#[test]
fn a_finding_has_no_removal_unless_the_cluster_was_searched() {
    let services = [(reference().backend.service, Known::Missing)].into();
    let evidence = Evidence { referrers: vec![referrer()], services, ..Evidence::default() };
    let diagnosis = Diagnosis::all(&evidence, Stage::Audit, clock()).next().unwrap();
    assert_eq!(diagnosis.root_cause().unwrap().repair, None);
}

#[test]
fn the_root_cause_decides_the_repair() {
    use Edit::*;
    use FixFlag as F;
    let workload = WorkloadName { kind: "Deployment".into(), namespace: "shop".into(), name: "hook".into() };
    let idle = WorkloadStatus::Exists { workload, trouble: Some(Trouble::ScaledToZero) };
    let endpoints = Endpoints::NoneReady { since: days_from_now(-1), has_unready: false };
    for (kind, workload_status, port_number, expected) in [
        (Kind::Mutating, &idle, 443, Some((IgnoreFailures, Some(F::Unblock)))),
        (Kind::ApiService, &idle, 443, Some((DeleteApiService, Some(F::Unblock)))),
        (Kind::Crd, &idle, 443, None),
        (Kind::Mutating, &WorkloadStatus::SelectsNothing, 443, Some((RemoveWebhook, None))),
        (Kind::ApiService, &WorkloadStatus::SelectsNothing, 443, Some((DeleteApiService, None))),
        (Kind::Crd, &WorkloadStatus::SelectsNothing, 443, Some((DropConversion, Some(F::DropConversion)))),
        (Kind::Mutating, &WorkloadStatus::Unknown, 443, None),
        (Kind::Mutating, &WorkloadStatus::NoSelector, 443, None),
        (Kind::Mutating, &idle, 1, None),
    ] {
        let service = Service { ports: vec![Port { number: port_number, endpoints, ..port() }], ..service() };
        let mut evidence = evidence(&service, &[]);
        evidence.workload_statuses.insert(reference().backend.service, workload_status.clone());
        evidence.searches.insert(reference().backend.service, complete_search());
        // Its expired caBundle has no repair, and must not be taken for the root cause.
        evidence.referrers = vec![Referrer { kind, references: vec![trusting(certificate(-2, -1))], ..referrer() }];
        let diagnosis = Diagnosis::all(&evidence, Stage::Scan, clock()).next().unwrap();
        let repair = diagnosis.root_cause().unwrap().repair.clone().map(|repair| (repair.edit, repair.needs));
        assert_eq!(repair, expected, "a {kind} with {workload_status:?}");
    }
}

/// The state and severity of a webhook with a good `caBundle` and a ready pod, after `change`.
fn state_after(change: impl FnOnce(&mut Evidence, Subject)) -> String {
    let service = Service { ports: vec![Port { endpoints: Endpoints::Ready, ..port() }], ..service() };
    let mut evidence = evidence(&service, &[workload("hook", 9443)]);
    evidence.referrers = vec![Referrer { references: vec![trusting(certificate(-1, 300))], ..referrer() }];
    change(&mut evidence, referrer().subject(&reference()));
    let diagnosis = Diagnosis::all(&evidence, Stage::Scan, clock()).next().unwrap();
    match diagnosis.state() {
        State::Works(proof) => format!("works by {proof:?}"),
        State::Broken(cause) => format!("{:?} {}", cause.severity(), cause.check),
        State::Unverified(why) => format!("unverified: {:?}", why.gap),
    }
}

fn with(reply: Option<Reply>, real_call: Option<RealCall>) -> String {
    state_after(|evidence, subject| {
        let probe = reply.map(|reply| Probe { replies: vec![(None, reply)], ..Probe::default() });
        evidence.probes.extend(probe.map(|probe| (subject.clone(), probe)));
        evidence.real_calls.extend(real_call.map(|call| (subject, call)));
    })
}

#[test]
fn a_reference_works_only_if_a_call_has_shown_it() {
    assert_eq!(with(None, None), "unverified: NotCalled");
    assert_eq!(with(None, Some(RealCall::Answered)), "works by RealCall");
    assert_eq!(with(Some(Reply::Answered), Some(RealCall::Unclear("none is safe".into()))), "works by Probes");
    assert_eq!(with(Some(Reply::RefusesGet), None), "unverified: Partly");
    assert_eq!(with(Some(Reply::RefusesGet), Some(RealCall::Answered)), "works by RealCall");
    let forbidden = state_after(|evidence, subject| drop(evidence.not_probed.insert(subject, NotProbed::Forbidden)));
    assert_eq!(forbidden, "unverified: Forbidden");
    assert_eq!(state_after(|evidence, _| evidence.services.clear()), "unverified: Unread");
}

#[test]
fn a_real_call_outweighs_a_probe_that_was_answered() {
    let (answered, call) = (|| Some(Reply::Answered), || FailedCall::new("a dry run", "context deadline exceeded"));
    assert_eq!(with(answered(), Some(RealCall::Failed(call()))), "Error calls-failing");
    assert_eq!(with(answered(), Some(RealCall::FailedOnMadeUpObject(call()))), "unverified: Ambiguous");
    assert_eq!(with(answered(), Some(RealCall::Stalled("it was held up".into()))), "unverified: NotYet");
}

#[test]
fn a_pod_that_refuses_a_probe_is_a_fault_even_if_another_took_the_real_call() {
    let state = state_after(|evidence, subject| {
        let pod = |name: &str| Some(PodPort { pod: name.into(), port: 9443 });
        let replies = vec![(pod("a"), Reply::Answered), (pod("b"), Reply::Failed("connection refused".into()))];
        evidence.probes.insert(subject.clone(), Probe { replies, ..Probe::default() });
        evidence.real_calls.insert(subject, RealCall::Answered);
    });
    assert_eq!(state, "Error unreachable");
}

#[test]
fn a_new_empty_bundle_is_an_error_only_if_the_webhook_has_answered_before() {
    let blanked = |has_answered| {
        state_after(|evidence, subject| {
            let live = Live { was_changed: true, created: Some(clock().now), ..Live::default() };
            evidence.referrers = vec![Referrer { written: Some(clock().now), live, ..referrer() }];
            evidence.has_answered.insert(subject, has_answered);
        })
    };
    assert_eq!([blanked(false), blanked(true)], ["Warning ca-invalid", "Error ca-invalid"]);
}

#[test]
fn an_x509_error_in_a_condition_is_no_reason_to_delete_the_api_service() {
    let service = Service { ports: vec![Port { endpoints: Endpoints::Ready, ..port() }], ..service() };
    let mut evidence = evidence(&service, &[workload("hook", 9443)]);
    let workload_status = WorkloadStatus::Exists { workload: (&workload("hook", 9443)).into(), trouble: None };
    evidence.workload_statuses.insert(reference().backend.service, workload_status);
    let message = "failing or missing response from https://10.96.0.9: x509: certificate signed by unknown authority";
    let live = Live { not_served: Some(NotServed { message: Some(message.into()), since: None }), ..Live::default() };
    let references = vec![trusting(certificate(-1, 300))];
    evidence.referrers = vec![Referrer { kind: Kind::ApiService, references, live, ..referrer() }];
    for stage in [Stage::Scan, Stage::Audit] {
        let diagnosis = Diagnosis::all(&evidence, stage, clock()).next().unwrap();
        let cause = diagnosis.root_cause().unwrap();
        assert_eq!((cause.check, &cause.repair, cause.unblock_by_name()), (Check::TlsMismatch, &None, None));
    }
}
