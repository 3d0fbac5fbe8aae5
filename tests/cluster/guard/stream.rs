//! A steady stream of healthy writes, to run through a fault.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use lab::{Cluster, Kind, Response, Target};

use super::{Seen, try_write, wait_for_gates};

const PACE: Duration = Duration::from_millis(150);
const MAX_ROUNDS: usize = 5000;

pub struct Stream<'a> {
    cluster: &'a Cluster,
    established: [Target; 2],
}

/// Ends the stream also when the fault's test panics.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<'a> Stream<'a> {
    /// For a cluster in which undangle is armed.
    pub fn new(cluster: &'a Cluster) -> Self {
        let established = ["steady-a", "steady-b"].map(|name| Target::new("default", name));
        for target in &established {
            cluster.ready_service(target);
            wait_for_gates(cluster.client(), target, |seen| *seen == Seen::default());
        }
        Self { cluster, established }
    }

    /// Runs `fault` while objects of both gates are pointed back and forth between two established Services. No
    /// write may fail.
    #[track_caller]
    pub fn through(&self, fault: impl FnOnce()) {
        let failures = self.failures_during(fault);
        assert!(failures.is_empty(), "{} healthy writes failed, the first with {}", failures.len(), failures[0]);
    }

    pub fn failures_during(&self, fault: impl FnOnce()) -> Vec<Response> {
        let (stopped, rounds) = (AtomicBool::new(false), AtomicUsize::new(0));
        let write = || {
            let mut failures = Vec::new();
            for round in (0..MAX_ROUNDS).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let objects =
                    [Kind::Validating, Kind::Crd].map(|kind| kind.object("steady", &self.established[round % 2]));
                failures.extend(objects.iter().map(|o| self.cluster.client().apply(o)).filter(|r| !r.is_success()));
                rounds.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(PACE);
            }
            failures
        };
        let another_round = || {
            let begun = rounds.load(Ordering::Relaxed);
            lab::wait_for("the stream to go on", || rounds.load(Ordering::Relaxed) > begun + 1);
        };
        std::thread::scope(|scope| {
            let (writer, stop) = (scope.spawn(write), Stop(&stopped));
            another_round();
            fault();
            another_round();
            drop(stop);
            writer.join().unwrap()
        })
    }
}

/// Waits until both gates reject a reference to a missing Service.
pub fn wait_until_rejecting(cluster: &Cluster) {
    for kind in [Kind::Validating, Kind::Crd] {
        lab::wait_until("a dangling write to be rejected", || {
            let response = try_write(cluster.client(), kind, "dangling", &Target::new("default", "missing"));
            if response.status == 403 && response.message().contains("service-missing") {
                Ok(())
            } else {
                Err(response)
            }
        });
    }
}
