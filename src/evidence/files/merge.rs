//! Puts all the sources together, and says what was left out.

use std::collections::HashSet;
use std::path::PathBuf;

use super::assembly::assemble;
use super::changes::FiledChanges;
use super::copies::{self, Filed};
use super::gitops::Deployer;
use super::input::Role;
use super::notes::{self, Definitions, Skip, Skipped};
use super::object::Object;
use super::renderable::{self, Fails, Renderable, Unrendered};
use super::search::Search;
use super::source::Source;
use super::{Counts, Inventory, Options, Problem};
use crate::judge::Location;

/// The sources so far.
#[derive(Default)]
pub(super) struct Merge {
    objects: Vec<Filed>,
    /// Of each source.
    positions: Vec<PathBuf>,
    counts: Counts,
    changes: FiledChanges,
    has_kustomization: bool,
    read_as_written: usize,
    problems: Vec<Problem>,
    templates: Vec<Problem>,
    partial: Vec<Location>,
    unrendered: Vec<Unrendered>,
    definitions: Definitions,
    skipped: Skipped,
}

impl Merge {
    /// `deployed` has the files that Flux or Argo CD render, and that so need no note.
    pub fn new(search: Search, deployed: &HashSet<PathBuf>) -> Self {
        let mut merge = Self { problems: search.problems, ..Self::default() };
        merge.read_as_written = search.read_as_written;
        merge.counts.unrendered.add(Renderable::Kustomization, search.read_as_written);
        search.unrendered.into_iter().for_each(|one| merge.add_unrendered(one));
        merge.has_kustomization = merge.counts.unrendered.of(Renderable::Kustomization) > 0;
        let skipped = search.skipped.into_iter().filter(|(.., id)| !deployed.contains(id));
        skipped.for_each(|(why, name, _)| merge.skipped.add(why, name));
        merge
    }

    fn add_unrendered(&mut self, one: Unrendered) {
        self.counts.unrendered.add(one.kind, 1);
        self.counts.unread += usize::from(one.fails != Fails::Never);
        if one.fails == Fails::Always { self.problems.push(one.problem()) } else { self.unrendered.push(one) }
    }

    pub fn add(&mut self, Source { name, position, rendered, contents }: Source) {
        let is_template = contents.template.is_some();
        let skip = match contents.role {
            _ if contents.is_no_manifest => Some(Skip::NoManifest),
            Role::InChart if is_template => Some(Skip::Template),
            Role::NotRendered if contents.count == 0 && !is_template && contents.problems.is_empty() => return,
            Role::NotRendered => Some(Skip::NotRendered),
            _ => None,
        };
        if let Some(why) = skip {
            self.counts.unchecked_files += 1;
            return self.skipped.add(why, name);
        }
        match (contents.unrendered, rendered) {
            (Some(unrendered), _) => self.add_unrendered(unrendered),
            (None, Some(kind)) => self.counts.rendered.add(kind, 1),
            (None, None) => self.counts.files += 1,
        }
        self.counts.objects += contents.count;
        self.problems.extend(contents.problems);
        self.templates.extend(contents.template);
        if contents.role == Role::Patch {
            self.skipped.add(Skip::Patch, name);
        }
        let source = self.positions.len();
        self.positions.push(position);
        for object in contents.objects {
            match object {
                Object::Service(..) | Object::Workload(_) if contents.role == Role::Patch => {
                    self.objects.push(Filed { source, object: Object::Patch(object.into()) })
                }
                _ if contents.role == Role::Patch => {}
                Object::Kustomization => self.has_kustomization = true,
                Object::Defined(name, location) => {
                    self.changes.define(&name.group, &name.kind, &name.namespace, &name.name, &location);
                    self.definitions.add(name, source, location)
                }
                Object::Partial(location) => self.partial.push(location),
                Object::Deployer(deployer) => self.add_unrendered(unfollowed(*deployer)),
                object => self.objects.push(Filed { source, object }),
            }
        }
    }

    pub fn into_inventory(mut self, options: &Options) -> Inventory {
        let has_kustomization = self.has_kustomization && !options.build();
        let selections = copies::separate(&self.objects, &self.positions);
        let mut apart = Vec::new();
        for selection in &selections {
            let objects = selection.objects.iter().map(|place| self.objects[*place].object.clone());
            apart.push(Inventory {
                is_repeat: selection.is_repeat,
                has_kustomization,
                ..assemble(objects, &mut self.skipped)
            });
        }
        let selected: HashSet<_> = selections.into_iter().flat_map(|selection| selection.objects).collect();
        let all = self.objects.into_iter().map(|filed| filed.object).enumerate();
        let rest = all.filter(|(place, object)| object.referrer().is_none() || !selected.contains(place));
        let mut whole = assemble(rest.map(|(_, object)| object), &mut self.skipped);

        let mut problems = self.problems;
        for problem in [&mut whole].into_iter().chain(&mut apart).flat_map(|it| std::mem::take(&mut it.problems)) {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        problems.extend(notes::templates(self.templates));
        // What may not be as the cluster gets it cannot fail the run.
        let mut doubted =
            Vec::from_iter(problems.extract_if(.., |it| it.location.as_ref().is_some_and(|at| at.caveat.is_some())));
        for Problem { message, location } in &mut doubted {
            let caveat = location.iter().filter_map(|at| at.caveat.as_deref()).find(|it| !message.contains(it));
            message.extend(caveat.map(|it| format!("; {}", crate::judge::text::printable(it))));
        }
        let mut counts = Counts { unreadable: doubted.len(), ..self.counts };
        if counts.objects + counts.unread == 0 && problems.is_empty() {
            let mut message = "the input holds no Kubernetes object".to_owned();
            if has_kustomization {
                message += "; to check what the kustomization renders, pass its folder and --build";
            }
            problems.push(Problem { message, location: None });
            counts.is_empty = true;
        }
        let mut notes = Vec::from_iter(self.definitions.note(options.each));
        notes.extend(notes::partial(self.partial).into_iter().chain(doubted).chain(self.skipped.notes()));
        notes.extend(
            notes::read_as_written(self.read_as_written).into_iter().chain(renderable::notes(&self.unrendered)),
        );
        apart.iter_mut().for_each(|it| it.has_unreadable_input = !problems.is_empty());
        let changes = FiledChanges { workloads: std::mem::take(&mut whole.changes.workloads), ..self.changes };
        Inventory { problems, notes, counts, changes, has_kustomization, apart, ..whole }
    }
}

/// A deployer that is still among the objects was not followed.
fn unfollowed(deployer: Deployer) -> Unrendered {
    let reason = deployer.kind.limit().unwrap_or("lint follows Flux and Argo CD only with --build").into();
    let name = if deployer.kind == Renderable::OlmBundle { deployer.name.clone() } else { deployer.full_name() };
    Unrendered {
        kind: deployer.kind,
        name,
        reason,
        location: Some(deployer.location),
        fails: Fails::IfNothingIsChecked,
    }
}
