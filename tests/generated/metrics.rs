//! `docs/reference/metrics.md`, from the server's registry.

use undangle::guard::metrics::{Description, Metrics};

use crate::NOTE;

const INTRODUCTION: &str = "\
No label holds the name of an object. Only the leader serves the audit's metrics, or every replica while none can write
the Lease. `deploy/observe` has none for reviews, canaries, its own certificate or the index's age.";

#[test]
fn the_reference_has_every_metric() {
    let mut page = format!("# Metrics\n\n{NOTE}\n\n{INTRODUCTION}\n\n");
    for Description { name, kind, help } in Metrics::new("warn").descriptions() {
        let ending = if kind == "counter" { "_total" } else { "" };
        page += &format!("- `undangle_{name}{ending}`, {kind}: {help}.\n");
    }
    lab::assert_generated("docs/reference/metrics.md", &page);
}
