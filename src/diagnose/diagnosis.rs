//! All that is concluded about one reference. Every command, and the audit, reads this.

use jiff::{SignedDuration, Timestamp};

use crate::cluster::{Api, Error};
use crate::evidence::live;
use crate::judge::checks::{calls_failing, self_deadlock};
use crate::judge::search::{Caveat, SearchResult};
use crate::judge::*;

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub subject: Subject,
    pub installed_by: Option<InstalledBy>,
    pub backing: Backing,
    /// Set if its backend seems gone, and the cluster was searched for it.
    pub search: Option<SearchResult>,
    /// The webhooks that must answer before its backend gets pods, if it has none on a node.
    pub pods_need: Vec<Subject>,
    /// Also those that an annotation or the grace hides.
    pub findings: Vec<Finding>,
    pub unchecked: Vec<Unchecked>,
    /// A clause on failed calls that the API server has counted, and that may be old.
    pub undated_failures: Option<String>,
    grace: SignedDuration,
}

impl Diagnosis {
    /// In the order of the evidence's references.
    pub fn all(evidence: &Evidence, stage: Stage, clock: Clock) -> impl Iterator<Item = Self> {
        evidence.referrers.iter().flat_map(move |referrer| Self::of(referrer, evidence, stage, clock))
    }

    /// One for each reference of `referrer`.
    pub fn of(referrer: &Referrer, evidence: &Evidence, stage: Stage, clock: Clock) -> impl Iterator<Item = Self> {
        referrer.references.iter().map(move |reference| {
            let route = Route::new(referrer, reference, evidence, clock.now);
            let mut findings: Vec<_> = Check::of(stage).filter_map(|check| check.test(&route)).collect();
            findings.iter_mut().for_each(|finding| finding.apply_grace(clock));
            let needed = if route.backing.lacks_pods() { self_deadlock::needed_by_pods(&route) } else { Vec::new() };
            Self {
                subject: referrer.subject(reference),
                installed_by: referrer.live.installed_by.clone(),
                backing: route.backing.clone(),
                search: route.search().cloned(),
                pods_need: needed.iter().map(|(referrer, reference)| referrer.subject(reference)).collect(),
                findings,
                unchecked: Check::of(stage).filter_map(|check| (check.definition().unchecked)(&route)).collect(),
                undated_failures: calls_failing::undated(&route),
                grace: clock.grace,
            }
        })
    }

    /// What keeps the references of one object from resolving to an endpoint now.
    pub async fn of_services(api: &Api, referrer: Referrer) -> Result<Vec<Finding>, Error> {
        let (mut evidence, names) =
            (Evidence::default(), referrer.references.iter().map(|it| it.backend.service.clone()));
        live::refresh(api, &mut evidence, &names.collect()).await?;
        let clock = Clock { now: Timestamp::now(), grace: Clock::DEFAULT_GRACE };
        let findings = Self::of(&referrer, &evidence, Stage::Scan, clock).flat_map(|one| one.findings);
        Ok(findings.filter(|finding| finding.calls_fail && finding.check.definition().part == Part::Service).collect())
    }

    /// Less the findings that an annotation or the grace hides.
    pub fn reported(mut self) -> Self {
        self.findings.retain(Finding::is_reported);
        self.unchecked.retain(|unchecked| !unchecked.silenced);
        self
    }

    /// The first fault that a call meets, if it makes requests fail or stall, or will once they need the backend.
    pub fn root_cause(&self) -> Option<&Finding> {
        let failing =
            self.findings.iter().filter(|finding| finding.does_harm() || (finding.calls_fail && finding.unused));
        failing.min_by_key(|finding| finding.part)
    }

    /// The flags with which `fix`, given the object's name, makes a repair that `needs` this one.
    pub fn fix_flags(&self, finding: &Finding, needs: Option<FixFlag>) -> Vec<FixFlag> {
        if needs == Some(FixFlag::Unblock) {
            return vec![FixFlag::Unblock];
        }
        let grace = if finding.grace.is_some() { SignedDuration::ZERO } else { self.grace };
        let grace = (grace != Clock::DEFAULT_GRACE).then_some(FixFlag::Grace(grace));
        [finding.probed.then_some(FixFlag::Probe), needs, grace].into_iter().flatten().collect()
    }

    /// Whether something looks like the backend that seems gone, or could bring it back.
    pub fn has_look_alike(&self) -> bool {
        self.search.as_ref().is_some_and(SearchResult::has_look_alike)
    }

    /// The reads that the search for its backend lacks.
    pub fn missing_reads(&self) -> &[MissingRead] {
        self.search.as_ref().map_or(&[], SearchResult::missing_reads)
    }

    pub fn caveats(&self) -> &[Caveat] {
        self.search.as_ref().map_or(&[], SearchResult::caveats)
    }

    /// A clause on why the finding's reference cannot be removed, if a missing read is the reason.
    pub fn incomplete_search(&self, finding: &Finding) -> Option<String> {
        let is_unproven = finding.repair.as_ref().is_some_and(|repair| repair.is_unproven);
        let (first, others) = self.missing_reads().split_first().filter(|_| is_unproven)?;
        let more = if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
        let service = &finding.backend.service;
        Some(format!("the search for the backend of Service {service} is incomplete ({}{more})", first.message))
    }

    /// The finding's own repair, if there is evidence for it.
    pub fn suggested_repair<'a>(&self, finding: &'a Finding) -> Option<&'a Repair> {
        finding.repair.as_ref().filter(|it| it.suggested && (it.needs.is_some() || !it.is_unproven))
    }

    /// `fix`, unless that would give something up while the backend might still come back.
    pub fn next_command(&self, finding: &Finding) -> Command {
        let harmless =
            self.suggested_repair(finding).is_some_and(|it| matches!(it.needs, None | Some(FixFlag::Retarget)));
        match harmless && finding.grace.is_none() && self.root_cause() == Some(finding) {
            true => Command::Fix(
                vec![(&self.subject).into()],
                self.fix_flags(finding, finding.repair.as_ref().and_then(|it| it.needs)),
            ),
            false => finding.next_command.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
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
}
