//! The formats and the exit codes, which programs rely on.

use serde_json::json;

use super::*;

const MESSAGE: &str = "port-missing: ValidatingWebhookConfiguration ledger, webhook validate.bank.example: \
    Service bank/ledger-webhook has no port 443, so these requests fail: creating any ConfigMap, in every namespace. \
    Add the port to the Service, or use one that it has: 80.";

/// One error, in a file of this name.
fn report(file: &str, format: &str) -> Output {
    let folder = folder(&[(file, webhook()), ("backend.yaml", &edit(BACKEND, "port: 443", "port: 80"))]);
    lint().current_dir(&folder).args(["-o", format, "."]).run().exits(1)
}

#[test]
fn text_points_at_the_line() {
    let expected = "\
error[port-missing]: ValidatingWebhookConfiguration ledger, webhook validate.bank.example: Service bank/ledger-webhook has no port 443
  --> hook.yaml:17:15
   |
17 |         name: ledger-webhook
   |               ^^^^^^^^^^^^^^ so these requests fail: creating any ConfigMap, in every namespace
   |
   = help: Add the port to the Service, or use one that it has: 80.

Checked 1 reference among 3 objects in 2 files: 1 error; 1 URL unchecked
";
    assert_eq!(report("hook.yaml", "text").stdout, expected);
}

#[test]
fn text_shows_one_mistake_once() {
    let twins = [webhook(), &edit(webhook(), "name: ledger\n", "name: twin\n")].join("\n---\n");
    let shown = lint().arg("-").run_with(twins).exits(1).stdout;
    assert_eq!(shown.matches("error[").count(), 1, "{shown}");
    assert_has(&shown, "<stdin>:39: ValidatingWebhookConfiguration twin");
    assert_has(&shown, "1 error (1 missing Service with 2 references)");
}

#[test]
fn text_gives_the_true_column_of_a_long_line() {
    let minified = serde_saphyr::from_str::<Value>(webhook()).unwrap().to_string();
    let column = minified.find("\"ledger-webhook").unwrap() + 1;
    assert_has(&lint().arg("-").run_with(minified).exits(1).stdout, &format!("--> <stdin>:1:{column}\n"));
}

#[test]
fn json_keeps_its_shape() {
    let finding = json!({
        "check": "port-missing", "severity": "error",
        "kind": "ValidatingWebhookConfiguration", "name": "ledger", "webhook": "validate.bank.example",
        "service": {"namespace": "bank", "name": "ledger-webhook", "port": 443},
        "message": MESSAGE, "fix": "Add the port to the Service, or use one that it has: 80.",
        "file": "hook.yaml", "line": 17, "column": 15,
    });
    let url = json!({
        "check": "service-missing", "kind": "ValidatingWebhookConfiguration", "name": "ledger",
        "webhook": "elsewhere.bank.example", "url": "https://hooks.bank.example/validate",
        "service": {"namespace": "", "name": "hooks.bank.example", "port": 443},
        "reason": "it calls https://hooks.bank.example/validate, and undangle can check only Services",
    });
    let expected = json!({"findings": [finding], "problems": [], "unchecked": [url], "references": 1, "silenced": 0});
    assert_eq!(report("hook.yaml", "json").json(), expected);
}

