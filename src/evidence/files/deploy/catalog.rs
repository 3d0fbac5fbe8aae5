//! The Flux sources, ConfigMaps and Secrets that have come up so far.

use std::collections::HashMap;

use super::graph::Graph;
use crate::evidence::files::gitops::Referent;
use crate::evidence::files::repository::shared_depth;
use crate::evidence::files::yaml::json::Fields;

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
        View { catalog: self, graph, node }
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    catalog: &'a Catalog,
    graph: &'a Graph<'a>,
    node: usize,
}

impl<'a> View<'a> {
    /// The nearest definition: each cluster of a repository may have its own.
    pub fn find(&self, kind: &str, namespace: &str, name: &str) -> Option<&'a Referent> {
        let all = self.catalog.0.get(&[kind, namespace, name].map(String::from))?;
        let nearness = |node: usize| shared_depth(self.graph.position(node), self.graph.position(self.node));
        all.iter().filter(|(node, _)| self.graph.counts(*node)).max_by_key(|(node, _)| nearness(*node)).map(|it| &it.1)
    }
}
