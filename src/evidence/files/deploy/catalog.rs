//! The Flux sources, ConfigMaps and Secrets that have come up so far.

use std::cell::Cell;
use std::collections::HashMap;

use super::graph::Graph;
use crate::evidence::files::gitops::Referent;
use crate::evidence::files::repository::shared_depth;
use crate::evidence::files::yaml::json::Fields;

const CONTENT: [&str; 3] = ["data", "stringData", "spec"];

/// By kind, namespace and name, each definition with the node that it is in.
#[derive(Default)]
pub struct Catalog(HashMap<[String; 3], Vec<(usize, Referent)>>);

impl Catalog {
    pub fn add(&mut self, node: usize, referent: Referent) {
        // An ArtifactGenerator is referred to by the ExternalArtifacts that it makes.
        let made = referent.object["spec"]["artifacts"].items().iter().filter_map(|it| it["name"].text());
        for name in made {
            let key = ["ExternalArtifact", &referent.namespace, name].map(String::from);
            self.0.entry(key).or_default().push((node, referent.clone()));
        }
        let key = [&referent.kind, &referent.namespace, &referent.name].map(String::clone);
        self.0.entry(key).or_default().push((node, referent));
    }

    pub fn seen_from<'a>(&'a self, node: usize, graph: &'a Graph<'a>) -> View<'a> {
        View { catalog: self, graph, node, choice: 0, choices: Cell::new(1) }
    }
}

pub struct View<'a> {
    catalog: &'a Catalog,
    graph: &'a Graph<'a>,
    node: usize,
    /// Which to take of several definitions that differ and are equally near.
    pub choice: usize,
    /// The most that there have been of those.
    pub choices: Cell<usize>,
}

impl<'a> View<'a> {
    /// The nearest definition: each cluster of a repository may have its own.
    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> Option<&'a Referent> {
        let all = self.catalog.0.get(&[kind, namespace, name].map(String::from))?;
        let nearness = |node: usize| shared_depth(self.graph.position(node), self.graph.position(self.node));
        let counting = || all.iter().rev().filter(|(node, _)| self.graph.counts(*node));
        let best = counting().map(|(node, _)| nearness(*node)).max()?;
        let mut nearest = Vec::<&(usize, Referent)>::new();
        for one in counting().filter(|(node, _)| nearness(*node) == best) {
            let says_the_same = |other: &Referent| CONTENT.iter().all(|key| other.object[key] == one.1.object[key]);
            if !nearest.iter().any(|(node, other)| *node == one.0 || says_the_same(other)) {
                nearest.push(one);
            }
        }
        self.choices.set(self.choices.get().max(nearest.len()));
        Some(&nearest[self.choice.min(nearest.len() - 1)].1)
    }
}
