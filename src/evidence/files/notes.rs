//! What a user should know about the input, though it changes no exit code.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use super::Problem;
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
    first: HashMap<ObjectName, Option<(usize, Location)>>,
    repeated: usize,
    /// With whether both are in one source.
    example: Option<(ObjectName, Location, Location, bool)>,
}

impl Definitions {
    pub fn add(&mut self, name: ObjectName, source: usize, location: Location) {
        match self.first.entry(name) {
            Entry::Vacant(new) => _ = new.insert(Some((source, location))),
            Entry::Occupied(mut known) => {
                let Some((first_source, first)) = known.get_mut().take() else { return };
                self.repeated += 1;
                // Two files say more than one, because they may be for two clusters.
                self.example.take_if(|(.., in_one)| *in_one && first_source != source);
                self.example.get_or_insert_with(|| (known.key().clone(), first, location, first_source == source));
            }
        }
    }

    pub fn note(self, each: bool) -> Option<Problem> {
        let (ObjectName { kind, name, .. }, first, second, in_one) = self.example?;
        let others = match self.repeated - 1 {
            0 => String::new(),
            1 => " So is 1 other object.".into(),
            others => format!(" So are {others} other objects."),
        };
        let advice = match each {
            _ if in_one => "One definition can hide an error in the other.",
            true => {
                "Each copy was checked with the objects nearest to it. If they are for different clusters, pass each \
                     cluster's folder, and not the folder above them."
            }
            false => {
                "Each copy was checked with the objects nearest to it. If they are for different clusters, check each \
                      folder on its own: undangle lint --each FOLDER..."
            }
        };
        Some(Problem::new(&format!(
            "{} {} is defined twice, at {first} and {second}.{others} {advice}",
            text::name(&kind),
            text::name(&name),
        )))
    }
}

/// Why something was not checked, or not on its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    NoManifest,
    NotRendered,
    Template,
    Patch,
    Included,
    Incomplete,
    HookService,
}

/// The names of what was skipped.
#[derive(Default)]
pub struct Skipped(BTreeMap<Skip, Vec<String>>);

impl Skipped {
    const SHOWN: usize = 3;

    pub fn add(&mut self, why: Skip, name: String) {
        let names = self.0.entry(why).or_default();
        if names.last() != Some(&name) {
            names.push(name);
        }
    }

    pub fn notes(self) -> impl Iterator<Item = Problem> {
        self.0.into_iter().map(|(why, names)| {
            let (what, advice) = match why {
                Skip::NoManifest => ("skipped, because it cannot be parsed and names no kind that lint checks", ""),
                Skip::NotRendered => (
                    "not checked, because the kustomization or chart around it does not list it as a resource or \
                     template",
                    " To check such a file as written, name it or its subfolder as a PATH.",
                ),
                Skip::Template => ("not checked, because it is a template in a chart's folder", ""),
                Skip::Patch => (
                    "not checked as a whole object, because a kustomization lists it as a patch",
                    " To check the patched objects, pass the kustomization's folder and --build.",
                ),
                Skip::Included => (
                    "checked only as part of the kustomization or chart that includes it",
                    " If it is also installed on its own, name it as a PATH and pass --each.",
                ),
                Skip::Incomplete => {
                    ("not rendered, because a Component or a library chart cannot be rendered on its own", "")
                }
                Skip::HookService => (
                    "not counted as a Service, because it is a Helm or Argo CD hook that does not exist after an install",
                    "",
                ),
            };
            let (shown, rest) = names.split_at(if why == Skip::NoManifest { names.len() } else { names.len().min(Self::SHOWN) });
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            Problem::new(&format!("{what}: {}{more}.{advice}", shown.join(", ")))
        })
    }
}

pub fn read_as_written(count: usize) -> Option<Problem> {
    let subject = if count == 1 { "1 kustomization was".into() } else { format!("{count} kustomizations were") };
    let effect = "so the files were checked as written. Pass --build to run `kubectl kustomize`.";
    (count > 0).then(|| Problem::new(&format!("{subject} not rendered, {effect}")))
}

/// One problem for all the templates: a chart is dozens of them, and they all need the same.
pub fn templates(all: Vec<Problem>) -> Option<Problem> {
    let others = all.len().saturating_sub(1);
    let mut first = all.into_iter().next()?;
    if others > 0 {
        first.message += &format!(" (the same applies to {others} more of the files)");
    }
    Some(first)
}

/// One note for all the objects that look like patches.
pub fn partial(mut all: Vec<Location>) -> Option<Problem> {
    let others = if all.len() > 1 { format!(" The same applies to {} more.", all.len() - 1) } else { String::new() };
    let message =
        format!("this object lacks required fields, so it was taken for a patch and was not checked.{others}");
    all.truncate(1);
    Some(Problem { message, location: Some(all.pop()?) })
}
