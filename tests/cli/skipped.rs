//! What `lint` does not check, it says; and what the user names, it checks.

use lab::Program;

use super::build::build;
use super::repository::{PORT_PATCH, environments};
use super::*;

const MISSING: [&str; 1] = ["error service-missing"];
const CHART: &str = "apiVersion: v2\nname: app\nversion: 1.0.0\n";

fn built(tree: &TempDir, arguments: &str) -> Output {
    build(tree, Program::Helm3, &format!("-o json {arguments}"))
}

fn notes(output: &Output) -> String {
    column(output, "notes", "message").join("\n")
}

#[test]
fn a_manifest_that_a_render_leaves_out_is_noted_or_if_named_checked() {
    let tree = folder(&[
        ("k/kustomization.yaml", "resources: [backend.yaml]"),
        ("k/backend.yaml", &edit(BACKEND, "namespace: bank", "namespace: shop")),
        ("k/prod/hook.yaml", webhook()),
        ("c/Chart.yaml", CHART),
        ("c/values.yaml", "a: 1"),
        ("c/templates/hook.yaml", webhook()),
        ("c/extra/backend.yaml", BACKEND),
    ]);
    let shown = build(&tree, Program::Helm3, "k").success().stdout;
    assert_has(&shown, "as a resource or template: k/prod/hook.yaml.");
    assert_has(&shown, "in 1 rendered folder: no findings; 1 file not checked");
    for paths in ["k k/prod", "k/prod k", "k k/prod/hook.yaml"] {
        let report = built(&tree, paths);
        assert_eq!(found(&report), MISSING, "{paths}");
        assert_eq!(notes(&report), "");
    }
    let chart = built(&tree, "c");
    assert_eq!(found(&chart), MISSING, "a Service that the chart does not install");
    assert_has(&notes(&chart), "template: c/extra/backend.yaml. ");
}

#[test]
fn a_base_is_rendered_if_it_is_named_or_in_a_cycle() {
    let tree = folder(&[
        ("b/prod/kustomization.yaml", "resources: [hook.yaml]"),
        ("b/prod/hook.yaml", webhook()),
        ("b/dev/kustomization.yaml", "resources: [../prod, backend.yaml]"),
        ("b/dev/backend.yaml", BACKEND),
        ("pair/a/kustomization.yaml", "resources: [../b]"),
        ("pair/b/kustomization.yaml", "resources: [../a]"),
        ("own/k/kustomization.yaml", "resources: [.]"),
    ]);
    assert_eq!(built(&tree, "b/prod b/dev").json()["references"], 2);
    assert_has(&notes(&built(&tree, "b").success()), "that includes it: b/prod.");
    for cycle in ["pair", "own"] {
        let output = build(&tree, Program::Helm3, &format!("b {cycle}")).exits(2);
        assert_has(&output.stdout, "cycle detected");
        assert!(output.stderr.contains("kubectl failed") && !output.stderr.contains("cycle"), "{output}");
        assert_has(&built(&tree, cycle).exits(2).stderr, "cycle detected");
    }
}

#[test]
fn naming_the_file_of_a_kustomization_or_chart_is_naming_its_folder() {
    let tree = folder(&[
        ("kustomization.yaml", "resources: [hook.yaml, backend.yaml]\npatches: [{path: patch.yaml}]"),
        ("hook.yaml", webhook()),
        ("backend.yaml", BACKEND),
        ("patch.yaml", &edit(PORT_PATCH, "443", "9443")),
        ("c/Chart.yaml", CHART),
        ("c/templates/hook.yaml", webhook()),
    ]);
    let files = "backend.yaml hook.yaml kustomization.yaml patch.yaml";
    assert_eq!(found(&built(&tree, files)), ["error port-missing"]);
    assert_eq!(found(&built(&tree, "c/Chart.yaml")), MISSING);
    let unbuilt = lint_in(&tree, &format!("-o json c/Chart.yaml {files}")).exits(2);
    assert_eq!(unbuilt.json()["unrendered"], 2);
    assert_has(&notes(&unbuilt), "lists it as a patch: patch.yaml.");
}

