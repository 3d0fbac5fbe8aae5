//! Flux Kustomizations, and HelmReleases of the repository's own chart.

use super::*;

#[test]
fn each_cluster_gets_its_own_variables_and_a_finding_is_at_the_helm_release() {
    let cluster = |name: &str, port: u16| {
        let sync = kustomization("flux-system", &format!("path: ./clusters/{name}"));
        let apps =
            kustomization("apps", "path: ./apps, postBuild: {substituteFrom: [{kind: ConfigMap, name: settings}]}");
        let settings = object("v1", "ConfigMap", "settings", &format!("data: {{PORT: '{port}'}}"));
        (sync + &source("GitRepository", "flux-system", &format!("url: '{URL}'")), apps + &settings)
    };
    let (dev, prod) = (cluster("dev", 443), cluster("prod", 9443));
    let tree = repository(&[
        ("clusters/dev/flux-system/sync.yaml", &dev.0),
        ("clusters/dev/flux-system/kustomization.yaml", "resources: [sync.yaml]"),
        ("clusters/dev/apps.yaml", &dev.1),
        ("clusters/prod/flux-system/sync.yaml", &prod.0),
        ("clusters/prod/apps.yaml", &prod.1),
        ("apps/ledger/kustomization.yaml", "resources: [release.yaml]"),
        ("apps/ledger/release.yaml", &local_release("values: {port: '${PORT}'}")),
    ]);
    let whole = built(&tree, ".");
    assert_eq!(found(&whole), PORT_MISSING);
    assert_eq!(places(&whole), ["apps/ledger/release.yaml:4 charts/ledger/templates/hook.yaml"]);
    assert_eq!(whole.json()["references"], 2, "nothing is rendered a second time by itself");
    assert_eq!(column(&built(&tree, "--each clusters/dev clusters/prod"), "findings", "path"), ["clusters/prod"]);

    let shown = build(&tree, Program::Helm3, "-o github clusters/prod").exits(1).stdout;
    assert_has(&shown, "::error file=apps/ledger/release.yaml,line=4,");
    assert_has(&shown, "rendered from charts/ledger/templates/hook.yaml by HelmRelease bank/ledger");
}

#[test]
fn a_kustomization_gives_what_flux_build_gives() {
    let expressions = [
        "${A}",
        "${UNSET}x",
        "${UNSET:=d}",
        "${UNSET:-d}",
        "${UNSET=d}",
        "${A:=d}",
        "${UNSET:=${A}}",
        "${A:4}",
        "${A:4:3}",
        "${A/-/x}",
        "${A//-/x}",
        "${A/#one/x}",
        "${A/%three/x}",
        "${A#*-}",
        "${A##*-}",
        "${A%-*}",
        "${A%%-*}",
        "${A^^}",
        "${A^}",
        "${B,,}",
        "${B,}",
        "x${#A}",
        "$${A}",
        "$A",
        "${A:+d}",
        "${UNSET:?d}",
    ];
    let hook = |name: &str, service: &str| {
        edit(&edit(webhook(), "name: ledger\n", &format!("name: {name}\n")), "ledger-webhook", service)
    };
    let hooks = Vec::from_iter(expressions.iter().enumerate().map(|(place, it)| hook(&format!("hook-{place}"), it)));
    let opt_out = "metadata:\n  labels: {kustomize.toolkit.fluxcd.io/substitute: disabled}\n";
    let patch = "{target: {kind: Service}, patch: '- {op: replace, path: /spec/ports/0/port, value: 9443}'}";
    let spec = format!(
        "path: ./app, targetNamespace: vault, namePrefix: a-, components: [../component], patches: [{patch}], \
         postBuild: {{substitute: {{A: one-two-three, B: UP}}}}"
    );
    for own in [
        ("app/kustomization.yaml", "namespace: other\nnamePrefix: b-\nresources: [all.yaml, below/hooks.yaml]"),
        ("unused", ""),
    ] {
        let tree = repository(&[
            ("cluster.yaml", &kustomization("app", &spec)),
            ("app/all.yaml", &format!("{}\n---\n{BACKEND}", webhook())),
            ("app/below/hooks.yaml", &hooks.join("\n---\n")),
            (
                "component/kustomization.yaml",
                "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [a.yaml]}",
            ),
            ("component/a.yaml", &edit(&hook("kept", "${A}"), "metadata:\n", opt_out)),
            own,
        ]);
        let ours = built(&tree, "cluster.yaml").exits(1);
        let mut flux = Program::Flux.command();
        flux.args("build kustomization app -n bank --dry-run --path app --kustomization-file cluster.yaml".split(' '));
        let theirs = check(&[&flux.current_dir(&tree).run().success().stdout]);
        let sorted = |output| std::collections::BTreeSet::from_iter(column(output, "findings", "message"));
        assert_eq!(sorted(&ours), sorted(&theirs));
        assert_eq!(findings(&ours).len(), expressions.len() + 2);
        assert_has(&messages(&ours, "findings"), "Service vault/a-ledger-webhook has no port 443");
        assert!(places(&ours).contains(&"cluster.yaml:4 app/all.yaml".into()), "{ours}");
    }
}

