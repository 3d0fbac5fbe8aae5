//! An object that several sources define.

use super::*;

/// The file and the check of each finding.
fn faults(files: &[(&str, &str)]) -> Vec<String> {
    let findings = findings(&check_folder(&folder(files)));
    findings.iter().map(|it| format!("{} {}", text(&it["file"]), text(&it["check"]))).collect()
}

#[test]
fn a_sound_copy_hides_no_fault_whichever_comes_first() {
    let install = |backend: &str| format!("{}\n---\n{backend}", webhook());
    let by_name = edit(BACKEND, "targetPort: 8443", "targetPort: tls");
    for (broken, check) in [
        (edit(&by_name, "port: 443", "port: 80"), "port-missing"),
        (edit(&by_name, "name: tls", "name: other"), "target-port-missing"),
        (edit(&by_name, "name: ledger-webhook", "name: renamed"), "service-missing"),
        (document(&by_name, 0).into(), "no-workload"),
    ] {
        for snapshot in ["a/snapshot.yaml", "z/snapshot.yaml"] {
            assert_eq!(
                faults(&[("m.yaml", &install(&broken)), (snapshot, &install(&by_name))]),
                [format!("m.yaml {check}")]
            );
        }
        let clusters = [
            ("a/hook.yaml", webhook()),
            ("a/backend.yaml", &broken),
            ("b/hook.yaml", webhook()),
            ("b/backend.yaml", &by_name),
        ];
        assert_eq!(faults(&clusters), [format!("a/hook.yaml {check}")]);
    }
}

#[test]
fn one_webhook_is_checked_against_each_copy_of_its_service_and_counted_once() {
    let broken = edit(BACKEND, "port: 443", "port: 80");
    let files = [
        ("shared/hook.yaml", webhook()),
        ("a/backend.yaml", &broken),
        ("b/backend.yaml", BACKEND),
        ("c/backend.yaml", &broken),
    ];
    assert_eq!(faults(&files), ["shared/hook.yaml port-missing"]);
    assert_eq!(check_folder(&folder(&files)).json()["references"], 1);
}

#[test]
fn what_copies_share_still_serves_them_all() {
    assert_eq!(
        faults(&[("a/hook.yaml", webhook()), ("b/hook.yaml", webhook()), ("shared/backend.yaml", BACKEND)]),
        NONE
    );
    let (crd, install) = (document(REFERENCES, 2), format!("{REFERENCES}---\n{BACKEND}"));
    assert_eq!(
        faults(&[("crds/accounts.yaml", crd), ("install/all.yaml", &install)]),
        NONE,
        "CRDs are installed apart"
    );
    assert_eq!(faults(&[("a/hook.yaml", webhook()), ("b/backend.yaml", BACKEND), ("b/snapshot.yaml", &install)]), NONE);
}
