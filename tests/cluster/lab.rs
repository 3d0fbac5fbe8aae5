//! The lab is a real cluster, and leaves nothing behind.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use lab::objects::{self, path};
use lab::{Cluster, ClusterOptions, Kind, Target, days_from_now, wait_for, wait_until};

#[test]
fn the_api_server_really_calls_backends() {
    let cluster = Cluster::start_with(ClusterOptions { audit_log: true, ..ClusterOptions::default() });
    let client = cluster.client();
    let mut backend = cluster.backend(&Target::new("shop", "hook"));
    for kind in Kind::ALL {
        client.create(&kind.object("a", &backend.target)).success();
    }

    let dry_run = client.with_query("dryRun=All");
    let write = || dry_run.create(&objects::config_map("a", "shop", "one"));
    wait_for("a review", || write().is_success() && backend.reviews() > 0);
    let widget = objects::widget("a", "v2", "shop", "one");
    wait_until("a conversion", || client.apply(&widget).into_result());
    wait_until("discovery", || client.get("/apis/a.api.lab.test/v1").into_result());

    let fails_with = |cause: &str| {
        wait_until(cause, || match write() {
            response if response.message().contains(cause) => Ok(()),
            response => Err(response),
        });
    };
    let name = backend.target.dns_name();
    let past = days_from_now(-2)..days_from_now(-1);
    backend.start_with(&backend.authority.issue_valid(&name, past));
    fails_with("certificate has expired");
    backend.stop();
    fails_with("connection refused");
    cluster.set_ready(&backend.target, false);
    fails_with("no endpoints available");

    let stranger = client.impersonate("stranger", &[]);
    assert_eq!(stranger.get(&path(&widget)).status, 403);
    wait_for("the audit log", || {
        let events = cluster.audit_events();
        let mut users = events.iter().map(|e| &e["impersonatedUser"]["username"]);
        users.any(|user| user == "stranger")
    });

    let mut misspelt = objects::namespace("typo");
    misspelt["spek"] = 1.into();
    let warnings = client.create(&misspelt).success().warnings;
    assert_eq!(warnings, [r#"unknown field "spek""#]);

    cluster.seed_services(90..110);
    let slices = cluster.kubectl(&["get", "endpointslices", "-n", "seed-001", "-o", "name"]);
    assert_eq!(slices.success().stdout.lines().count(), 10);
}

#[test]
fn kill_9_leaves_no_process_and_no_file() {
    const OWNER: &str = "LAB_TEST_OWNER";
    if env::var_os(OWNER).is_some() {
        let cluster = Cluster::start();
        println!("\n{OWNER}={}", cluster.kubeconfig().parent().unwrap().display());
        io::read_to_string(io::stdin()).unwrap();
        return;
    }
    let mut owner = Command::new(env::current_exe().unwrap())
        .args(["--nocapture", "lab::kill_9"])
        .env(OWNER, "yes")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(owner.stdout.as_mut().unwrap()).lines();
    let folder = lines.find_map(|line| {
        let folder = line.unwrap().strip_prefix(OWNER)?[1..].to_owned();
        Some(PathBuf::from(folder))
    });
    let folder = folder.expect("the owner starts a cluster");
    let processes = processes_in(&folder);
    assert_eq!(processes.len(), 3);

    owner.kill().unwrap();
    owner.wait().unwrap();
    // A process that has ended has no working folder, even before it is reaped.
    let ended = |process: &PathBuf| fs::read_link(process.join("cwd")).is_err();
    wait_for("the processes to end", || processes.iter().all(ended));
    wait_for("the files to go", || !folder.exists());
}

fn processes_in(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    all.filter(|process| fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd == folder)).collect()
}
