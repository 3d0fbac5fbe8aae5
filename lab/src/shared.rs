//! One control plane for the tests of a group that run at the same time.

use std::sync::{Arc, OnceLock, Weak};
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::Cluster;

/// A round begins when the one before it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Round {
    /// One test at a time.
    First,
    /// Side by side.
    Early,
    /// Side by side.
    Main,
    /// One test at a time.
    Last,
}

/// Tests with the same turn run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    round: Round,
    place: Option<(&'static str, usize)>,
}

impl Turn {
    /// Where tests run one at a time, they go by their module's name, and then by their position in it.
    pub fn new(round: Round, module: &'static str, position: usize) -> Self {
        Self { round, place: matches!(round, Round::First | Round::Last).then_some((module, position)) }
    }
}

/// The first test to arrive starts the cluster and `T`, and the last to finish ends them. A test that arrives after
/// its turn has passed gets a new cluster, so the order holds however the harness schedules the tests.
pub struct SharedCluster<T = ()> {
    current: Mutex<Weak<Instance<T>>>,
}

struct Instance<T> {
    started: OnceLock<(Cluster, T)>,
    queue: Mutex<Queue>,
    has_moved: Condvar,
}

struct Queue {
    /// Of the tests that wait or run.
    turns: Vec<Turn>,
    latest_begun: Option<Turn>,
}

/// A test's place in the queue, until it is dropped.
struct Member<T> {
    instance: Arc<Instance<T>>,
    turn: Turn,
}

impl<T> SharedCluster<T> {
    #[expect(clippy::new_without_default, reason = "it is only of use in a static")]
    pub const fn new() -> Self {
        Self { current: Mutex::new(Weak::new()) }
    }

    pub fn run(&self, turn: Turn, start: impl FnOnce() -> (Cluster, T), test: impl FnOnce(&Cluster, &T)) {
        let member = self.join(turn);
        let (cluster, extra) = member.instance.started.get_or_init(start);
        member.wait_for_its_turn();
        cluster.network().enter().expect("enter the cluster's network");
        test(cluster, extra);
    }

    fn join(&self, turn: Turn) -> Member<T> {
        let mut current = self.current.lock();
        if let Some(instance) = current.upgrade()
            && instance.queue.lock().add(turn)
        {
            return Member { instance, turn };
        }
        let queue = Mutex::new(Queue { turns: vec![turn], latest_begun: None });
        let instance = Arc::new(Instance { started: OnceLock::new(), queue, has_moved: Condvar::new() });
        *current = Arc::downgrade(&instance);
        Member { instance, turn }
    }
}

impl Queue {
    /// False if that turn has passed.
    fn add(&mut self, turn: Turn) -> bool {
        let is_in_time = self.latest_begun <= Some(turn);
        if is_in_time {
            self.turns.push(turn);
        }
        is_in_time
    }
}

impl<T> Member<T> {
    fn wait_for_its_turn(&self) {
        let mut queue = self.instance.queue.lock();
        self.instance.has_moved.wait_while(&mut queue, |queue| queue.turns.iter().any(|other| *other < self.turn));
        queue.latest_begun = Some(self.turn);
    }
}

impl<T> Drop for Member<T> {
    fn drop(&mut self) {
        // The last member's panic shows the logs when it ends the cluster.
        if thread::panicking() && Arc::strong_count(&self.instance) > 1 {
            self.instance.started.get().iter().for_each(|(cluster, _)| cluster.site.print_log_tails());
        }
        let mut queue = self.instance.queue.lock();
        if let Some(position) = queue.turns.iter().position(|turn| *turn == self.turn) {
            queue.turns.swap_remove(position);
        }
        self.instance.has_moved.notify_all();
    }
}
