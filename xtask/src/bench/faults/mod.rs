//! The time bounds of the table "Faults" in `docs/operations.md`.

mod fault;
mod install;
mod probes;
mod relay;

use std::cmp::Reverse;
use std::sync::{Mutex, RwLock, mpsc};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use lab::{Cluster, wait_for};

pub use self::fault::Fault;
use self::fault::{Bound, OUTLASTS_INDEX};
use self::install::Install;
use self::probes::{Observed, Probes, Recovery};
use super::stage::shards;
use super::table::Row;
use super::{Bench, Group};

/// The faults mostly wait, so this many run side by side even on two cores.
const CLUSTERS: usize = 5;

pub(super) fn measure(bench: &mut Bench, faults: &[Fault]) {
    let mut longest_first = faults.to_vec();
    longest_first.sort_by_key(|fault| Reverse(fault.spec().duration));
    let (queue, (sender, results)) = (Mutex::new(longest_first.into_iter()), mpsc::channel());
    let next = || queue.lock().expect("nothing panics while it is held").next();
    let (binary, deploy) = (&bench.binary, &bench.deploy);
    // No fault begins while another cluster's start takes the cores.
    let starting = RwLock::new(());
    let mut rows: Vec<_> = thread::scope(|scope| {
        for _ in 0..CLUSTERS.min(faults.len()) {
            let (sender, starting) = (sender.clone(), &starting);
            scope.spawn(move || {
                let start = starting.read();
                let cluster = Cluster::start();
                let install = Install::new(&cluster, binary, deploy);
                drop(start);
                drop(starting.write());
                while let Some(fault) = next() {
                    let row = row(fault, &observe(&install, fault));
                    eprintln!("         {}: {}", row.work, row.undangle);
                    sender.send((fault, row)).expect("the results are awaited");
                }
            });
        }
        drop(sender);
        results.into_iter().collect()
    });
    rows.sort_by_key(|(fault, _)| *fault);
    rows.into_iter().for_each(|(_, row)| bench.table.add(Group::Faults, row));
}

fn observe(install: &Install, fault: Fault) -> Observed {
    let duration = fault.spec().duration;
    install.node.wait_armed();
    probes::wait_until_rejecting(install.cluster);
    if matches!(fault.spec().bound, Bound::UntilIndexExpires) {
        // The worst moment is just after a renewal.
        let expires = || shards(install.cluster)[0]["spec"]["expires"].clone();
        let before = expires();
        wait_for("the index to be renewed", || expires() != before);
    }
    // Too many new Services would fill the index's pending entries, and it would then stop rejecting for that reason.
    let interval = Duration::from_millis(if duration < OUTLASTS_INDEX { 500 } else { 1000 });
    Probes::during(install.cluster, &format!("{fault:?}").to_lowercase(), interval, |probes| {
        let undo = fault.cause(install);
        let caused = Instant::now();
        probes.add_service();
        sleep(duration);
        undo.map_or(caused, |undo| {
            undo();
            Instant::now()
        })
    })
}

fn row(fault: Fault, observed: &Observed) -> Row {
    let spec = fault.spec();
    let seconds = |duration: Duration| format!("{:.1} s", duration.as_secs_f64());
    let wrong = observed.wrong.map_or("no wrong rejection".into(), |wrong| {
        format!("wrong until {}, one Service for {}", seconds(wrong.until), seconds(wrong.longest))
    });
    let recovery = match observed.recovery {
        Recovery::NeverStopped => "never stopped rejecting".into(),
        Recovery::After(delay) => format!("rejects again after {}", seconds(delay)),
        Recovery::NotWithin(limit) => format!("does not reject again within {}", seconds(limit)),
    };
    let strained = if observed.strained { " (`strained`)" } else { "" };
    let (goal, met) = match spec.bound {
        Bound::Never => ("never wrong".into(), observed.wrong.is_none()),
        Bound::UntilIndexExpires => until(90, observed),
        Bound::Until(limit) => until(limit, observed),
        Bound::EachService(limit) => (
            format!("one Service for {limit} s at most"),
            observed.wrong.is_none_or(|wrong| wrong.longest <= Duration::from_secs(limit)),
        ),
    };
    Row::new(format!("Fault: {}", spec.name), None, format!("{wrong}; {recovery}{strained}"))
        .beside(format!("cause gone at {}; {} new Services", seconds(observed.cause_gone), observed.services))
        .goal_at_any_size(&goal, met && !matches!(observed.recovery, Recovery::NotWithin(_)))
}

fn until(limit: u64, observed: &Observed) -> (String, bool) {
    let met = observed.wrong.is_none_or(|wrong| wrong.until <= Duration::from_secs(limit));
    (format!("wrong until {limit} s at most"), met)
}
