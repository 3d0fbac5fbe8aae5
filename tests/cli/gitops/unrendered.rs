//! What is not rendered is counted and explained, and cannot pass alone.

use super::*;

fn sound() -> String {
    format!("{}\n---\n{BACKEND}", webhook())
}

#[test]
fn each_kind_is_counted_with_its_reason() {
    let elsewhere = "https://user:token@git.example/other/repository";
    let bundle = "spec: {webhookdefinitions: [{deploymentName: ledger}]}";
    let all = [
        (
            release("a", "chartRef: {kind: OCIRepository, name: a}"),
            "1 HelmRelease",
            "OCIRepository bank/a is not in the files",
        ),
        (
            application("a", &format!("source: {{repoURL: '{elsewhere}', path: a}}")),
            "1 Application",
            "in git.example/other/repository, which is not a Git remote",
        ),
        (
            source("GitRepository", "flux-system", &format!("url: '{elsewhere}'"))
                + &kustomization("a", "path: charts"),
            "1 Flux Kustomization",
            "not a Git remote",
        ),
        (
            object("argoproj.io/v1alpha1", "ApplicationSet", "a", "spec: {}"),
            "1 ApplicationSet",
            "does not run generators",
        ),
        (
            object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "a", bundle),
            "1 OLM bundle",
            "only in a cluster",
        ),
    ];
    for (text, count, reason) in all {
        let tree = repository(&[("a.yaml", &text), ("sound.yaml", &sound())]);
        let shown = build(&tree, Program::Helm3, "a.yaml sound.yaml").success().stdout;
        assert_has(&shown, reason);
        assert!(shown.ends_with(&format!("; {count} not rendered\n")), "{shown}");
        assert_has(&built(&tree, "a.yaml").exits(2).stderr, "no reference was checked");
        assert_has(&lint_in(&tree, "--each a.yaml").exits(2).stdout, &format!("; {count} not rendered\n"));
        assert_eq!(lint_in(&tree, "-o json a.yaml sound.yaml").success().json()["unrendered"], 1);
    }
}

#[test]
fn a_fault_in_the_repositorys_own_files_is_an_error_that_exclude_skips() {
    let tree = repository(&[
        ("cluster/sound.yaml", &sound()),
        ("cluster/apps.yaml", &kustomization("apps", "path: apps")),
        ("apps/release.yaml", &local_release("values: {refuse: 'set a key'}")),
    ]);
    let report = built(&tree, "cluster").exits(2);
    assert_has(&messages(&report, "problems"), "SET A KEY");
    assert_eq!(column(&report, "problems", "file"), ["apps/release.yaml"]);
    built(&tree, "--exclude release.yaml cluster").success();
}

#[test]
fn an_unused_kustomization_fails_nothing_until_it_is_named() {
    let tree = folder(&[
        ("k/kustomization.yaml", "resources: [backend.yaml]"),
        ("k/backend.yaml", &edit(BACKEND, "bank", "shop")),
        ("k/broken/kustomization.yaml", "bases: [absent]\ncommonLabels: {a: b}"),
    ]);
    assert_has(
        &messages(&built(&tree, "k").success(), "notes"),
        "the kustomization that you named does not include k/broken",
    );
    let said = messages(&built(&tree, "k/broken").exits(2), "problems");
    assert!(said.find("error: accumulating").unwrap() < said.find("is deprecated").unwrap(), "{said}");

    let tree = folder(&[
        ("kustomization.yaml", "resources: []"),
        ("old/kustomization.yaml", "resources: [a.yaml]"),
        ("old/a.yaml", webhook()),
    ]);
    assert_eq!(found(&built(&tree, ".")), ["warning service-missing"]);
    assert_eq!(found(&built(&tree, "old")), ["error service-missing"]);
}

#[test]
fn without_build_only_a_kustomization_with_objects_from_elsewhere_cannot_pass_alone() {
    let with =
        |more: &str| folder(&[("kustomization.yaml", &format!("resources: [a.yaml]\n{more}")), ("a.yaml", BACKEND)]);
    check_folder(&with("")).success();
    check_folder(&with("helmCharts: [{name: ledger}]")).exits(2);
    check_folder(&with("bases: ['https://git.example/bank/base']")).exits(2);
}
