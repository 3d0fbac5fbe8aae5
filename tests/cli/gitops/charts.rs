//! Charts from a Helm repository and an OCI registry.

use lab::ChartServer;

use super::*;

fn write(tree: &TempDir, name: &str, text: &str) {
    std::fs::write(tree.path().join(name), text).unwrap();
}

fn from_repository(name: &str, source: &str, version: &str) -> String {
    let chart = format!("chart: ledger, version: '{version}', sourceRef: {{kind: HelmRepository, name: {source}}}");
    release(name, &format!("chart: {{spec: {{{chart}}}}}, values: {{port: 1}}"))
}

#[test]
fn every_way_to_name_a_chart_works_and_a_pinned_one_is_downloaded_once() {
    let (server, tree) = (ChartServer::start(), repository(&[]));
    let (address, digest) = (server.address(), server.publish(&tree.path().join("charts/ledger"), "ledger", "1.2.3"));
    let by_reference = |name: &str, reference: &str| {
        source(
            "OCIRepository",
            name,
            &format!("url: 'oci://{address}/charts/ledger', insecure: true, ref: {{{reference}}}"),
        ) + &release(name, &format!("chartRef: {{kind: OCIRepository, name: {name}}}, values: {{port: 1}}"))
    };
    let sources = source("HelmRepository", "http", &format!("url: 'http://{address}'"))
        + &source("HelmRepository", "oci", &format!("url: 'oci://{address}/charts', type: oci, insecure: true"));
    let pinned = [
        from_repository("http", "http", "1.2.3"),
        from_repository("oci", "oci", "1.2.3"),
        by_reference("tag", "tag: 1.2.3"),
        by_reference("digest", &format!("digest: '{digest}'")),
        application(
            "argo",
            &format!(
                "source: {{repoURL: 'http://{address}', chart: ledger, targetRevision: 1.2.3, helm: {{values: 'port: 1'}}}}"
            ),
        ),
    ];
    let moving = [
        from_repository("range", "http", ">=1.0.0 <2"),
        by_reference("semver", "semver: 1.x"),
        by_reference("latest", ""),
    ];
    write(&tree, "pinned.yaml", &(sources.clone() + &pinned.concat()));
    write(&tree, "moving.yaml", &(sources + &moving.concat()));

    for helm in [Program::Helm3, Program::Helm4] {
        std::fs::remove_dir_all(tree.path().join(".cache")).ok();
        let asks_server = |file: &str, names: &[&str]| {
            let before = server.requests();
            let report = build(&tree, helm, &format!("-o json {file}")).exits(1);
            assert_eq!(services(&report), Vec::from_iter(names.iter().map(|name| format!("bank/{name}"))), "{report}");
            assert_eq!(column(&report, "findings", "source")[0], "ledger/templates/hook.yaml");
            server.requests() > before
        };
        assert_eq!(
            [(); 2].map(|()| asks_server("pinned.yaml", &["argo", "http", "oci", "tag", "digest"])),
            [true, false]
        );
        assert_eq!([(); 2].map(|()| asks_server("moving.yaml", &["range", "semver", "latest"])), [true, true]);
    }
}

#[test]
fn dependencies_and_helm_charts_are_downloaded_and_the_repository_stays_as_it_is() {
    let server = ChartServer::start();
    let url = format!("http://{}", server.address());
    let chart = |dependency: &str| {
        format!(
            "{{apiVersion: v2, name: own, version: 1.0.0, dependencies: [{{name: ledger, version: 1.x, {dependency}}}]}}"
        )
    };
    let tree = repository(&[
        ("remote/Chart.yaml", &chart(&format!("repository: '{url}'"))),
        ("remote/values.yaml", "ledger: {port: 1}"),
        ("local/Chart.yaml", &chart("repository: 'file://../charts/ledger'")),
        ("local/values.yaml", "ledger: {port: 1}"),
        (
            "inflated/kustomization.yaml",
            &format!("helmCharts: [{{name: ledger, repo: '{url}', version: 1.0.0, valuesInline: {{port: 1}}}}]"),
        ),
        (
            "own/kustomization.yaml",
            "helmGlobals: {chartHome: ../charts}\nhelmCharts: [{name: ledger, valuesFile: ../values.yaml}]",
        ),
        ("values.yaml", "port: 1"),
    ]);
    server.publish(&tree.path().join("charts/ledger"), "ledger", "1.0.0");
    for path in ["remote", "local", "inflated", "own"] {
        assert_eq!(found(&built(&tree, path)), PORT_MISSING, "{path}");
        assert!(!tree.path().join(path).join("charts").exists());
    }
}

#[test]
fn a_download_that_fails_or_hangs_is_a_note_while_something_else_is_checked() {
    let server = ChartServer::start();
    let remote = |name: &str| {
        source("HelmRepository", name, &format!("url: 'http://{}/{name}'", server.address()))
            + &from_repository(name, name, "1.0.0")
    };
    let tree = repository(&[
        ("gone.yaml", &remote("gone")),
        ("hang.yaml", &remote("hang")),
        ("sound.yaml", &format!("{}\n---\n{BACKEND}", webhook())),
    ]);
    let shown = build(&tree, Program::Helm3, "gone.yaml sound.yaml").success().stdout;
    assert_has(&shown, "HelmRelease bank/gone was not rendered: cannot download chart ledger from 127.0.0.1");
    assert!(shown.ends_with("; 1 HelmRelease not rendered\n"), "{shown}");
    assert_has(
        &messages(&built(&tree, "--build-timeout 1s hang.yaml").exits(2), "notes"),
        "helm did not finish within 1 s",
    );
}
