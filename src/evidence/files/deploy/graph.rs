//! What was rendered from what, and which of it counts.
//!
//! A file or folder that a deployer renders counts only as rendered by that deployer, and no longer by itself.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::output::Output;
use crate::evidence::files::gitops::Deployer;
use crate::evidence::files::object::Contents;
use crate::evidence::files::renderable::Renderable;
use crate::evidence::files::search::Start;
use crate::evidence::files::source::Source;

/// Starts that replace each other in a circle might never settle.
const ROUNDS: usize = 20;

/// A deployer of the same name with other paths is another one, for another cluster.
#[derive(Clone, PartialEq)]
struct Identity {
    kind: Renderable,
    name: String,
    paths: Vec<Value>,
}

impl Identity {
    fn of(deployer: &Deployer) -> Self {
        let sources = [&deployer.spec].into_iter().chain(deployer.argo_sources());
        Self { kind: deployer.kind, name: deployer.full_name(), paths: sources.map(|it| it["path"].clone()).collect() }
    }
}

struct Node {
    start: usize,
    /// The deployers that lead to it from its start, each with the node that it rendered.
    deployers: Vec<(usize, Identity)>,
    source: Source,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Own,
    /// It is part of what one of its own deployers renders, which is this node.
    DeploysItself(usize),
    /// It is part of what another start leads to.
    Replaced,
}

pub struct Graph<'a> {
    starts: &'a [Start],
    standings: Vec<Standing>,
    nodes: Vec<Node>,
    /// For each file, the nodes that it went into.
    users: HashMap<PathBuf, Vec<usize>>,
}

impl<'a> Graph<'a> {
    pub fn new(starts: &'a [Start]) -> Self {
        Self { starts, standings: vec![Standing::Own; starts.len()], nodes: Vec::new(), users: HashMap::new() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn add_start(&mut self, start: usize, output: Output) -> usize {
        self.add(start, Vec::new(), self.starts[start].id.clone(), output)
    }

    pub fn add_child(&mut self, parent: usize, deployer: &Deployer, output: Output) -> usize {
        let (parent, node) = (&self.nodes[parent], self.len());
        let deployers = [&parent.deployers[..], &[(node, Identity::of(deployer))]].concat();
        self.add(parent.start, deployers, parent.source.position.join(node.to_string()), output)
    }

    fn add(&mut self, start: usize, deployers: Vec<(usize, Identity)>, position: PathBuf, output: Output) -> usize {
        let node = self.len();
        output.used.into_iter().for_each(|file| self.users.entry(file).or_default().push(node));
        self.nodes.push(Node { start, deployers, source: Source { position, ..output.source } });
        node
    }

    pub fn start_of(&self, node: usize) -> &'a Start {
        &self.starts[self.nodes[node].start]
    }

    pub fn position(&self, node: usize) -> &Path {
        &self.nodes[node].source.position
    }

    pub fn contents(&mut self, node: usize) -> &mut Contents {
        &mut self.nodes[node].source.contents
    }

    pub fn depth(&self, node: usize) -> usize {
        self.nodes[node].deployers.len()
    }

    pub fn descends_from(&self, node: usize, deployer: &Deployer) -> bool {
        self.nodes[node].deployers.iter().any(|(_, own)| *own == Identity::of(deployer))
    }

    pub fn is_replaced(&self, start: usize) -> bool {
        self.standings[start] == Standing::Replaced
    }

    pub fn counts(&self, node: usize) -> bool {
        match self.standings[self.nodes[node].start] {
            Standing::Own => true,
            Standing::DeploysItself(whole) => self.nodes[node].deployers.iter().any(|(own, ..)| *own == whole),
            Standing::Replaced => false,
        }
    }

    /// Works out anew which starts count, since what replaced one may itself have been replaced.
    pub fn settle(&mut self) {
        for _ in 0..ROUNDS {
            let before = self.standings.clone();
            (0..self.starts.len()).for_each(|start| self.standings[start] = self.standing(start));
            if self.standings == before {
                break;
            }
        }
    }

    fn standing(&self, start: usize) -> Standing {
        let users = || self.users.get(&self.starts[start].id).into_iter().flatten().copied();
        let is_own = |node: &usize| self.nodes[*node].start == start;
        if !self.starts[start].is_named && users().any(|node| !is_own(&node) && self.counts(node)) {
            return Standing::Replaced;
        }
        let whole = users().filter(is_own).find_map(|node| Some(self.nodes[node].deployers.first()?.0));
        whole.map_or(Standing::Own, Standing::DeploysItself)
    }

    /// The sources that count, in the order of their starts, and the files that deployers among them used.
    pub fn finish(self) -> (Vec<Source>, HashSet<PathBuf>) {
        let counts = Vec::from_iter((0..self.len()).map(|node| self.counts(node)));
        let is_deployed = |users: &Vec<usize>| users.iter().any(|node| counts[*node] && self.depth(*node) > 0);
        let deployed =
            self.users.iter().filter(|(_, users)| is_deployed(users)).map(|(file, _)| file.clone()).collect();
        let mut nodes = Vec::from_iter(self.nodes.into_iter().zip(counts).filter(|(_, counts)| *counts));
        nodes.sort_by_key(|(node, _)| node.start);
        (nodes.into_iter().map(|(node, _)| node.source).collect(), deployed)
    }
}
