//! `--build`, with the real kubectl and helm.

use lab::{Kubernetes, Program};

use super::repository::PORT_PATCH;
use super::*;

pub fn build(tree: &TempDir, helm: Program, arguments: &str) -> Output {
    let programs = TempDir::new().unwrap();
    for (name, program) in [("kubectl", Program::Kubectl(Kubernetes::selected())), ("helm", helm)] {
        std::os::unix::fs::symlink(program.path(), programs.path().join(name)).unwrap();
    }
    let mut lint = lint();
    lint.env("PATH", programs.path()).env("HOME", programs.path()).current_dir(tree);
    lint.env("XDG_CACHE_HOME", tree.path().join(".cache"));
    lint.arg("--build").args(arguments.split(' ')).run()
}

#[test]
fn overlays_are_rendered_and_their_bases_are_not_checked_twice() {
    let tree = folder(&[
        ("base/kustomization.yaml", "resources: [hook.yaml, backend.yaml]"),
        ("base/hook.yaml", webhook()),
        ("base/backend.yaml", BACKEND),
        ("dev/kustomization.yml", "resources: [../base]"),
        ("-prod/Kustomization", "resources: [../base]\ncomponents: [../port]"),
        ("port/kustomization.yaml", "kind: Component\npatches: [{path: patch.yaml}]"),
        ("port/patch.yaml", &edit(PORT_PATCH, "443", "9443")),
    ]);
    let report = build(&tree, Program::Helm4, "-o json --each -- dev -prod");
    assert_eq!(found(&report), ["error port-missing"]);
    let place = ["path", "file", "source"].map(|field| column(&report, "findings", field).concat());
    assert_eq!(place, ["-prod", "<kubectl kustomize -prod>", "-prod/Kustomization"]);

    let whole = build(&tree, Program::Helm4, "-o json .").exits(1);
    assert_eq!((&whole.json()["references"], whole.json().get("unrendered")), (&2.into(), None));
    assert_has(&column(&whole, "notes", "message")[0], "--each");
    let without = lint().env("PATH", tree.path()).current_dir(&tree).args(["--build", "dev"]).run();
    assert_has(&without.exits(2).stderr, "--build needs kubectl on the PATH");
}

#[test]
fn a_chart_is_rendered_with_its_crds_and_one_that_fails_hides_no_other() {
    let backend = edit(BACKEND, "namespace: bank", "namespace: {{ .Release.Namespace }}");
    let tree = folder(&[
        ("charts/a/Chart.yaml", "apiVersion: v2\nname: ledger\nversion: 1.0.0"),
        ("charts/a/templates/backend.yaml", &backend),
        ("charts/a/templates/hook.yaml", webhook()),
        ("charts/a/crds/accounts.yaml", document(REFERENCES, 2)),
        ("charts/library/Chart.yaml", "apiVersion: v2\nname: library\nversion: 1.0.0\ntype: library"),
        ("broken/Chart.yaml", "apiVersion: v2\nname: broken\nversion: 1.0.0"),
        ("broken/templates/a.yaml", "{{ fail \"set a licence key\" }}"),
        ("plain.yaml", document(REFERENCES, 3)),
    ]);
    for helm in [Program::Helm3, Program::Helm4] {
        let sound = build(&tree, helm, "-o json -n bank --exclude broken .");
        assert_eq!((found(&sound), &sound.json()["references"]), (vec![], &3.into()));
        let report = build(&tree, helm, "-o json broken charts").exits(2);
        assert_has(&column(&report, "problems", "message").concat(), "set a licence key");
        let sources = ["charts/a/crds/accounts.yaml", "charts/a/templates/hook.yaml"];
        assert_eq!(column(&report, "findings", "source"), sources);
    }
}