#[test]
fn with_each_a_path_that_has_nothing_to_check_is_a_note() {
    let tree = folder(&[
        ("README.md", "# Clusters\n\n`a`: [b\n"),
        ("Makefile", "all:\n\tundangle lint: a: b\n"),
        ("library/Chart.yaml", &format!("{CHART}type: library")),
        ("library/crds/accounts.yaml", document(REFERENCES, 2)),
        ("component/kustomization.yaml", "kind: Component\npatches: [{path: patch.yaml}]"),
        ("component/patch.yaml", PORT_PATCH),
        ("off/Chart.yaml", CHART),
        ("prod/backend.yaml", BACKEND),
        ("failed.out", ""),
    ]);
    let empty = "README.md Makefile library component off";
    let report = built(&tree, &format!("--each {empty} prod")).success();
    assert_eq!(notes(&report).matches("holds no Kubernetes object").count(), 5, "{report}");
    assert!(!notes(&report).contains("patch.yaml"), "{report}");
    built(&tree, &format!("--each {empty}")).exits(2);
    built(&tree, "--each prod failed.out").exits(2);
    assert_has(&notes(&lint_in(&tree, "-o json prod library")), "cannot be rendered on its own: library.");
}

#[test]
fn a_subchart_is_rendered_with_its_parent_and_annotated_in_a_file_that_exists() {
    let sub = edit(CHART, "app", "sub");
    let depends = |on| format!("{CHART}dependencies: [{{name: sub, version: 1.0.0, {on}}}]");
    let tree = folder(&[
        ("local/app/Chart.yaml", &depends("repository: 'file://../sub'")),
        ("local/sub/Chart.yaml", &sub),
        ("local/sub/templates/hook.yaml", webhook()),
        ("alias/Chart.yaml", &depends("alias: other")),
        ("alias/charts/sub/Chart.yaml", &sub),
        ("alias/charts/sub/templates/hook.yaml", webhook()),
    ]);
    let mut helm = Command::new(Program::Helm3.path());
    helm.env("HOME", tree.path()).current_dir(&tree).args(["package", "local/sub", "-d", "local/app/charts"]);
    helm.run().success();
    for (path, file) in [("local", "local/app/Chart.yaml"), ("alias", "alias/Chart.yaml")] {
        let shown = build(&tree, Program::Helm3, &format!("-o github {path}")).exits(1).stdout;
        assert_has(&shown, &format!("::error file={file},line=1,"));
        assert_has(&shown, "/templates/hook.yaml");
        assert_has(&shown, "Checked 1 reference:");
    }
}

#[test]
fn a_patch_is_known_by_its_transformer_or_by_what_it_lacks_and_a_resource_is_none() {
    let transformer = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: patch.yaml}";
    let (whole, fragment) = (edit(webhook(), "ledger-webhook", "other"), edit(PORT_PATCH, "port: 443", "name: other"));
    let check = |kustomization: &str, patch: &str| {
        check_folder(&folder(&[("kustomization.yaml", kustomization), ("t.yaml", transformer), ("patch.yaml", patch)]))
    };
    for list in ["transformers: [t.yaml]", &format!("transformers: ['{transformer}']")] {
        assert_has(&notes(&check(list, &whole).success()), "lists it as a patch: patch.yaml.");
    }
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.b.c},
      spec: {conversion: {strategy: Webhook, webhook: {clientConfig: {service: {name: other}}}}}}";
    for patch in [&fragment, crd] {
        assert_has(&notes(&check("#patches: [{path: patch.yaml}]", patch).success()), "taken for a patch");
    }
    assert_eq!(found(&check("resources: []", &whole)), MISSING);
    assert_eq!(found(&check("resources: [patch.yaml]", &fragment)), MISSING);
    assert_eq!(found(&check("resources: [patch.yaml]\npatches: [{path: patch.yaml}]", &whole)), MISSING);
}

