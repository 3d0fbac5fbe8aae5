//! What a pull request from a stranger must not be able to do.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

const PRIVATE: &str = "private-word";

#[test]
fn nothing_outside_the_repository_is_read() {
    let hook = edit(webhook(), "ledger-webhook", PRIVATE);
    let outside = folder(&[
        ("hook.yaml", &hook),
        ("values.yaml", &format!("service: {PRIVATE}")),
        ("base/kustomization.yaml", "resources: [hook.yaml]"),
        ("base/hook.yaml", &hook),
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/templates/hook.yaml", &hook),
    ]);
    // Both are in the same folder.
    let (up, absolute) = (format!("../{}", outside.path().file_name().unwrap().display()), outside.path().display());
    let helm = |file: &str| {
        application("a", &format!("source: {{repoURL: '{URL}', path: charts/ledger, helm: {{valueFiles: [{file}]}}}}"))
    };
    let cases = [
        ("case/kustomization.yaml", format!("resources: [../{up}/hook.yaml]")),
        ("case/kustomization.yaml", format!("Resources: [../{up}/base]")),
        ("case/kustomization.yaml", format!("resources: ['file://{absolute}/base']")),
        ("case/kustomization.yaml", "resources: [../link/base]".into()),
        ("case/kustomization.yaml", "configMapGenerator: [{name: a, files: [b=../.git/config]}]".into()),
        (
            "case/kustomization.yaml",
            format!("transformers: ['{{apiVersion: builtin, kind: PatchTransformer, path: {absolute}/hook.yaml}}']"),
        ),
        ("case/kustomization.yaml", "helmGlobals: {chartHome: ../link}\nhelmCharts: [{name: chart}]".into()),
        (
            "case/Chart.yaml",
            format!(
                "{{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{{name: chart, repository: 'file://../{up}/chart'}}]}}"
            ),
        ),
        ("case/a.yaml", kustomization("a", &format!("path: {up}/base"))),
        ("case/a.yaml", kustomization("a", "path: link/base")),
        ("case/a.yaml", edit(&local_release(""), "charts/ledger", "link/chart")),
        ("case/a.yaml", helm(&format!("../../{up}/values.yaml"))),
        ("case/a.yaml", helm("/link/values.yaml")),
    ];
    let is_refused = |tree: &TempDir, path: &str| {
        let output = built(tree, path).exits(2);
        assert!(output.stdout.contains("leads out of the repository") && !output.stdout.contains(PRIVATE), "{output}");
    };
    for (name, text) in &cases {
        let tree = repository(&[(name, text)]);
        symlink(&outside, tree.path().join("link")).unwrap();
        is_refused(&tree, "case");
    }
    for (link, path) in
        [("charts/ledger/templates/linked.yaml", "charts"), ("linked.yaml", "."), ("linked.yaml", "linked.yaml")]
    {
        let tree = repository(&[]);
        symlink(outside.path().join("hook.yaml"), tree.path().join(link)).unwrap();
        is_refused(&tree, path);
    }
}

#[test]
fn files_and_links_elsewhere_in_the_repository_are_read() {
    let tree = repository(&[
        (
            "app/kustomization.yaml",
            "resources: [../shared/hook.yaml, linked.yaml]\npatches: [{path: ../shared/port.yaml}]",
        ),
        ("shared/hook.yaml", webhook()),
        ("shared/backend.yaml", BACKEND),
        ("shared/port.yaml", &edit(crate::repository::PORT_PATCH, "443", "9443")),
    ]);
    symlink("../shared/backend.yaml", tree.path().join("app/linked.yaml")).unwrap();
    assert_eq!(found(&built(&tree, "app")), PORT_MISSING);
}

