//! `docs/reference/values.md`, from the chart's commented defaults.

use crate::{NOTE, read};

#[test]
fn the_reference_has_the_chart_s_values() {
    let values = read("deploy/chart/values.yaml");
    let page = format!(
        "# Chart values\n\n{NOTE}\n\nThese are the defaults. Helm refuses a value that is misspelt or has the wrong \
         type.\n\n```yaml\n{values}```\n"
    );
    lab::assert_generated("docs/reference/values.md", &page);
}
