//! Gives each finding its place in the files, and the advice that only the files allow.

use std::collections::HashMap;

use crate::cluster::IGNORE_ANNOTATION;
use crate::evidence::files::{FiledReferrer, Inventory, Sites};
use crate::judge::{Backend, Check, Finding, Likeness, NearMisses, Reference, Service, ServiceName, TargetPort, text};
use crate::render::Entry;

/// Each search for a near miss looks at every Service, so only this many missing ones get one.
const SEARCHES: usize = 100;

pub struct Adviser<'a> {
    inventory: &'a Inventory,
    /// With `--cluster`, the Services there that could be near misses.
    live: Option<&'a [(ServiceName, Service)]>,
    near_misses: HashMap<Backend, Option<String>>,
}

impl<'a> Adviser<'a> {
    pub fn new(inventory: &'a Inventory, live: Option<&'a [(ServiceName, Service)]>) -> Self {
        Self { inventory, live, near_misses: HashMap::new() }
    }

    /// In the order of the lines.
    pub fn entries(&mut self, filed: &FiledReferrer, findings: Vec<Finding>) -> Vec<Entry> {
        let key = |reference: &Reference| (reference.webhook.clone(), reference.backend.clone());
        let sites: HashMap<_, _> = filed.referrer.references.iter().map(key).zip(&filed.sites).collect();
        let entry =
            |finding: Finding| self.entry(sites[&(finding.subject.webhook.clone(), finding.backend.clone())], finding);
        let mut entries: Vec<_> = findings.into_iter().map(entry).collect();
        entries.sort_by_key(|entry| entry.location.as_ref().map(|location| location.line));
        entries
    }

    fn entry(&mut self, sites: &Sites, mut finding: Finding) -> Entry {
        let (location, sentences) = match finding.check {
            Check::ServiceMissing => (&sites.service, self.for_missing_service(&finding)),
            Check::PortMissing => (&sites.port, vec![self.for_target_port(&finding.backend), Some(finding.advice)]),
            Check::CaInvalid => (&sites.bundle, vec![Some(finding.advice)]),
            Check::SelfDeadlock | Check::BlocksSystem => (&sites.webhook, vec![Some(finding.advice)]),
            Check::NoWorkload => {
                let way_out = format!("If its pods or endpoints come at run time, {}.", ways_out(finding.check));
                (&sites.service, vec![Some(finding.advice), Some(way_out), self.for_service(&finding.backend)])
            }
            Check::NoEndpoints if self.inventory.services.contains_key(&finding.backend.service) => {
                let way_out = ways_out(finding.check);
                (&sites.service, vec![Some(format!("Its workload has `replicas: 0`. Raise that, or {way_out}."))])
            }
            _ => (&sites.service, vec![Some(finding.advice), self.for_service(&finding.backend)]),
        };
        finding.advice = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Entry { location: Some(location.clone()), ..finding.into() }
    }

    fn for_service(&self, backend: &Backend) -> Option<String> {
        Some(format!("The Service is at {}.", self.inventory.services.get(&backend.service)?.location))
    }

    /// The commonest wrong port is the container's.
    fn for_target_port(&self, backend: &Backend) -> Option<String> {
        let evidence = &self.inventory.evidence;
        let service = evidence.facts.service(&backend.service).present()?;
        let workloads = evidence.workloads.get(&backend.service.namespace);
        let workloads = workloads.map(|all| all.selected_by(&service.selector)).unwrap_or_default();
        let container_ports = || workloads.iter().flat_map(|workload| &workload.ports);
        let meant = service.ports.iter().find(|port| match &port.target {
            TargetPort::Number(number) => *number == backend.port,
            TargetPort::Name(name) => container_ports().any(|own| own.name == *name && own.number == backend.port),
        })?;
        Some(format!("{} is the Service's target port; the port to use is {}.", backend.port, meant.number))
    }

    fn for_missing_service(&mut self, finding: &Finding) -> Vec<Option<String>> {
        let inventory = self.inventory;
        let name = &finding.backend.service;
        let word = format!("{}/{}", text::name(&name.namespace), text::name(&name.name));
        let cluster = if self.live.is_none() { " If it is installed apart, pass --cluster." } else { "" };
        let unbuilt = "These files belong to a kustomization: lint what `kubectl kustomize` makes of them.";
        vec![
            self.near_miss(&finding.backend),
            Some(finding.advice.clone()),
            (!inventory.problems.is_empty()).then(|| "It may be in what could not be read.".into()),
            inventory.has_kustomization.then(|| unbuilt.into()),
            Some(format!(
                "If it is made at run time, pass --assume-service {}, or {}.{cluster}",
                text::shell(&word),
                ways_out(finding.check)
            )),
        ]
    }

    fn near_miss(&mut self, wanted: &Backend) -> Option<String> {
        if self.near_misses.len() < SEARCHES && !self.near_misses.contains_key(wanted) {
            self.near_misses.insert(wanted.clone(), self.search(wanted));
        }
        self.near_misses.get(wanted)?.clone()
    }

    fn search(&self, wanted: &Backend) -> Option<String> {
        let filed = &self.inventory.services;
        let live = self.live.into_iter().flatten().map(|(name, service)| (name, service));
        let found = NearMisses::find(wanted, filed.iter().map(|(name, filed)| (name, &filed.service)));
        let found = found.or_else(|| NearMisses::find(wanted, live))?;
        let unplaced = |name| filed.get(name).is_some_and(|filed| !filed.names_namespace);
        Some(if found.likeness == Likeness::Name && found.services.iter().any(unplaced) {
            let namespace = text::name(&wanted.service.namespace);
            let flag = format!("--namespace {}", text::shell(&namespace));
            format!("{} It names no namespace itself: if that is not where you install it, try {flag}.", found.hint())
        } else {
            found.hint()
        })
    }
}

fn ways_out(check: Check) -> String {
    format!("silence this with --skip {check} or the annotation `{IGNORE_ANNOTATION}: {check}`")
}
