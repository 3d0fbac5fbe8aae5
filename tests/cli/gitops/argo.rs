//! Argo CD Applications.

use super::*;

#[test]
fn helm_values_come_in_the_order_of_argo_cd() {
    let service_with = |helm: &str| {
        let sources = format!(
            "sources: [{{repoURL: '{URL}.git', path: charts/ledger, helm: {{{helm}}}}}, {{repoURL: '{URL}', ref: own}}]"
        );
        let tree = repository(&[
            ("app.yaml", &application("ledger", &sources)),
            ("charts/ledger/prod.yaml", "service: in-chart"),
            ("values/prod.yaml", "service: by-ref"),
        ]);
        let report = built(&tree, ".").exits(1);
        assert_eq!(places(&report), ["app.yaml:4 charts/ledger/templates/hook.yaml"]);
        services(&report).concat()
    };
    assert_eq!(service_with("valueFiles: [$own/values/prod.yaml, prod.yaml]"), "bank/in-chart");
    assert_eq!(
        service_with("valueFiles: [prod.yaml, absent.yaml, $own/values/prod.yaml], ignoreMissingValueFiles: true"),
        "bank/by-ref"
    );
    assert_eq!(service_with("valueFiles: [prod.yaml], values: 'service: text'"), "bank/text");
    assert_eq!(service_with("values: 'service: text', valuesObject: {service: object}"), "bank/object");
    assert_eq!(
        service_with("valuesObject: {service: object}, parameters: [{name: service, value: $ARGOCD_APP_NAME-x}]"),
        "bank/ledger-x"
    );
    assert_eq!(service_with("releaseName: own, parameters: [{name: port, value: '1'}]"), "bank/own");
}

#[test]
fn an_app_of_apps_is_followed_even_if_it_includes_itself() {
    let here = |name, source: &str| application(name, &format!("source: {{repoURL: '{URL}', {source}}}"));
    let patch = "{target: {kind: Service}, patch: '- {op: replace, path: /spec/ports/0/port, value: 9443}'}";
    let tree = repository(&[
        ("apps/root.yaml", &here("root", "path: apps, directory: {recurse: true, exclude: 'off/*'}")),
        (
            "apps/team/shop.yaml",
            &here("shop", &format!("path: shop, kustomize: {{namePrefix: a-, namespace: shop, patches: [{patch}]}}")),
        ),
        ("apps/off/old.yaml", &here("old", "path: gone")),
        ("shop/kustomization.yaml", "resources: [all.yaml]"),
        ("shop/all.yaml", &format!("{}\n---\n{BACKEND}", webhook())),
    ]);
    for paths in ["apps/root.yaml", "--exclude off --exclude charts ."] {
        let report = built(&tree, paths);
        assert_eq!(
            (found(&report), services(&report)),
            (vec![PORT_MISSING[0].into()], vec!["shop/a-ledger-webhook".into()])
        );
        assert_eq!(places(&report), ["apps/team/shop.yaml:4 shop/all.yaml"]);
        assert_eq!((&report.json()["references"], messages(&report, "notes")), (&1.into(), String::new()));
    }
}

#[test]
fn a_missing_values_file_gives_a_warning_and_endless_apps_end() {
    let helm = "helm: {valueFiles: [absent.yaml], values: 'port: 1'}";
    let tree = repository(&[
        ("missing.yaml", &application("ledger", &format!("source: {{repoURL: '{URL}', path: charts/ledger, {helm}}}"))),
        ("endless/Chart.yaml", "{apiVersion: v2, name: endless, version: 1.0.0}"),
        (
            "endless/templates/app.yaml",
            &application("{{ .Release.Name }}x", &format!("source: {{repoURL: '{URL}', path: endless}}")),
        ),
    ]);
    assert_eq!(found(&built(&tree, "missing.yaml")), ["warning port-missing"]);
    assert_has(&built(&tree, "endless").exits(2).stderr, "the limit of 10 levels");
}

#[test]
fn a_source_file_in_the_folder_overrides_the_application() {
    let application = application("ledger", &format!("source: {{repoURL: '{URL}', path: charts/ledger}}"));
    for name in ["charts/ledger/.argocd-source.yaml", "charts/ledger/.argocd-source-ledger.yaml"] {
        let files = [("app.yaml", &*application), (name, "helm: {parameters: [{name: port, value: '9'}]}")];
        assert_eq!(found(&built(&repository(&files), ".")), PORT_MISSING);
    }
}
