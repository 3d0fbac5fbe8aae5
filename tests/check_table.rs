//! `docs/checks.md` against the registry of checks.

use std::fs;

use undangle::judge::{Check, Severity, Stage};

const HEADER: &str =
    "| Check | Severity | Admission | Continuous audit | `scan` | `lint` |\n|---|---|---|---|---|---|\n";

fn row(&check: &Check) -> String {
    let definition = check.definition();
    let cell = |stage| if definition.runs_in.contains(&stage) { " yes |" } else { " |" };
    let stages = [Stage::Admission, Stage::Audit, Stage::Scan, Stage::Lint].map(cell).concat();
    format!("| [`{check}`](#{check}) | {} |{stages}\n", definition.severity.map_or("set by the mode", Severity::id))
}

/// `INSTA_UPDATE=always` rewrites the table, as it does the snapshots.
#[test]
fn the_table_comes_from_the_registry_and_each_check_has_a_section() {
    let path = lab::repository("docs/checks.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(HEADER).expect("the table's header");
    let (rows, after) = rest.split_at(rest.find("\n\n").unwrap() + 1);
    let wanted: String = Check::ALL.iter().map(row).collect();
    if std::env::var("INSTA_UPDATE").is_ok_and(|value| value == "always") {
        fs::write(path, [before, HEADER, &wanted, after].concat()).unwrap();
    } else {
        assert_eq!(rows, wanted, "to rewrite it: INSTA_UPDATE=always cargo test --test check_table");
    }
    for check in Check::ALL {
        assert!(page.contains(&format!("\n### {check}\n")), "{check} has no section");
        assert_eq!(serde_json::json!(check), check.id(), "the registry's name and the file's id differ");
    }
}
