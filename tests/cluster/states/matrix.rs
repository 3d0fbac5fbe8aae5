//! Every case against every command, with no flag but for the format, and those that keep `fix` and `wait` short.

use std::sync::Mutex;
use std::thread;

use lab::{Cluster, Output};
use serde_json::Value;

use super::cases::{CASES, Expected, Scene};
use crate::causes::expect::{each, names, omits};
use crate::repair::support::undangle;

/// Each command reads the API server's metrics twice, and gives up after 10 s. All cases at once can take that long.
const AT_ONCE: usize = 12;

#[test]
fn every_command_gives_each_reference_its_true_state() {
    let cluster = &Cluster::start();
    let scenes: Vec<Scene> = thread::scope(|scope| {
        let threads = Vec::from_iter(CASES.iter().map(|(id, _, set_up)| scope.spawn(move || set_up(cluster, id))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let [scan, list, fix, wait] = thread::scope(|scope| {
        let lines = ["scan -o json", "list -o json", "fix --dry-run -o json", "wait --all --timeout 0"];
        lines.map(|line| scope.spawn(move || undangle(cluster, line))).map(|thread| thread.join().unwrap())
    });
    let whole = Whole { scan: scan.exits(1).json(), list: list.success().json(), fix: fix.exits(1).json() };
    wait.exits(1);
    for document in [&whole.scan, &whole.list, &whole.fix] {
        assert_eq!(document["references"], CASES.len());
    }
    let queue = Mutex::new(CASES.iter().zip(&scenes));
    let next = || queue.lock().unwrap().next();
    let work = || {
        for ((id, expected, _), Scene { name, .. }) in std::iter::from_fn(next) {
            let check = || {
                whole.has(name, *expected);
                by_name(cluster, name, *expected);
            };
            // So that a failure names its case.
            thread::scope(|scope| {
                drop(thread::Builder::new().name(format!("case {id}")).spawn_scoped(scope, check).unwrap())
            });
        }
    };
    thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
}

/// What the commands say of the whole cluster.
struct Whole {
    scan: Value,
    list: Value,
    fix: Value,
}

impl Whole {
    fn has(&self, name: &str, expected: Expected) {
        let (_, name) = name.split_once('/').unwrap();
        let field = |list: &Value, field: &str| -> Vec<String> {
            let own = list.as_array().into_iter().flatten().filter(|item| item["name"] == name);
            own.map(|item| item[field].as_str().unwrap().to_owned()).collect()
        };
        let (state, causes, severities) = match expected {
            Expected::Works => ("ready", vec![], vec![]),
            Expected::Broken(check) => (check, vec![check], vec!["error"]),
            Expected::FailsOpen(check) => (check, vec![check], vec!["warning"]),
            Expected::Unverified => ("unchecked", vec![], vec![]),
        };
        assert_eq!(field(&self.list["items"], "state"), [state], "{:?}", field(&self.scan["findings"], "message"));
        for document in [&self.scan, &self.fix] {
            assert_eq!(field(&document["findings"], "check"), causes, "{:?}", field(&document["findings"], "message"));
            assert_eq!(field(&document["findings"], "severity"), severities);
            assert_eq!(field(&document["unverified"], "reason").len(), usize::from(expected == Expected::Unverified));
        }
    }
}

fn by_name(cluster: &Cluster, name: &str, expected: Expected) {
    let run = |line: &str| undangle(cluster, &format!("{line} {name}"));
    let codes = match expected {
        Expected::Works => [0, 0, 0, 0],
        Expected::Broken(_) => [1, 1, 1, 1],
        Expected::FailsOpen(_) => [0, 0, 1, 1],
        Expected::Unverified => [2, 2, 2, 2],
    };
    let all_clears = ["no findings", "Nothing to repair", "is to blame", " answers\n"];
    let lines = ["scan", "fix --dry-run", "why", "wait --timeout 0"];
    for ((line, code), all_clear) in lines.into_iter().zip(codes).zip(all_clears) {
        let output: Output = run(line).exits(code);
        match expected {
            Expected::Works => names(output, &[all_clear]),
            Expected::Broken(check) | Expected::FailsOpen(check) if !line.starts_with("wait") => {
                names(omits(output, all_clear), &[check])
            }
            Expected::Unverified => names(omits(output, all_clear), &["unverified"]),
            _ => omits(output, all_clear),
        };
    }
    if let Expected::Broken(check) = expected {
        assert_eq!(each(&run("why -o json"), "check"), [check]);
    }
}
