//! What a user should know about the input, though it changes no exit code.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::{Counts, Problem};
use crate::judge::{Location, text};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ObjectName {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// Where each object is first defined.
#[derive(Default)]
pub struct Definitions {
    /// `None` once it has come up again.
    first: HashMap<ObjectName, Option<Location>>,
    repeated: usize,
    example: Option<(ObjectName, Location, Location)>,
}

impl Definitions {
    pub fn add(&mut self, name: ObjectName, location: Location) {
        match self.first.entry(name) {
            Entry::Vacant(new) => _ = new.insert(Some(location)),
            Entry::Occupied(mut known) => {
                let Some(first) = known.get_mut().take() else { return };
                self.repeated += 1;
                self.example.get_or_insert_with(|| (known.key().clone(), first, location));
            }
        }
    }

    pub fn note(self) -> Option<Problem> {
        let (ObjectName { kind, name, .. }, first, second) = self.example?;
        let others = match self.repeated - 1 {
            0 => String::new(),
            1 => " So is 1 other object.".into(),
            others => format!(" So are {others} other objects."),
        };
        Some(Problem::new(&format!(
            "{} {} is defined twice, at {first} and {second}.{others} One definition can hide an error in the other. \
             If they are for different clusters, check each folder on its own: undangle lint --each FOLDER...",
            text::name(&kind),
            text::name(&name),
        )))
    }
}

pub fn unrendered(counts: Counts) -> impl Iterator<Item = Problem> {
    let note = |count: usize, noun: &str, effect: &str, command: &str| {
        let subject = if count == 1 { format!("1 {noun} was") } else { format!("{count} {noun}s were") };
        (count > 0)
            .then(|| Problem::new(&format!("{subject} not rendered, so {effect}. Pass --build to run `{command}`.")))
    };
    [
        note(
            counts.unrendered_kustomizations,
            "kustomization",
            "the files were checked as written",
            "kubectl kustomize",
        ),
        note(counts.unrendered_charts, "Helm chart", "templates/, crds/ and charts/ were not checked", "helm template"),
    ]
    .into_iter()
    .flatten()
}

/// One note for all the objects that look like patches.
pub fn partial(mut all: Vec<Location>) -> Option<Problem> {
    let others = if all.len() > 1 { format!(" The same applies to {} more.", all.len() - 1) } else { String::new() };
    let message =
        format!("this `service` has no name, so the object was taken for a patch and was not checked.{others}");
    all.truncate(1);
    Some(Problem { message, location: Some(all.pop()?) })
}
