//! `docs/checks.md` against the registry of checks.

use undangle::judge::{Check, Severity, Stage};

use crate::read;

const HEADER: &str =
    "| Check | Severity | Admission | Continuous audit | `scan` | `lint` |\n|---|---|---|---|---|---|\n";

fn row(&check: &Check) -> String {
    let definition = check.definition();
    let cell = |stage| if definition.runs_in.contains(&stage) { " yes |" } else { " |" };
    let stages = [Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint].map(cell).concat();
    format!("| [`{check}`](#{check}) | {} |{stages}\n", definition.severity.map_or("set by the mode", Severity::id))
}

#[test]
fn the_table_comes_from_the_registry_and_each_check_has_a_section() {
    let page = read("docs/checks.md");
    let (before, rest) = page.split_once(HEADER).expect("the table's header");
    let after = &rest[rest.find("\n\n").unwrap() + 1..];
    let wanted: String = Check::ALL.iter().map(row).collect();
    lab::assert_generated("docs/checks.md", &[before, HEADER, &wanted, after].concat());
    for check in Check::ALL {
        assert!(page.contains(&format!("\n### {check}\n")), "{check} has no section");
        assert_eq!(serde_json::json!(check), check.id(), "the registry's name and the file's id differ");
    }
}
