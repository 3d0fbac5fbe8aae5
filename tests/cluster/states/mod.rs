//! Every command gives a reference the same state, and that state is what real requests meet.

mod cases;
mod grace;
mod matrix;
mod real_calls;
mod unverified;

use lab::{Cluster, ClusterOptions};

use crate::repair::support::side_by_side;

#[test]
fn a_dry_run_is_safe_and_what_it_cannot_show_is_unverified() {
    let cluster = Cluster::start_with(ClusterOptions { audit_log: true, ..ClusterOptions::default() });
    // These scan the whole cluster.
    unverified::under_a_role_that_only_reads(&cluster);
    real_calls::a_webhook_for_everything_gets_no_secret(&cluster);
    side_by_side(&cluster, &[real_calls::SCENARIOS, unverified::SCENARIOS, grace::SCENARIOS].concat());
}
