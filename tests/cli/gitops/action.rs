//! The step of `action.yml` that runs `lint`, as a runner would run it.

use super::*;

#[test]
fn the_action_annotates_a_finding_and_runs_nothing_that_an_input_holds() {
    let action: Value = serde_saphyr::from_str(include_str!("../../../action.yml")).unwrap();
    let step = action["runs"]["steps"].as_array().unwrap().iter().find(|step| step["id"] == "lint").unwrap();
    let tree = repository(&[
        ("clusters/dev/a.yaml", &local_release("")),
        ("clusters/prod/a.yaml", &local_release("values: {port: 1}")),
    ]);
    let runner = folder(&[("undangle/bin/.keep", "")]);
    let programs = runner.path().join("undangle/bin");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_undangle"), programs.join("undangle")).unwrap();
    std::os::unix::fs::symlink(Program::Helm3.path(), programs.join("helm")).unwrap();
    let run = |paths: &str, flags: &str| {
        let mut bash = Command::new("/bin/bash");
        bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", text(&step["run"])])
            .current_dir(&tree)
            .env_clear();
        bash.env("PATH", &programs)
            .env("RUNNER_TEMP", runner.path())
            .env("BUILD", text(&action["inputs"]["build"]["default"]));
        bash.env("PATHS", paths).env("FLAGS", flags).run()
    };
    assert_has(
        &run("clusters/*", "--each\n--exclude *.md").exits(1).stdout,
        "::error file=clusters/prod/a.yaml,line=4,",
    );
    run("clusters/dev", "").success();
    assert_has(&run("$(:>ran)", "").exits(2).stderr, "cannot read $(:>ran)");
    assert!(!tree.path().join("ran").exists());
}
