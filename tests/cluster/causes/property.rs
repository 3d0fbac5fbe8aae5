//! However a backend is broken, no command gives the all-clear while writes fail or stall.

use std::thread;
use std::time::{Duration, Instant};

use lab::{Behavior, Cluster, Kind, Response, wait_until};
use serde_json::json;

use super::expect::each;
use super::fault::{Fault, SHORT_TIMEOUT};
use super::hook::{Hook, Manifest};
use crate::repair::support::*;

const SEED: u64 = 0x5eed;
const WRITES: usize = 20;

#[derive(Debug)]
struct Case {
    fault: Option<Fault>,
    fails_open: bool,
    kind: Kind,
    replicas: usize,
    /// How it works before the fault.
    router: Behavior,
}

/// Every fault once, a hang that only stalls, and no fault. The seed chooses the rest.
fn cases() -> Vec<Case> {
    let mut random = fastrand::Rng::with_seed(SEED);
    let faults = Fault::ALL.map(|fault| (Some(fault), false));
    let mut faults = [&faults[..], &[(Some(Fault::Silent), true), (None, false)]].concat();
    random.shuffle(&mut faults);
    let case = |(fault, fails_open)| Case {
        fault,
        fails_open,
        kind: [Kind::Validating, Kind::Mutating][random.usize(..2)],
        replicas: random.usize(if fault == Some(Fault::OneSilentReplica) { 2..4 } else { 1..4 }),
        router: [Behavior::Healthy, Behavior::PostOnly("404 Not Found")][random.usize(..2)],
    };
    faults.into_iter().map(case).collect()
}

#[test]
fn no_all_clear_while_writes_fail_and_no_blame_while_they_pass() {
    let (cluster, cases) = (&Cluster::start(), cases());
    let hooks = at_once(cases.iter().enumerate(), |(number, case)| install(cluster, &format!("case-{number}"), case));

    // Nothing is broken yet, so this may see the whole cluster.
    let before: Vec<_> = hooks.iter().map(Hook::stored).collect();
    let fix = undangle(cluster, "fix --yes --grace 0 --probe -o json").success();
    assert!(each(&fix, "check").is_empty(), "{fix}");
    assert_eq!(hooks.iter().map(Hook::stored).collect::<Vec<_>>(), before);

    thread::scope(|scope| {
        for (case, hook) in cases.iter().zip(hooks) {
            let named = thread::Builder::new().name(format!("{case:?}"));
            let check = move || match case.fault {
                Some(fault) => is_never_cleared(hook, fault, case.fails_open),
                None => is_never_blamed(&hook),
            };
            named.spawn_scoped(scope, check).unwrap();
        }
    });
}

fn install<'a>(cluster: &'a Cluster, id: &str, case: &Case) -> Hook<'a> {
    let policy = if case.fails_open { "Ignore" } else { "Fail" };
    let mut hook =
        Manifest::of(case.kind, id).replicas(case.replicas).with("failurePolicy", json!(policy)).install(cluster);
    hook.backend.start_as(case.router);
    hook.wait_called();
    hook
}

fn is_never_cleared(mut hook: Hook, fault: Fault, fails_open: bool) {
    let object = hook.matched_object();
    fault.inject(&mut hook);
    let harmed = |(response, took): &(Response, Duration)| match fails_open {
        true => took.as_secs() >= SHORT_TIMEOUT,
        false => response.message().contains(fault.words()),
    };
    let (response, _) = wait_until("the fault to show", || writes(&hook).into_iter().find(harmed).ok_or("all passed"));
    let why = match response.is_success() {
        true => undangle(hook.cluster, &format!("why {object}")),
        false => why_of(hook.cluster, response.message()),
    };
    assert!(matches!(why.code, 1 | 2), "after {response}: {why}");
    // Only a review shows these, and a probe sends none.
    if !matches!(fault, Fault::SlowHandler | Fault::ServerError) {
        hook.run("wait --timeout 0").exits(1);
    }
}

fn is_never_blamed(hook: &Hook) {
    writes(hook).into_iter().for_each(|(response, _)| drop(response.success()));
    let why = undangle(hook.cluster, &format!("why {} -o json", hook.matched_object())).success();
    assert!(each(&why, "check").is_empty(), "{why}");
    hook.run("why").success();
    hook.run("wait --timeout 0").success();
}

/// Real writes, each with how long it took.
fn writes(hook: &Hook) -> Vec<(Response, Duration)> {
    at_once(0..WRITES, |_| {
        let start = Instant::now();
        (hook.write(), start.elapsed())
    })
}

fn at_once<T: Send, U: Send>(inputs: impl Iterator<Item = T>, job: impl Fn(T) -> U + Sync) -> Vec<U> {
    thread::scope(|scope| {
        let threads: Vec<_> = inputs.map(|input| scope.spawn(|| job(input))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
