//! A repository with several environments, overlays and charts, as it is on disk.

use serde_json::json;

use super::*;

/// `prod` lacks the Service that `dev` has.
pub fn environments() -> TempDir {
    folder(&[("dev/hook.yaml", webhook()), ("dev/backend.yaml", BACKEND), ("prod/hook.yaml", webhook())])
}

pub const PORT_PATCH: &str = "\
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: ledger}
webhooks:
  - name: validate.bank.example
    clientConfig:
      service: {port: 443}
";

#[test]
fn each_path_is_a_cluster_of_its_own() {
    let tree = environments();
    let note = &column(&lint_in(&tree, "-o json .").exits(1), "notes", "message")[0];
    assert_has(note, "ValidatingWebhookConfiguration ledger is defined twice, at dev/hook.yaml:5 and prod/hook.yaml:5");
    assert_has(&lint_in(&tree, ".").stdout, "undangle lint --each");
    assert_has(&lint_in(&tree, "-o github .").stdout, "::notice title=undangle::Validating");

    let report = lint_in(&tree, "-o json --each dev ./prod/ prod").exits(1);
    assert_eq!([column(&report, "findings", "path"), column(&report, "notes", "message")], [vec!["prod"], vec![]]);
    let counts = |path, errors| json!({"path": path, "references": 1, "errors": errors, "warnings": 0, "problems": 0});
    assert_eq!(report.json()["paths"], json!([counts("dev", 0), counts("prod", 1)]));

    let shown = lint_in(&tree, "--each dev prod absent").exits(2).stdout;
    assert_has(&shown, "[dev] Checked 1 reference among 3 objects in 2 files: no findings");
    assert_has(&shown, "error[service-missing]: [prod] Validating");
    assert!(shown.ends_with("in 3 paths: 1 error; 2 URLs unchecked; not fully checked: absent\n"), "{shown}");
    assert_has(&lint_in(&tree, "-o github --each dev prod").stdout, "service-missing::[prod] service-missing");
    let sarif = lint_in(&tree, "-o sarif --each dev prod").exits(1).json();
    assert_eq!(sarif["runs"][0]["results"][0]["properties"], json!({"path": "prod"}));
}

#[test]
fn exclude_leaves_out_files_and_folders() {
    let tree = folder(&[("app/backend.yaml", BACKEND), ("app/tests/data/bad.yaml", "kind: Service\nspec: [broken")]);
    for glob in ["tests", "tests/", "./app/tests/**", "bad.*", "app/*/data", "**/data/*.yaml", "{tests,docs}"] {
        lint_in(&tree, &format!("--exclude {glob} .")).success();
        lint_in(&tree, &format!("--exclude {glob} app/backend.yaml app/tests/data/bad.yaml")).success();
        lint().args(["--exclude", glob]).arg(tree.path()).run().success();
    }
    for glob in ["test", "app/bad.yaml", "app/*/bad.yaml"] {
        assert_has(&lint_in(&tree, &format!("--exclude {glob} .")).exits(2).stderr, "broken YAML");
    }
    assert_has(&lint_in(&tree, "--exclude [ .").exits(2).stderr, "unclosed character class");
    assert_has(&lint_in(&tree, "--exclude app --each app").exits(2).stderr, "nothing to check");
    lint_in(&environments(), "--each dev prod --exclude prod/**").success();
}

#[test]
fn a_chart_is_counted_and_if_it_is_named_is_an_error() {
    let chart = [
        ("chart/Chart.yaml", "apiVersion: v2\nname: ledger"),
        ("chart/templates/service.yaml", "{{- if .Values.on }}\nkind: Service\n{{- end }}"),
        ("chart/crds/accounts.yaml", document(REFERENCES, 2)),
        ("plain/templates/hook.yaml", webhook()),
    ];
    let tree = folder(&chart);
    let alone = lint_in(&tree, "chart").exits(2).stdout;
    assert_has(&alone, "Pass --build");
    assert!(alone.ends_with("; 1 Helm chart not rendered\n"), "{alone}");
    let all = check_folder(&tree).exits(1);
    assert_eq!(column(&all, "findings", "file"), ["plain/templates/hook.yaml"]);
    assert_eq!(all.json()["unrendered"], 1);
    assert_has(&lint_in(&tree, "chart/templates").exits(2).stderr, "unrendered Helm template");
}

#[test]
fn a_patch_is_never_judged_as_a_whole_object() {
    let renamed = edit(PORT_PATCH, "port: 443", "name: renamed");
    let extra_port = edit(document(BACKEND, 0), "port: 443", "port: 80");
    for list in [
        "patches: [{path: p/hook.yaml}, {path: p/service.yaml}]",
        "patchesStrategicMerge: [p/hook.yaml, p/service.yaml]",
    ] {
        let tree = folder(&[
            ("base/all.yaml", &format!("{}\n---\n{BACKEND}", webhook())),
            ("prod/kustomization.yaml", &format!("resources: [../base]\n{list}")),
            ("prod/p/hook.yaml", &renamed),
            ("prod/p/service.yaml", &extra_port),
        ]);
        let report = check_folder(&tree);
        assert_eq!(found(&report), NONE);
        let notes = column(&report, "notes", "message");
        assert!(notes.len() == 2 && notes[1].starts_with("1 kustomization was not rendered"), "{notes:?}");
        assert_eq!(found(&lint_in(&tree, "-o json base prod/p/hook.yaml prod/p/service.yaml")), NONE);
    }

    let unlisted = check_folder(&folder(&[("patch.yaml", PORT_PATCH)]));
    assert_eq!(found(&unlisted), NONE);
    assert_has(&column(&unlisted, "notes", "message")[0], "taken for a patch");
    let mistyped = folder(&[("hook.yaml", &edit(PORT_PATCH, "port: 443", "nmae: hook"))]);
    assert_eq!(found(&check_folder(&mistyped)), ["error service-missing"]);
    assert_eq!(found(&check(&[PORT_PATCH])), ["error service-missing"], "what is piped in is rendered already");
}

#[test]
fn piped_helm_output_names_the_template() {
    let (template, crds) = ("ledger/templates/hook.yaml", "ledger/crds/all.yaml");
    let crd = document(REFERENCES, 2);
    let input = format!(
        "---\n# Source: {crds}\n{crd}\n---\n{}\n---# Source: {template}\n{}\n---\n{}",
        edit(crd, "accounts", "loans"),
        webhook(),
        document(REFERENCES, 3),
    );
    let report = |format| lint().args(["-o", format, "-"]).run_with(&input).exits(1);
    let sources = Vec::from_iter(findings(&report("json")).iter().map(|it| it["source"].clone()));
    assert_eq!(json!(sources), json!([crds, crds, template, null]));
    assert_eq!(column(&report("json"), "findings", "file"), ["<stdin>"; 4]);
    assert_has(&report("text").stdout, &format!("= note: rendered from {template}\n"));
    assert_has(&report("github").stdout, &format!("::error file={template},line=1,"));
    let place = &report("sarif").json()["runs"][0]["results"][2]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], template);

    // Saved output is a file that a pull request can show.
    let saved = lint_in(&folder(&[("saved.yaml", &input)]), "-o github .").stdout;
    assert!(saved.starts_with("::error file=saved.yaml,line=24,") && saved.contains(template), "{saved}");
}