#[test]
fn values_come_in_the_order_of_flux_and_the_release_has_its_name_and_namespace() {
    let data = object(
        "v1",
        "ConfigMap",
        "a",
        "data: {values.yaml: 'service: from-a', other: 'service: from-other', bare: from-path}",
    );
    let service_with = |spec: &str| {
        let files = [("cluster/all.yaml", &*(local_release(spec) + &data))];
        services(&built(&repository(&files), "cluster").exits(1)).concat()
    };
    let (first, second) = ("{kind: ConfigMap, name: a}", "{kind: ConfigMap, name: a, valuesKey: other}");
    assert_eq!(service_with(&format!("valuesFrom: [{first}, {second}]")), "bank/from-other");
    assert_eq!(service_with(&format!("valuesFrom: [{first}], values: {{service: inline}}")), "bank/inline");
    assert_eq!(
        service_with("valuesFrom: [{kind: ConfigMap, name: a, valuesKey: bare, targetPath: service}]"),
        "bank/from-path"
    );
    assert_eq!(service_with("targetNamespace: vault, values: {port: 1}"), "vault/vault-ledger");
    assert_eq!(service_with("targetNamespace: vault, releaseName: own, values: {port: 1}"), "vault/own");
}

#[test]
fn the_patches_of_a_post_renderer_count() {
    let patch = "{target: {kind: Service}, patch: '- {op: replace, path: /spec/ports/0/port, value: 9443}'}";
    let tree = repository(&[(
        "release.yaml",
        &local_release(&format!("postRenderers: [{{kustomize: {{patches: [{patch}]}}}}]")),
    )]);
    let report = built(&tree, ".");
    assert_eq!(found(&report), PORT_MISSING);
    assert_eq!(places(&report), ["release.yaml:4 charts/ledger/templates/hook.yaml"]);
}

#[test]
fn encrypted_or_missing_values_give_warnings_at_most() {
    let secret = object(
        "v1",
        "Secret",
        "sealed",
        "stringData: {values.yaml: &a 'ENC[AES256_GCM,data:eA==,type:str]', HOST: *a}",
    );
    let with = |spec: &str| {
        let apps = kustomization("apps", "path: apps, postBuild: {substituteFrom: [{kind: Secret, name: sealed}]}");
        built(&repository(&[("cluster.yaml", &(apps + &secret)), ("apps/release.yaml", &local_release(spec))]), ".")
    };
    for (spec, reason) in [
        (
            "values: {port: 1}, valuesFrom: [{kind: Secret, name: sealed}]",
            "the values of Secret bank/sealed are encrypted",
        ),
        (
            "values: {port: 1}, valuesFrom: [{kind: ConfigMap, name: absent}]",
            "ConfigMap bank/absent are not in the files",
        ),
        ("values: {port: 1, host: '${HOST}'}", "${HOST} is encrypted in Secret bank/sealed"),
    ] {
        let report = with(spec);
        assert_eq!(found(&report), ["warning port-missing"], "{spec}");
        assert_has(&messages(&report, "findings"), reason);
    }
    let alone = repository(&[("release.yaml", &local_release("values: {service: '${NAME}'}"))]);
    assert_eq!(found(&built(&alone, ".")), ["warning service-missing"], "its Kustomization is not in the files");
    assert_eq!(found(&with("values: {port: 1}")), PORT_MISSING, "it uses nothing that is encrypted");
    assert_has(&messages(&with("values: {port: '${HOST}'}").success(), "notes"), "cannot read this Service");
}

#[test]
fn a_kustomization_with_the_name_of_the_one_above_it_and_another_path_is_followed() {
    let tree = repository(&[
        ("hub.yaml", &kustomization("apps", "path: spokes")),
        ("spokes/a.yaml", &kustomization("apps", "path: apps")),
        ("apps/release.yaml", &local_release("values: {port: 1}")),
    ]);
    assert_eq!(found(&built(&tree, "hub.yaml")), PORT_MISSING);
}

#[test]
fn an_artifact_is_made_of_the_folders_that_its_generator_copies() {
    let copies =
        "[{from: '@here/apps/base/**', to: '@artifact/shared/'}, {from: '@here/apps/prod/**', to: '@artifact/own/'}]";
    let spec = format!(
        "spec: {{sources: [{{alias: here, kind: GitRepository, name: flux-system}}], artifacts: [{{name: apps, copy: {copies}}}]}}"
    );
    let generator = object("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "all", &spec);
    let apps =
        edit(&kustomization("apps", "path: ./own"), "GitRepository, name: flux-system", "ExternalArtifact, name: apps");
    let tree = repository(&[
        ("cluster.yaml", &(generator + &apps)),
        ("apps/base/kustomization.yaml", "resources: [release.yaml]"),
        ("apps/base/release.yaml", &local_release("values: {port: 1}")),
        ("apps/prod/kustomization.yaml", "resources: [../shared]"),
    ]);
    assert_eq!(found(&built(&tree, ".")), PORT_MISSING);
}

#[test]
fn a_release_is_rendered_with_each_copy_of_its_values() {
    let values = |port| object("v1", "ConfigMap", "v", &format!("data: {{values.yaml: 'port: {port}'}}"));
    let release = local_release("valuesFrom: [{kind: ConfigMap, name: v}]");
    for (dev, prod) in [(1, 443), (443, 1)] {
        let files = [("base/h.yaml", &*release), ("dev/v.yaml", &values(dev)), ("prod/v.yaml", &values(prod))];
        assert_eq!(found(&built(&repository(&files), ".")), PORT_MISSING);
    }
}

#[test]
fn a_webhook_that_a_missing_variable_makes_unreadable_does_not_pass() {
    let apps = kustomization("apps", "path: apps, postBuild: {substituteFrom: [{kind: Secret, name: absent}]}");
    let hook = edit(webhook(), "name: ledger-webhook", "name: ledger-webhook\n        port: ${PORT}");
    let report = built(&repository(&[("cluster.yaml", &apps), ("apps/hook.yaml", &hook)]), "cluster.yaml").exits(2);
    assert_has(&messages(&report, "notes"), "${PORT} may be set by Secret bank/absent");
}
