//! Files as people save them, folders as they are, and input that must be refused.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;

/// Sound but for the port, so that every document must be understood to give these findings.
fn sample() -> String {
    format!("{REFERENCES}---\n{}", edit(BACKEND, "port: 443", "port: 80"))
}

fn messages(input: impl AsRef<[u8]>) -> Vec<Value> {
    let output = lint().args(["-o", "json", "-"]).run_with(input).exits(1);
    findings(&output).iter().map(|finding| finding["message"].clone()).collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[test]
fn an_encoding_or_a_line_end_changes_nothing_not_even_a_line_number() {
    let report = |input: &[u8]| lint().arg("-").run_with(input).exits(1).stdout;
    let clean = report(sample().as_bytes());
    assert_has(&clean, "port-missing");
    let windows = format!("\u{feff}{}", sample().replace('\n', "\r\n"));
    assert_eq!(report(windows.as_bytes()), clean);
    assert_eq!(report(&utf16(&windows, u16::to_le_bytes)), clean);
    assert_eq!(report(&utf16(&windows, u16::to_be_bytes)), clean);
    assert_eq!(report(sample().replace("---\n", "---\n\u{feff}").as_bytes()), clean, "files joined with their marks");
}

#[test]
fn comments_empty_documents_and_repeated_keys_change_nothing() {
    let clean = messages(sample());
    assert_eq!(
        messages(format!("---\n{}\n---", sample().replace("---\n", "--- # next\n# nothing\n---\n...\n---\n"))),
        clean
    );
    assert_eq!(messages(sample().replace("bank\n", "bank   # note\n")), clean);
    assert_eq!(messages(edit(&sample(), "port: 80", "port: 443\n      port: 0x50")), clean);
    assert_eq!(messages(format!("Pulled: charts/ledger:1\nDigest: sha256:0\n---\n{}", sample())), clean);
}

#[test]
fn a_comment_needs_no_space_before_it_as_with_kubectl() {
    let clean = messages(sample());
    let separated = format!("---# Source: x\n{}", sample().replace("---\n", "---# Source: x\n"));
    assert_eq!(messages(&separated), clean);
    assert_eq!(messages(separated.replace('\n', "\r\n")), clean);
    for (from, to) in
        [("bank\n", "\"bank\"# c\n"), ("bank\n", "'bank'#c\n"), ("[v1]\n", "[v1]# c\n"), ("}\n", "}# c\n")]
    {
        let tight = edit(&sample(), from, to);
        assert_eq!(messages(&tight), clean, "{to}");
        assert_eq!(findings(&check(&[&tight]))[2]["line"], 60);
    }
    assert_eq!(messages(format!("a: |-# c\n  text\n---\n{}", sample())), clean);
}

#[test]
fn json_and_lists_give_what_yaml_gives() {
    let clean = messages(sample());
    let objects: Vec<Value> = sample().split("\n---\n").map(|text| serde_saphyr::from_str(text).unwrap()).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    assert_eq!(messages(list.to_string()), clean);
    assert_eq!(messages(format!("{list:#}").replace("  ", "\t")), clean);
    assert_eq!(messages(json!(objects).to_string()), clean);

    let rows: String = objects.iter().map(|object| format!("{object}\n")).collect();
    assert_eq!(messages(&rows), clean);
    assert_eq!(findings(&check(&[&rows]))[3]["line"], 4);

    let mut typed = objects;
    typed[4].as_object_mut().unwrap().retain(|key, _| key == "metadata" || key == "spec");
    typed[4] = json!({"apiVersion": "v1", "kind": "ServiceList", "items": [typed[4]]});
    assert_eq!(messages(json!(typed).to_string()), clean);
}

#[test]
fn text_in_an_unknown_encoding_is_named() {
    let latin = [b"a: 1\n# Gr\xf6\xdfe\n", BACKEND.as_bytes()].concat();
    assert_has(&lint().arg("-").run_with(latin).exits(2).stderr, "<stdin>:2: this is neither UTF-8");
    assert_has(&lint().arg("-").run_with(utf16(BACKEND, u16::to_le_bytes)).exits(2).stderr, "neither UTF-8");
}

#[test]
fn a_folder_is_read_once_and_only_for_its_manifests() {
    let folder = folder(&[
        ("hooks/references.YML", REFERENCES),
        ("backend.yaml", BACKEND),
        ("other.yaml", "apiVersion: v2\nname: ledger"),
        ("values.yaml", "kind: Deployment\nreplicas: 2"),
        ("patch.json", r#"[{"op": "remove", "path": "/spec"}]"#),
        ("empty.yaml", ""),
        ("README.md", "[broken"),
        (".github/workflow.yaml", "[broken"),
    ]);
    symlink("..", folder.path().join("hooks/loop")).unwrap();
    symlink("hooks", folder.path().join("twin")).unwrap();
    symlink("nowhere", folder.path().join("dangling")).unwrap();
    let output = lint().current_dir(&folder).args([".", "hooks/references.YML"]).run().success();
    assert_eq!(output.stdout, "Checked 4 references among 6 objects in 6 files: no findings; 1 URL unchecked\n");
}

#[test]
fn what_cannot_be_read_is_named_and_the_rest_is_checked() {
    let folder =
        folder(&[("a.yaml", &format!("a: 1\nb: c: d\n---\n{BACKEND}")), ("b.yaml", &edit(webhook(), "ledger-w", "w"))]);
    let output = lint().current_dir(&folder).args(["-o", "json", ".", "absent.yaml"]).run().exits(2);
    assert_has(&output.stderr, "a.yaml:2: broken YAML");
    assert_has(text(&output.json()["problems"][1]["message"]), "cannot read absent.yaml");
    let finding = &findings(&output)[0];
    assert_eq!(finding["file"], "b.yaml");
    assert_has(text(&finding["fix"]), "Did you mean bank/ledger-webhook?");
    assert_has(text(&finding["fix"]), "It may be in a file that could not be read.");
}

#[test]
fn files_joined_without_a_separator_are_refused() {
    assert_has(&check(&[&format!("{}\n{BACKEND}", webhook())]).exits(2).stderr, "no `---` before it");
}

#[test]
fn a_template_is_called_one() {
    for template in [
        format!("{{{{- if .Values.enabled }}}}\n{BACKEND}{{{{- end }}}}"),
        edit(BACKEND, "namespace: bank", "namespace: {{ .Release.Namespace }}"),
        edit(BACKEND, "ledger-webhook", "{{ include \"name\" . }}-webhook"),
        edit(BACKEND, "namespace: bank", "labels:\n    {{- include \"labels\" . | nindent 4 }}"),
        edit(webhook(), "ledger-webhook", "'{{ .Release.Name }}-webhook'"),
    ] {
        let output = check(&[&template]).exits(2);
        assert_has(&output.stderr, "unrendered Helm template");
        assert_eq!(findings(&output), NONE);
    }
}

#[test]
fn braces_in_a_string_are_no_template() {
    let alerts =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: '{{ $labels.pod }}'\n  b: |\n    {{- .X }}";
    assert_eq!(found(&check(&[alerts, REFERENCES, BACKEND])), NONE);
    assert_has(&check(&[alerts, "\n\nb: c: d"]).exits(2).stderr, "broken YAML");
}

#[test]
fn input_without_an_object_does_not_pass() {
    for nothing in
        ["", "---\n# Source: ledger/templates/hook.yaml\n", "Error: chart not found", "kind: List\nitems: []"]
    {
        assert_has(&lint().args(["backend.yaml", "-"]).run_with(nothing).exits(2).stderr, "no Kubernetes object");
    }
    assert_has(&lint().args(["backend.yaml", "/dev/null"]).run().exits(2).stderr, "no Kubernetes object");
    let overlay = folder(&[("kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization")]);
    assert_has(
        &check_folder(&overlay).exits(2).stderr,
        "no Kubernetes object; to check what the kustomization renders",
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9));
    let bomb = format!("l0: &l0 ha\n{}", (1..30).map(level).collect::<String>());
    assert_has(&check(&[&bomb]).exits(2).stderr, "its aliases expand");
    assert_has(&check(&[&"- ".repeat(100_000)]).exits(2).stderr, "nested deeper");
    assert_has(&check(&[&"[".repeat(100_000)]).exits(2).stderr, "nested deeper");

    let folder = folder(&[]);
    std::fs::File::create(folder.path().join("huge.yaml")).unwrap().set_len((128 << 20) + 1).unwrap();
    assert_has(&check_folder(&folder).exits(2).stderr, "huge.yaml: it is over the limit of 128 MiB");
    assert_has(&lint().arg("/dev/zero").run().exits(2).stderr, "over the limit of 128 MiB");
}
