//! `--baseline` and `--write-baseline`.

use std::fs;

use super::repository::environments;
use super::*;

/// As version 1 stores the finding of [`webhook`]. Every later release must read this.
const STORED: &str = r#"{
  "format": "undangle-lint-baseline",
  "version": 1,
  "findings": [
    {"kind":"ValidatingWebhookConfiguration","name":"ledger","webhook":"validate.bank.example","check":"service-missing","service":"bank/ledger-webhook","port":443,"severity":"error"}
  ]
}
"#;

fn against(baseline: &str, manifest: &str) -> Output {
    lint_in(&folder(&[("known.json", baseline), ("moved/here.yaml", manifest)]), "-o json --baseline known.json .")
}

#[test]
fn the_file_is_the_same_whatever_the_order_of_the_manifests() {
    let written = |manifest: &str| {
        let tree = folder(&[("hook.yaml", manifest)]);
        assert_has(&lint_in(&tree, "--write-baseline known.json .").success().stderr, "Wrote ");
        assert_has(&lint_in(&tree, "--baseline known.json .").success().stdout, "no new findings");
        fs::read_to_string(tree.path().join("known.json")).unwrap()
    };
    assert_eq!(written(webhook()), STORED);
    assert_eq!(written(&[3, 1, 0, 2].map(|place| document(REFERENCES, place)).join("\n---\n")), written(REFERENCES));
}

#[test]
fn only_a_new_or_worse_finding_fails() {
    let moved = against(STORED, &format!("# a new comment\n\n{}", webhook())).success();
    assert_eq!((found(&moved), &moved.json()["baselined"]), (vec![], &1.into()));
    let windows = format!("\u{feff}{}", STORED.replace('\n', "\r\n"));
    assert_eq!(found(&against(&windows, webhook())), NONE);

    assert_eq!(column(&against(STORED, REFERENCES).exits(1), "findings", "name").len(), 3);
    assert_eq!(found(&against(STORED, &edit(webhook(), "ledger-webhook", "other"))), ["error service-missing"]);
    assert_eq!(found(&against(STORED, &[webhook(); 2].join("\n---\n"))), ["error service-missing"]);
    assert_eq!(found(&against(&edit(STORED, "error", "warning"), webhook())), ["error service-missing"]);
    let milder = edit(webhook(), "  - name: validate", "  - failurePolicy: Ignore\n    name: validate");
    assert_eq!(found(&against(STORED, &milder)), NONE);

    let fixed = against(STORED, &[webhook(), BACKEND].join("\n---\n")).success();
    assert_has(&column(&fixed, "notes", "message")[0], "did not find 1 of the baseline's findings");
}

#[test]
fn a_finding_is_known_only_in_its_own_path() {
    let tree = environments();
    lint_in(&tree, "--write-baseline known.json --each dev prod").success();
    lint_in(&tree, "--baseline known.json --each ./prod/").success();
    assert_has(&lint_in(&tree, "--baseline known.json prod").exits(2).stderr, "it was written with --each");
    fs::remove_file(tree.path().join("dev/backend.yaml")).unwrap();
    let report = lint_in(&tree, "-o json --baseline known.json --each dev prod").exits(1);
    assert_eq!(column(&report, "findings", "path"), ["dev"]);
}

#[test]
fn a_baseline_that_cannot_be_used_is_an_error() {
    for (baseline, cause) in [
        (&*edit(STORED, "\"version\": 1", "\"version\": 2"), "it has version 2"),
        (&edit(STORED, "    {", "<<<<<<< HEAD\n    {"), "line 5"),
        (&edit(STORED, ",\"port\":443", ""), "missing field `port`"),
        ("", "--write-baseline did not write it"),
    ] {
        assert_has(&against(baseline, webhook()).exits(2).stderr, cause);
    }
    assert_has(&lint_in(&environments(), "--baseline absent.json .").exits(2).stderr, "the baseline absent.json");
}

#[test]
fn writing_loses_neither_a_manifest_nor_the_last_complete_baseline() {
    let tree = folder(&[("known.json", STORED), ("backend.yaml", BACKEND), ("broken.yaml", "kind: Service\nspec: [")]);
    assert_has(&lint_in(&tree, "--write-baseline known.json .").exits(2).stderr, "was not written");
    assert_has(&lint_in(&tree, "--write-baseline backend.yaml backend.yaml").exits(2).stderr, "is not a baseline");
    let read = |name| fs::read_to_string(tree.path().join(name)).unwrap();
    assert_eq!([read("known.json"), read("backend.yaml")], [STORED, BACKEND]);

    lint_in(&tree, "--write-baseline known.json backend.yaml").success();
    assert_eq!(found(&against(&read("known.json"), webhook())), ["error service-missing"]);
}
