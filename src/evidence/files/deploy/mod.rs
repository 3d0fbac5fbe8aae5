//! `--build`: renders the kustomizations and charts, and then what the objects of Flux and Argo CD in them deploy.

mod argo;
mod catalog;
mod flux_kustomization;
mod flux_source;
mod graph;
mod helm_release;
mod output;
mod render;
mod substitute;
mod written;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use catalog::Catalog;
use graph::Graph;
use render::Render;

use crate::evidence::files::gitops::Deployer;
use crate::evidence::files::input::Role;
use crate::evidence::files::object::Object;
use crate::evidence::files::options::{Options, Progress};
use crate::evidence::files::parallel;
use crate::evidence::files::renderable::Renderable;
use crate::evidence::files::search::Start;
use crate::evidence::files::secrets::Secrets;
use crate::evidence::files::source::Source;
use crate::evidence::files::tools::{Failure, Tools};

/// A chart can render Applications that render it again, each under a new name.
const MAX_DEPTH: usize = 10;
const MAX_RENDERS: usize = 10_000;

#[derive(Default)]
pub struct Built {
    pub sources: Vec<Source>,
    /// The files that went into what a deployer renders.
    pub deployed: HashSet<PathBuf>,
    /// The values that renders took from Secrets.
    pub secrets: Secrets,
}

/// A deployer that is not yet rendered, with the node that it is in.
struct Pending {
    parent: usize,
    deployer: Deployer,
}

struct Rendered {
    output: output::Output,
    secrets: Secrets,
    /// How many copies there are of an object that it refers to.
    choices: usize,
}

struct Build<'a> {
    options: &'a Options,
    tools: &'a Tools,
    starts: &'a [Start],
    /// The starts that are not yet read, each with the folders that its deployers name.
    waiting: Vec<(usize, Vec<PathBuf>)>,
    pending: Vec<Pending>,
    graph: Graph<'a>,
    catalog: Catalog,
    secrets: Secrets,
}

pub fn build(starts: &[Start], options: &Options, tools: &Tools) -> Built {
    let waiting = parallel::map(starts, parallel::cores(), |start| written::targets(start, options));
    let mut build = Build {
        options,
        tools,
        starts,
        waiting: waiting.into_iter().enumerate().collect(),
        pending: Vec::new(),
        graph: Graph::new(starts),
        catalog: Catalog::default(),
        secrets: Secrets::default(),
    };
    while build.step() {
        build.graph.settle();
    }
    let (sources, deployed) = build.graph.finish();
    Built { sources, deployed, secrets: build.secrets }
}