#[test]
fn no_value_becomes_a_flag_and_no_program_of_the_repository_runs() {
    let function = "{apiVersion: a/v1, kind: Run, metadata: {name: a, annotations: {config.kubernetes.io/function: 'exec: {path: ./run.sh}'}}}";
    for (name, text, said) in [
        ("case/a.yaml", local_release("releaseName: --post-renderer=./run.sh"), "is not a valid release name"),
        ("case/a.yaml", local_release("releaseName: a, targetNamespace: '$(./run.sh)'"), "is not a valid namespace"),
        (
            "case/a.yaml",
            application("a", &format!("source: {{repoURL: '{URL}', path: case, plugin: {{name: run}}}}")),
            "lint runs none",
        ),
        (
            "case/kustomization.yaml",
            "helmGlobals: {chartHome: ../charts}\nhelmCharts: [{name: ledger, releaseName: --debug}]".into(),
            "not a valid",
        ),
        ("case/kustomization.yaml", format!("transformers: [{function:?}]"), "lint runs none"),
        (
            "case/kustomization.yaml",
            "resources: ['ssh://127.0.0.1:1/a/b?ref=--upload-pack=./run.sh']".into(),
            "for a flag",
        ),
    ] {
        let tree = repository(&[(name, &text), ("case/run.sh", "")]);
        let (script, trace) = (tree.path().join("case/run.sh"), tree.path().join("ran"));
        fs::write(&script, format!("#!/bin/sh\n: >{}", trace.display())).unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        assert_has(&built(&tree, "case").exits(2).stdout, said);
        assert!(!trace.exists());
    }
}

#[test]
fn helm_gets_neither_the_users_plugins_nor_the_other_variables_of_the_environment() {
    let tree = repository(&[("bin/helm", "#!/bin/sh\necho \"Error: [$TOKEN] [$HELM_PLUGINS]\" >&2; exit 1")]);
    fs::set_permissions(tree.path().join("bin/helm"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut lint = lint();
    lint.env("PATH", tree.path().join("bin")).env("TOKEN", PRIVATE).env("HELM_PLUGINS", PRIVATE);
    let shown = lint.current_dir(&tree).args(["--build", "charts"]).run().exits(2).stdout;
    assert!(shown.contains("Error: [] [/") && !shown.contains(PRIVATE), "{shown}");
}

#[test]
fn the_values_of_a_secret_are_not_printed_or_stored() {
    let secret = |data: &str| object("v1", "Secret", "own", &format!("stringData: {{{data}}}"));
    let from_secret = local_release("valuesFrom: [{kind: Secret, name: own}]");
    let apps = kustomization("apps", "path: apps, postBuild: {substituteFrom: [{kind: Secret, name: own}]}");
    for (cluster, app, code) in [
        (secret(&format!("values.yaml: 'service: {PRIVATE}'")) + &from_secret, String::new(), 1),
        (secret(&format!("values.yaml: 'refuse: {PRIVATE}'")) + &from_secret, String::new(), 2),
        (secret(&format!("values.yaml: '[{PRIVATE}'")) + &from_secret, String::new(), 2),
        (secret(&format!("A: {PRIVATE}")) + &apps, local_release("values: {service: '${A}'}"), 1),
        (secret(&format!("A: {PRIVATE}")) + &apps, local_release("values: {refuse: '${A}'}"), 2),
        (apps.clone(), edit(&secret(&format!("A: {PRIVATE}")), "  name: own\n", ""), 2),
        (secret(&format!("A: \"{PRIVATE}\\q\"")) + &apps, String::new(), 2),
    ] {
        let tree = repository(&[("cluster.yaml", &cluster), ("apps/a.yaml", &app)]);
        for flags in ["-o text", "-o json --write-baseline .cache.json"] {
            let output = build(&tree, Program::Helm3, &format!("{flags} cluster.yaml"));
            let stored = fs::read_to_string(tree.path().join(".cache.json")).unwrap_or_default();
            assert!(!format!("{output}{stored}").to_lowercase().contains(PRIVATE), "{output}");
            assert!(output.code == code || !stored.is_empty(), "{output}");
        }
    }
}
