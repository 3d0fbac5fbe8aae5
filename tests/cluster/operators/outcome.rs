//! What undangle did to one install.

use std::fmt;

use serde_json::Value;

use super::target_cluster::{Age, Way};

pub struct Outcome {
    pub install: String,
    pub way: Way,
    pub age: Age,
    /// The objects, in the order in which kubectl got them.
    pub sent: Vec<Value>,
    pub rejected: Vec<Value>,
    /// The lines that the installer printed for undangle's rejections.
    pub rejections: Vec<String>,
    /// The lines that the installer printed for undangle's warnings and notices.
    pub warnings: Vec<String>,
    pub way_through: Option<WayThrough>,
}

/// What got a rejected install in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WayThrough {
    SecondApply,
    PrintedCommand,
}

impl Outcome {
    /// The `NAMESPACE/SERVICE` of the `undangle allow` command with which each rejection ends.
    pub fn services_to_allow(&self) -> Vec<&str> {
        let services = self.rejections.iter().map(|line| {
            let argument = line.rsplit_once("`undangle allow ").and_then(|(_, rest)| rest.split_once('`'));
            argument.unwrap_or_else(|| panic!("a rejection names no command: {line}")).0
        });
        let mut services: Vec<_> = services.collect();
        services.sort();
        services.dedup();
        services
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({}, {} namespace)", self.install, self.way, self.age)?;
        self.rejections.iter().chain(&self.warnings).try_for_each(|line| write!(f, "\n    {line}"))
    }
}