impl Build<'_> {
    /// Does the first kind of work that there is. What can supply an object comes before what refers to one.
    fn step(&mut self) -> bool {
        let is_release = |it: &Pending| it.deployer.kind == Renderable::HelmRelease;
        let is_ready = |build: &Self, it: &Pending| {
            !is_release(it)
                && flux_kustomization::is_ready(&it.deployer, &build.catalog.seen_from(it.parent, &build.graph))
        };
        self.render_pending(|build, it| is_ready(build, it) && !flux_kustomization::reads_variables(&it.deployer))
            || self.render_pending(is_ready)
            || self.read_starts(self.starts_that_nothing_deploys())
            || self.render_pending(|_, it| !is_release(it))
            || self.render_pending(|_, _| true)
            || self.read_starts(self.unused_starts().take(1).map(|(start, _)| *start).collect())
    }

    fn unused_starts(&self) -> impl Iterator<Item = &(usize, Vec<PathBuf>)> {
        self.waiting.iter().filter(|(start, _)| !self.graph.is_replaced(*start))
    }

    /// A folder that a deployer names is left to it, because only that gives it its namespace, patches and values.
    fn starts_that_nothing_deploys(&self) -> HashSet<usize> {
        let pending = self.pending.iter().filter(|it| self.graph.counts(it.parent));
        let targets =
            pending.flat_map(|it| written::targets_of(&it.deployer, &self.graph.start_of(it.parent).repository));
        let targets = Vec::from_iter(targets);
        let mut named_by = HashMap::<&Path, Vec<Option<usize>>>::new();
        targets.iter().for_each(|folder| named_by.entry(folder).or_default().push(None));
        for (start, folders) in self.unused_starts() {
            folders.iter().for_each(|folder| named_by.entry(folder).or_default().push(Some(*start)));
        }
        let is_free = |place: &usize| {
            let start = &self.starts[*place];
            let mut others = start.id.ancestors().filter_map(|folder| named_by.get(folder)).flatten();
            start.is_named || others.all(|other| *other == Some(*place))
        };
        self.unused_starts().map(|(start, _)| *start).filter(is_free).collect()
    }

    fn read_starts(&mut self, chosen: HashSet<usize>) -> bool {
        let starts = Vec::from_iter(self.waiting.extract_if(.., |(start, _)| chosen.contains(start)).map(|it| it.0));
        let outputs =
            self.side_by_side(&starts, |start| output::of_start(&self.starts[*start], self.options, self.tools));
        for (start, output) in starts.iter().zip(outputs) {
            let node = self.graph.add_start(*start, output);
            self.take_objects_of(node);
        }
        !starts.is_empty()
    }

    fn render_pending(&mut self, is_due: impl Fn(&Self, &Pending) -> bool) -> bool {
        let all = std::mem::take(&mut self.pending).into_iter();
        let (due, later): (Vec<_>, _) = all.partition(|it| self.graph.counts(it.parent) && is_due(self, it));
        self.pending = later;
        let outputs = self.side_by_side(&due, |pending| self.render_each_choice(pending));
        for (Pending { parent, deployer }, outputs) in due.iter().zip(outputs) {
            for Rendered { output, secrets, .. } in outputs {
                self.secrets.extend(&secrets);
                let node = self.graph.add_child(*parent, deployer, output);
                self.take_objects_of(node);
            }
        }
        !due.is_empty()
    }

    /// Once for each copy of the values that it refers to, so that one copy hides no fault of another.
    fn render_each_choice(&self, pending: &Pending) -> Vec<Rendered> {
        let first = self.render(pending, 0);
        let others = (1..first.choices).map(|choice| self.render(pending, choice));
        [first].into_iter().chain(others).collect()
    }

    fn render(&self, Pending { parent, deployer }: &Pending, choice: usize) -> Rendered {
        let repository = &self.graph.start_of(*parent).repository;
        let mut catalog = self.catalog.seen_from(*parent, &self.graph);
        catalog.choice = choice;
        let mut render = Render::new(self.tools, repository, deployer, catalog, &self.secrets, &self.options.namespace);
        if self.graph.depth(*parent) == 0
            && deployer.kind == Renderable::HelmRelease
            && let Some(name) = substitute::first_variable(&deployer.spec.to_string())
        {
            render.doubt(format!("${{{name}}} may be set by a Flux Kustomization that is not in the files"));
        }
        let beyond = |limit: String| Err(Failure::Broken(format!("it is beyond the limit of {limit}")));
        let result = match deployer.kind {
            _ if self.graph.depth(*parent) >= MAX_DEPTH => beyond(format!("{MAX_DEPTH} levels that deploy each other")),
            _ if self.graph.len() + choice > self.starts.len() + MAX_RENDERS => {
                beyond(format!("{MAX_RENDERS} renders"))
            }
            Renderable::FluxKustomization => flux_kustomization::render(&mut render),
            Renderable::HelmRelease => helm_release::render(&mut render),
            _ => argo::render(&mut render),
        };
        let (secrets, choices) = (std::mem::take(&mut render.secrets), render.catalog.choices.get());
        Rendered { output: output::of_deployer(render, result), secrets, choices }
    }

    /// Moves the deployers and what they can refer to out of a node.
    fn take_objects_of(&mut self, node: usize) {
        let contents = self.graph.contents(node);
        if contents.role == Role::NotRendered {
            return;
        }
        let is_taken = |object: &mut Object| match object {
            Object::Deployer(deployer) => deployer.kind.limit().is_none(),
            other => matches!(other, Object::Referent(_)),
        };
        for object in Vec::from_iter(contents.objects.extract_if(.., is_taken)) {
            match object {
                Object::Referent(referent) => self.catalog.add(node, *referent),
                // Flux and Argo CD usually deploy the very object that has them deploy the repository.
                Object::Deployer(it) if self.graph.descends_from(node, &it) => {}
                Object::Deployer(it) if self.options.excludes(it.location.in_repository().0.as_ref()) => {}
                Object::Deployer(it) => self.pending.push(Pending { parent: node, deployer: *it }),
                _ => {}
            }
        }
    }

    /// On more threads than cores, because a download only waits.
    fn side_by_side<T: Sync, R: Send>(&self, items: &[T], each: impl Fn(&T) -> R + Sync) -> Vec<R> {
        (self.options.progress)(Progress::Queued(items.len()));
        parallel::map(items, (parallel::cores() * 2).clamp(4, 16), |item| {
            let result = each(item);
            (self.options.progress)(Progress::Done);
            result
        })
    }
}