#[test]
fn sarif_names_a_rule_and_a_place() {
    let sarif = report("my hooks/a#1.yaml", "sarif").json();
    let (run, result) = (&sarif["runs"][0], &sarif["runs"][0]["results"][0]);
    assert!(run["tool"]["driver"]["rules"].as_array().unwrap().iter().any(|rule| rule["id"] == result["ruleId"]));
    assert_eq!([&result["ruleId"], &result["level"], &result["message"]["text"]], ["port-missing", "error", MESSAGE]);
    let place =
        json!({"artifactLocation": {"uri": "my%20hooks/a%231.yaml"}, "region": {"startLine": 17, "startColumn": 15}});
    assert_eq!(result["locations"][0]["physicalLocation"], place);
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
    let broken = lint().args(["-o", "sarif", "-"]).run_with("[").exits(2).json();
    assert_eq!(broken["runs"][0]["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn a_sarif_fingerprint_outlasts_moved_lines_and_no_two_are_alike() {
    let fingerprints = |input: &str| {
        let sarif = lint().args(["-o", "sarif", "-"]).run_with(input).exits(1).json();
        let results = sarif["runs"][0]["results"].as_array().unwrap().iter();
        Vec::from_iter(results.map(|it| text(&it["partialFingerprints"]["primaryLocationLineHash"]).to_owned()))
    };
    let twice = format!("{REFERENCES}---\n{REFERENCES}");
    assert_eq!(std::collections::HashSet::<String>::from_iter(fingerprints(&twice)).len(), 8);
    assert_eq!(fingerprints(&format!("# moved\n\n{twice}")), fingerprints(&twice));
}

#[test]
fn one_missing_service_is_one_error_in_the_summary() {
    let shown = lint().arg("references.yaml").run().exits(1).stdout;
    assert_has(&shown, "in 1 file: 1 error (1 missing Service with 4 references);");
    assert_eq!(findings(&check(&[REFERENCES])).len(), 4);
}

#[test]
fn github_gets_one_command_for_a_finding_whatever_the_file_is_called() {
    let command = format!("::error file=a%2Cb%3A%0A%25.yaml,line=17,col=15,title=undangle port-missing::{MESSAGE}");
    assert_eq!(
        report("a,b:\n%.yaml", "github").stdout,
        format!("{command}\nChecked 1 reference: 1 error; 1 URL unchecked\n")
    );
}

#[test]
fn fail_on_sets_the_exit_code() {
    let (error, warning) = (webhook(), document(REFERENCES, 1));
    for (level, codes) in [("error", [1, 0]), ("warning", [1, 1]), ("never", [0, 0])] {
        assert_eq!([error, warning].map(|input| check_with(&["--fail-on", level], &[input]).code), codes, "{level}");
    }
    check_with(&["--fail-on", "never"], &["["]).exits(2);
    assert_has(&check_with(&["--skip", "typo"], &[error]).exits(2).stderr, "the checks are service-missing");
}

#[test]
fn colour_comes_only_when_it_is_wanted() {
    let coloured = |variables: &[&str]| {
        let output = lint().envs(variables.iter().map(|name| (name, "1"))).arg("references.yaml").run();
        output.exits(1).stdout.contains('\u{1b}')
    };
    assert!(!coloured(&[]));
    assert!(coloured(&["CLICOLOR_FORCE"]));
    assert!(!coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn a_name_acts_on_neither_the_terminal_nor_the_shell() {
    let input = edit(webhook(), "ledger-webhook", "\"a\\e[2J; reboot\" # \u{202e}");
    let shown = lint().env("CLICOLOR_FORCE", "1").arg("-").run_with(input).exits(1).stdout;
    assert!(!shown.contains("\u{1b}[2J") && !shown.contains('\u{202e}'), "{shown}");
    assert_has(&shown, "--assume-service 'bank/a?[2J; reboot'");
}

/// Any command, with no way to find a cluster.
fn undangle(line: &str) -> std::process::Command {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_undangle"));
    command.env_clear().env("KUBECONFIG", "/nonexistent").current_dir(lab::repository("tests/fixtures"));
    command.args(line.split(' '));
    command
}

#[test]
fn with_json_output_every_error_is_json() {
    let without_a_cluster = ["scan", "list", "why vwc/a", "fix --yes", "status", "report", "impact a", "allow --list"];
    let refused = ["scan --no-such-flag", "scan service/a", "fix", "why a/b c", "lint --baseline absent.json ."];
    for line in without_a_cluster.into_iter().chain(refused) {
        for flag in ["-o json", "-ojson", "-o=json", "--output json", "--output=json"] {
            let output = undangle(&format!("{line} {flag}")).run().exits(2);
            assert_has(&output.stderr, text(&output.json()["error"]["message"]));
        }
        assert_eq!(undangle(line).run().exits(2).stdout, "");
    }
}

#[test]
fn a_full_output_is_an_error_and_no_panic() {
    let full = || std::fs::File::create("/dev/full").unwrap();
    for line in ["lint references.yaml", "lint -o sarif references.yaml", "scan -o json", "completions bash", "--help"]
    {
        assert_eq!(undangle(line).stdout(full()).output().unwrap().status.code(), Some(2), "{line}");
        assert_eq!(undangle(line).stdout(full()).stderr(full()).status().unwrap().code(), Some(2), "{line}");
    }
    assert_eq!(undangle("wait --all").stderr(full()).status().unwrap().code(), Some(2));
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = lint().arg("references.yaml").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
}