#[test]
fn a_file_that_does_not_parse_is_an_error_only_if_it_names_a_checked_kind_or_is_named() {
    let (helmfile, manifest) =
        ("releases:\n{{ range .Values.all }}\n- a\n{{ end }}", edit(BACKEND, "bank", "{{ .A }}"));
    let tree = folder(&[
        ("ok/sound.yaml", &format!("{}\n---\n{BACKEND}", webhook())),
        ("ok/c/Chart.yaml", CHART),
        ("ok/c/files/a.yaml", &manifest),
        ("ok/1.yaml", helmfile),
        ("ok/2.yaml", "pools:\n  {% for pool in pools %}\n  - a\n"),
        ("ok/3.json", "{// a comment\n\"a\": [}"),
        ("ok/4.yaml", "controller:\n  kind: Deployment\n  name: {{ .Name }}"),
        ("ok/5.yaml", "\0"),
        ("bad/service.yaml", &manifest),
        ("bad/release.json", r#"{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease""#),
    ]);
    let said = notes(&lint_in(&tree, "-o json ok").success());
    assert_has(&said, "that lint checks: ok/1.yaml, ok/2.yaml, ok/3.json, ok/4.yaml, ok/5.yaml.");
    assert_has(&said, "a template in a chart's folder: ok/c/files/a.yaml.");
    assert_eq!(
        column(&lint_in(&tree, "-o json .").exits(2), "problems", "file"),
        ["bad/release.json", "bad/service.yaml"]
    );
    assert_has(&lint_in(&tree, "ok/1.yaml").exits(2).stderr, "--exclude");
}

#[test]
fn the_service_of_a_test_or_delete_hook_serves_only_such_hooks() {
    let annotated = |text: &str, hook| edit(text, "metadata:\n", &format!("metadata:\n  annotations: {{{hook}}}\n"));
    let (service, pods) = (document(BACKEND, 0), document(BACKEND, 1));
    for hook in [
        "helm.sh/hook: test",
        "helm.sh/hook: 'pre-delete, post-delete'",
        "argocd.argoproj.io/hook: PostDelete",
        "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded",
    ] {
        let report = check(&[webhook(), &annotated(service, hook), pods]);
        assert_eq!(found(&report), MISSING, "{hook}");
        assert_has(&notes(&report), "does not exist after an install: bank/ledger-webhook at <stdin>:");
        assert_eq!(found(&check(&[&annotated(webhook(), hook), &annotated(service, hook), pods])), NONE);
    }
    assert_eq!(found(&check(&[webhook(), &annotated(service, "helm.sh/hook: 'pre-install,test'"), pods])), NONE);
}

#[test]
fn advice_fits_the_input_and_the_flags() {
    let tree = environments();
    assert_has(&notes(&lint_in(&tree, "-o json --each .")), "pass each cluster's folder");
    assert!(notes(&check(&[webhook(), webhook()])).ends_with("hide an error in the other."));

    let nameless = check(&[PORT_PATCH]).exits(1).stdout;
    assert!(nameless.contains("the reference has no Service name") && !nameless.contains("default/"), "{nameless}");

    let sound = edit(&format!("{}\n---\n{BACKEND}", webhook()), "ledger", "other");
    let tree = folder(&[("c/Chart.yaml", CHART), ("c/templates/hook.yaml", webhook()), ("sound.yaml", &sound)]);
    built(&tree, "--write-baseline .known.json .").success();
    let stale = notes(&lint_in(&tree, "-o json --baseline .known.json .").success());
    assert!(stale.contains("written with --build") && !stale.contains("--write-baseline"), "{stale}");
}

#[test]
fn the_last_line_counts_missing_services_for_each_severity() {
    let open = edit(&edit(webhook(), "ledger", "other"), "sideEffects:", "failurePolicy: Ignore\n    sideEffects:");
    let input = [webhook(), webhook(), &edit(webhook(), "ledger", "third"), &open, &open].join("\n---\n");
    assert_has(
        &lint().arg("-").run_with(input).stdout,
        ": 2 errors (2 missing Services with 3 references), 1 warning (1 missing Service with 2 references)",
    );
}
