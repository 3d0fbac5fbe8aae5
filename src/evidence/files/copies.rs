//! Objects that several sources define, as a test's snapshot or two clusters' overlays do.
//!
//! A webhook that depends on such an object is checked apart from the rest, with the copies that are nearest to it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::nearness::Nearness;
use super::object::Object;
use super::patch::{is_service_patch, is_workload_patch};
use crate::judge::checks::SYSTEM_NAMESPACES;
use crate::judge::{Kind, Referrer, ServiceName, Workload};

/// An object, and the number of its source.
pub struct Filed {
    pub source: usize,
    pub object: Object,
}

/// The objects with which some referring objects of one source are checked, as places in the list of all.
pub struct Selection {
    pub objects: BTreeSet<usize>,
    /// It has the referring objects of the one before it, with other copies that are equally near.
    pub is_repeat: bool,
}

/// Lists of objects, of which a selection takes one.
type Choices = Vec<Vec<usize>>;

/// The definitions of one object.
#[derive(Default)]
struct Copies {
    /// By source. Within one source, a later definition replaces an earlier one.
    whole: BTreeMap<usize, Vec<usize>>,
    patches: Vec<usize>,
}

impl Copies {
    fn add(&mut self, source: usize, place: usize, is_patch: bool) {
        if is_patch { self.patches.push(place) } else { self.whole.entry(source).or_default().push(place) }
    }

    fn sources(&self) -> Vec<usize> {
        self.whole.keys().copied().collect()
    }

    fn places(&self) -> impl Iterator<Item = usize> {
        self.whole.values().flatten().chain(&self.patches).copied()
    }
}

struct Index<'a> {
    all: &'a [Filed],
    nearness: Nearness,
    referrers: HashMap<(Kind, &'a str), Copies>,
    services: HashMap<&'a ServiceName, Copies>,
    /// By namespace, and then by name and kind.
    workloads: HashMap<&'a str, BTreeMap<(&'a str, &'a str), Copies>>,
    /// What else a check may need, by namespace.
    others: HashMap<Option<&'a str>, Vec<usize>>,
    services_of_source: HashMap<usize, Vec<usize>>,
    /// What [`Self::with_workloads`] gave for each Service and source.
    backends: RefCell<HashMap<(ServiceName, usize), Choices>>,
}

/// Gives the selections. The referring objects in them are to be left out of the check of the whole.
pub fn separate(all: &[Filed], positions: &[PathBuf]) -> Vec<Selection> {
    let index = Index::new(all, positions);
    let mut is_contested = HashMap::new();
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for (place, filed) in all.iter().enumerate() {
        let Some(referrer) = filed.object.referrer() else { continue };
        if index.referrers[&(referrer.kind, &*referrer.name)].whole.len() > 1
            || services_of(referrer).any(|name| *is_contested.entry(name).or_insert_with(|| index.is_contested(name)))
        {
            by_source.entry(filed.source).or_default().push((place, referrer));
        }
    }
    by_source.into_iter().flat_map(|(source, referrers)| index.selections(source, &referrers)).collect()
}

fn services_of(referrer: &Referrer) -> impl Iterator<Item = &ServiceName> {
    referrer.references.iter().filter(|it| it.names_a_service()).map(|it| &it.backend.service)
}

impl<'a> Index<'a> {
    fn new(all: &'a [Filed], positions: &[PathBuf]) -> Self {
        let (referrers, services, workloads, others, services_of_source, backends) = Default::default();
        let mut index = Self {
            all,
            nearness: Nearness::new(positions),
            referrers,
            services,
            workloads,
            others,
            services_of_source,
            backends,
        };
        for (place, Filed { source, object }) in all.iter().enumerate() {
            let (object, is_patch) = match object {
                Object::Patch(inner) => (&**inner, true),
                Object::Temporary(inner) => (&**inner, inner.referrer().is_none()),
                other => (other, false),
            };
            match object {
                Object::Referrer(it) => {
                    index.referrers.entry((it.kind, &it.name)).or_default().add(*source, place, is_patch)
                }
                Object::Service(name, service) => {
                    let is_patch =
                        is_patch || service.as_ref().is_ok_and(|it| is_service_patch(it) && !it.service.external);
                    index.services.entry(name).or_default().add(*source, place, is_patch);
                    index.services_of_source.entry(*source).or_default().push(place);
                }
                Object::Workload(it) => {
                    let copies =
                        index.workloads.entry(&it.namespace).or_default().entry((&it.name, &it.kind)).or_default();
                    copies.add(*source, place, is_patch || is_workload_patch(it));
                }
                other => index.others.entry(other.namespace()).or_default().push(place),
            }
        }
        index
    }

    /// Without the choices that say the same as an earlier one.
    fn distinct(&self, choices: impl IntoIterator<Item = Vec<usize>>) -> Choices {
        let meaning = |place: &usize| (self.all[*place].object.service(), self.all[*place].object.workload());
        let mut kept = Vec::<Vec<usize>>::new();
        for choice in choices {
            if !kept.iter().any(|known| known.iter().map(meaning).eq(choice.iter().map(meaning))) {
                kept.push(choice);
            }
        }
        kept
    }

    /// The definitions in one source, and the patches that are nearest to those.
    fn copy(&self, copies: &Copies, source: Option<usize>) -> Vec<usize> {
        let Some(source) = source else {
            return if copies.whole.is_empty() { copies.patches.clone() } else { Vec::new() };
        };
        let is_own =
            |patch: &&usize| self.nearness.nearest(self.all[**patch].source, &[], &copies.sources()).contains(&source);
        copies.whole[&source].iter().chain(copies.patches.iter().filter(is_own)).copied().collect()
    }

