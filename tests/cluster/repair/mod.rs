//! `undangle fix` and `undangle restore`.

mod choices;
mod json;
mod left_unblocked;
mod not_gone;
mod outages;
mod relay;
mod safety;
mod saved_resources;
mod search;
pub mod support;
mod unblock;
mod undo;

use lab::Cluster;

#[test]
fn only_what_is_gone_is_removed_and_what_is_named_is_unblocked() {
    let scenarios = [not_gone::SCENARIOS, outages::SCENARIOS, unblock::SCENARIOS, saved_resources::SCENARIOS];
    support::side_by_side(&Cluster::start(), &scenarios.concat());
}
