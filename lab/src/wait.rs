//! Waiting for a condition.

use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a machine that is busy with other tests and a build.
const DEADLINE: Duration = Duration::from_secs(180);

/// Waits until `holds` is true.
#[track_caller]
pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    wait_until(what, || holds().then_some(()).ok_or("it is not so"));
}

/// Waits until `attempt` succeeds. The last error is shown if it never does.
#[track_caller]
pub fn wait_until<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    wait_within(DEADLINE, what, attempt)
}

/// [`wait_until`] with a deadline of the caller's own.
#[track_caller]
pub fn wait_within<T, E: Display>(deadline: Duration, what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if start.elapsed() > deadline => {
                panic!("waited {deadline:?} for {what}: {error}")
            }
            // A short wait ends promptly, and a long one costs little.
            Err(_) => sleep((start.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(500))),
        }
    }
}
