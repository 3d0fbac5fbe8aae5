//! PodDisruptionBudgets.

use serde::Deserialize;

use super::scope::LabelSelector;
use crate::cluster::Meta;
use crate::judge::{Labels, Selector};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct BudgetObject {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
struct Spec {
    selector: Option<LabelSelector>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: u64,
    disruptions_allowed: usize,
    current_healthy: usize,
    expected_pods: usize,
}

#[derive(Clone, Debug)]
pub struct Budget {
    pub name: String,
    selector: Selector,
    /// How many evictions it allows now. `None` until its controller has seen its latest version.
    pub allowed: Option<usize>,
    /// It allows none although every pod is healthy, so waiting does not help.
    pub never_allows_any: bool,
}

impl BudgetObject {
    /// `None` without a selector: it then covers no pod, while an empty selector covers all.
    pub fn budget(self) -> Option<Budget> {
        let is_current = self.status.observed_generation >= self.metadata.generation;
        Some(Budget {
            never_allows_any: is_current
                && self.status.disruptions_allowed == 0
                && self.status.current_healthy >= self.status.expected_pods,
            name: self.metadata.name,
            selector: self.spec.selector?.selector(),
            allowed: is_current.then_some(self.status.disruptions_allowed),
        })
    }
}

impl Budget {
    pub fn covers(&self, pod_labels: &Labels) -> bool {
        self.selector.iter().all(|requirement| requirement.holds_for(pod_labels))
    }
}