    /// The workloads of which one of these definitions of a Service selects some copy.
    fn behind(&self, namespace: &str, service: &[usize], only_repeated: bool) -> Vec<&Copies> {
        let mut selectors =
            Vec::from_iter(service.iter().filter_map(|place| Some(&self.all[*place].object.service()?.selector)));
        selectors.retain(|selector| !selector.is_empty());
        selectors.dedup();
        let is_selected = |workload: &Workload| selectors.iter().any(|selector| workload.is_selected_by(selector));
        let workloads = self.workloads.get(namespace).into_iter().flat_map(BTreeMap::values);
        let workloads = workloads.filter(|copies| !only_repeated || copies.whole.len() > 1);
        workloads
            .filter(|copies| copies.places().any(|it| self.all[it].object.workload().is_some_and(is_selected)))
            .collect()
    }

    fn is_contested(&self, name: &ServiceName) -> bool {
        self.services.get(name).is_some_and(|copies| {
            copies.whole.len() > 1 || !self.behind(&name.namespace, &Vec::from_iter(copies.places()), true).is_empty()
        })
    }

    /// Each way in which a Service and its workloads can be chosen for `source`.
    fn backends(&self, name: &ServiceName, source: usize, other_sources: &[usize]) -> Choices {
        let Some(copies) = self.services.get(name) else { return Vec::new() };
        let chosen = self.nearness.nearest(source, other_sources, &copies.sources());
        if chosen.is_empty() {
            return self.with_workloads(name, self.copy(copies, None), source);
        }
        let mut known = self.backends.borrow_mut();
        self.distinct(chosen.into_iter().flat_map(|own| {
            let find = || self.with_workloads(name, self.copy(copies, Some(own)), own);
            known.entry((name.clone(), own)).or_insert_with(find).clone()
        }))
    }

    /// `service` has the definitions of one copy of a Service, which is in `source`.
    fn with_workloads(&self, name: &ServiceName, service: Vec<usize>, source: usize) -> Choices {
        let other_sources = self.services[name].sources();
        let choices = |workload: &Copies| match self.nearness.nearest(source, &other_sources, &workload.sources()) {
            none if none.is_empty() => vec![self.copy(workload, None)],
            some => self.distinct(some.into_iter().map(|it| self.copy(workload, Some(it)))),
        };
        let workloads = Vec::from_iter(self.behind(&name.namespace, &service, false).into_iter().map(choices));
        side_by_side(&workloads).map(|workloads| [&service[..], &workloads].concat()).collect()
    }

    fn selections(&self, source: usize, referrers: &[(usize, &Referrer)]) -> Vec<Selection> {
        // CRDs are often installed apart from the operator that converts them, and in its chart as well.
        let is_only_crds =
            !self.services_of_source.contains_key(&source) && referrers.iter().all(|(_, it)| it.kind == Kind::Crd);
        let mut other_sources = BTreeMap::<_, BTreeSet<_>>::new();
        for (_, referrer) in referrers {
            let others = self.referrers[&(referrer.kind, &*referrer.name)].whole.keys().filter(|_| !is_only_crds);
            services_of(referrer).for_each(|name| other_sources.entry(name).or_default().extend(others.clone()));
        }
        let backends = other_sources
            .iter()
            .map(|(name, other_sources)| self.backends(name, source, &Vec::from_iter(other_sources.iter().copied())));
        let backends = Vec::from_iter(backends);

        let mut common = BTreeSet::from_iter(referrers.iter().map(|(place, _)| *place));
        let namespaces =
            HashSet::<_>::from_iter(other_sources.keys().map(|name| &*name.namespace).chain(SYSTEM_NAMESPACES));
        for namespace in namespaces.into_iter().map(Some).chain([None]) {
            let others = self.others.get(&namespace).into_iter().flatten().copied();
            common.extend(self.nearest_of_each(source, others));
        }
        if backends.iter().any(|choices| choices.iter().all(Vec::is_empty)) {
            // For the hint on what a missing Service's name was meant to be.
            let own = self.services_of_source.get(&source).into_iter().flatten();
            common.extend(own.filter(
                |it| !matches!(&self.all[**it].object, Object::Service(name, _) if other_sources.contains_key(name)),
            ));
        }
        let selection = |(place, chosen): (usize, Vec<usize>)| Selection {
            objects: common.iter().copied().chain(chosen).collect(),
            is_repeat: place > 0,
        };
        side_by_side(&backends).enumerate().map(selection).collect()
    }

    /// Of several Namespaces or NetworkPolicies of one name, only the nearest.
    fn nearest_of_each(&self, source: usize, places: impl Iterator<Item = usize>) -> Vec<usize> {
        let (mut named, mut kept) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for place in places {
            match &self.all[place].object {
                Object::Namespace(..) => named.entry(None).or_default().push(place),
                Object::NetworkPolicy(_, policy) => named.entry(Some(&policy.name)).or_default().push(place),
                _ => kept.push(place),
            }
        }
        for places in named.into_values() {
            let nearest =
                self.nearness.nearest(source, &[], &Vec::from_iter(places.iter().map(|it| self.all[*it].source)));
            kept.extend(places.into_iter().filter(|it| nearest.contains(&self.all[*it].source)));
        }
        kept
    }
}

/// Takes the first choice of each list, then the second, and so on, so that every choice is in some result. There is
/// always one result.
fn side_by_side(lists: &[Choices]) -> impl Iterator<Item = Vec<usize>> {
    let rounds = lists.iter().map(Vec::len).max().unwrap_or(0).max(1);
    (0..rounds)
        .map(|round| lists.iter().filter_map(|list| list.get(round).or(list.last())).flatten().copied().collect())
}
