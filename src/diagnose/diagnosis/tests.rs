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
    let idle = Backing::Exists { workload, trouble: Some(Trouble::ScaledToZero) };
    let endpoints = Endpoints::NoneReady { since: days_from_now(-1), has_unready: false };
    for (kind, backing, port_number, expected) in [
        (Kind::Mutating, &idle, 443, Some((IgnoreFailures, Some(F::Unblock)))),
        (Kind::ApiService, &idle, 443, Some((DeleteApiService, Some(F::Unblock)))),
        (Kind::Crd, &idle, 443, None),
        (Kind::Mutating, &Backing::SelectsNothing, 443, Some((RemoveWebhook, None))),
        (Kind::ApiService, &Backing::SelectsNothing, 443, Some((DeleteApiService, None))),
        (Kind::Crd, &Backing::SelectsNothing, 443, Some((DropConversion, Some(F::DropConversion)))),
        (Kind::Mutating, &Backing::Unknown, 443, None),
        (Kind::Mutating, &Backing::NoSelector, 443, None),
        (Kind::Mutating, &idle, 1, None),
    ] {
        let service = Service { ports: vec![Port { number: port_number, endpoints, ..port() }], ..service() };
        let mut evidence = evidence(&service, &[]);
        evidence.backings.insert(reference().backend.service, backing.clone());
        evidence.searches.insert(reference().backend.service, complete_search());
        // Its expired caBundle has no repair, and must not be taken for the root cause.
        evidence.referrers = vec![Referrer { kind, references: vec![trusting(certificate(-2, -1))], ..referrer() }];
        let diagnosis = Diagnosis::all(&evidence, Stage::Scan, clock()).next().unwrap();
        let repair = diagnosis.root_cause().unwrap().repair.clone().map(|repair| (repair.edit, repair.needs));
        assert_eq!(repair, expected, "a {kind} with {backing:?}");
    }
}
