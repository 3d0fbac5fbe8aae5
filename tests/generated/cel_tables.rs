//! The lists that the chart's CEL shares with the judge. After a change, also run `cargo xtask codegen`.

use undangle::judge::{Allowance, COMMON_KINDS, ORDERED_INSTALLERS, PLAIN_TEXT_PORTS, UNATTENDED_INSTALLERS};

fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    format!("[{}]", Vec::from_iter(names.into_iter().map(|name| format!("'{name}'"))).join(", "))
}

/// The policy sees only webhook configurations.
fn allowances(has: impl Fn(Allowance) -> bool) -> String {
    let for_webhooks = Allowance::ALL.iter().filter(|it| !matches!(it, Allowance::Installer | Allowance::EmptyCrd));
    list(for_webhooks.filter(|it| has(**it)).map(|it| it.id()))
}

#[test]
fn the_chart_has_the_judge_s_tables() {
    let kinds = COMMON_KINDS.map(|(plural, kind, _)| format!("'{plural}': '{kind}'"));
    let tables = [
        ("allowancesInStrict", allowances(Allowance::holds_in_strict)),
        ("otherAllowances", allowances(|it| !it.holds_in_strict())),
        ("allowancesThatExpectTheService", allowances(Allowance::expects_the_service)),
        ("orderedInstallers", list(ORDERED_INSTALLERS)),
        ("unattendedInstallers", list(UNATTENDED_INSTALLERS.into_iter().filter(|it| !it.ends_with('*')))),
        ("unattendedPrefixes", list(UNATTENDED_INSTALLERS.into_iter().filter_map(|it| it.strip_suffix('*')))),
        ("kinds", format!("{{{}}}", kinds.join(", "))),
        ("clusterScopedKinds", list(COMMON_KINDS.into_iter().filter(|it| !it.2).map(|it| it.0))),
        ("plainTextPorts", format!("{PLAIN_TEXT_PORTS:?}")),
    ];
    let mut template = "{{/* Generated from src/judge by tests/generated. Do not edit. */}}\n".to_owned();
    for (name, value) in tables {
        template += &format!("\n{{{{- define \"undangle.table.{name}\" -}}}}\n{value}\n{{{{- end }}}}\n");
    }
    lab::assert_generated("deploy/chart/templates/_tables.tpl", &template);
}
