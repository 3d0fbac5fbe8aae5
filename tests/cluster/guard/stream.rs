//! A steady stream of healthy writes, to run through a fault.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use lab::{Cluster, Kind, Response, Target, objects};

use super::{Seen, try_write, wait_for_gates};

const PACE: Duration = Duration::from_millis(150);
const MAX_ROUNDS: usize = 5000;

pub struct Stream<'a> {
    cluster: &'a Cluster,
    established: [Target; 2],
    new_services: bool,
    rounds: AtomicUsize,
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
        Self { cluster, established, new_services: false, rounds: AtomicUsize::new(0) }
    }

    /// Each round also creates a Service, and at once a webhook configuration that names it. That needs a grace.
    pub fn with_new_services(self) -> Self {
        Self { new_services: true, ..self }
    }

    /// Waits until the running stream has made so many whole rounds more.
    pub fn wait_for_rounds(&self, count: usize) {
        let begun = self.rounds.load(Ordering::Relaxed);
        lab::wait_for("the stream to go on", || self.rounds.load(Ordering::Relaxed) > begun + count);
    }

    fn round(&self, round: usize) -> Vec<Response> {
        let client = self.cluster.client();
        let steady = [Kind::Validating, Kind::Crd].map(|kind| kind.object("steady", &self.established[round % 2]));
        let mut responses: Vec<_> = steady.iter().map(|object| client.apply(object)).collect();
        if self.new_services {
            let id = format!("new-{round}");
            let target = Target::new("default", &id).port([443, 8080][round % 2]);
            responses.push(client.create(&objects::service(&target)));
            responses.push(try_write(client, Kind::Validating, &id, &target));
        }
        responses
    }

    /// Runs `fault` while objects of both gates are pointed back and forth between two established Services. No
    /// write may fail.
    #[track_caller]
    pub fn through(&self, fault: impl FnOnce()) {
        let failures = self.failures_during(fault);
        assert!(failures.is_empty(), "{} healthy writes failed, the first with {}", failures.len(), failures[0]);
    }

    pub fn failures_during(&self, fault: impl FnOnce()) -> Vec<Response> {
        let stopped = AtomicBool::new(false);
        let write = || {
            let mut failures = Vec::new();
            for _ in (0..MAX_ROUNDS).take_while(|_| !stopped.load(Ordering::Relaxed)) {
                let responses = self.round(self.rounds.load(Ordering::Relaxed));
                failures.extend(responses.into_iter().filter(|response| !response.is_success()));
                self.rounds.fetch_add(1, Ordering::Relaxed);
                std::thread::sleep(PACE);
            }
            failures
        };
        std::thread::scope(|scope| {
            let (writer, stop) = (scope.spawn(write), Stop(&stopped));
            self.wait_for_rounds(1);
            fault();
            self.wait_for_rounds(1);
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
