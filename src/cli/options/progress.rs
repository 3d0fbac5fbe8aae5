//! A line that shows, on a terminal only, what a command is doing.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::evidence::files::Progress;

/// Start it only once the cluster is connected: a credential plugin may be asking for a password.
pub(super) fn start(line: ProgressBar, prefix: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix}{msg} ({elapsed})").expect("it is a constant");
    let line = line.with_style(style).with_finish(ProgressFinish::AndClear);
    line.set_prefix(prefix);
    line.set_message("Reading the cluster");
    line.enable_steady_tick(Duration::from_millis(100));
    line
}

/// How far `lint --build` is. Without a terminal, it is told on the standard error at long intervals.
#[derive(Default)]
pub struct RenderProgress(OnceLock<ProgressBar>);

impl RenderProgress {
    const INTERVAL: Duration = Duration::from_secs(20);

    pub fn show(&self, progress: Progress) {
        let line = self.0.get_or_init(|| start(ProgressBar::new_spinner(), String::new()));
        match progress {
            Progress::Queued(count) => line.update(|state| state.set_len(state.len().unwrap_or(0) + count as u64)),
            Progress::Done => line.inc(1),
        }
        let message = format!("Reading and rendering: {} of {} done", line.position(), line.length().unwrap_or(0));
        if line.is_hidden() && line.elapsed() > Self::INTERVAL {
            line.reset_elapsed();
            crate::render::tell(&message);
        }
        line.set_message(message);
    }
}

/// Shows the line while `work` runs, and gives it a way to set the message.
pub async fn with_progress<T>(work: impl AsyncFnOnce(&dyn Fn(String)) -> T) -> T {
    let line = start(ProgressBar::new_spinner(), String::new());
    work(&|message| line.set_message(message)).await
}

/// For work that takes minutes and prints meanwhile. It also gets a way to print with the line cleared. Without a
/// terminal, each wait is told once on the standard error.
pub async fn with_progress_and_output<T>(work: impl AsyncFnOnce(&dyn Fn(String), &dyn Fn(&dyn Fn())) -> T) -> T {
    let (line, told) = (start(ProgressBar::new_spinner(), String::new()), RefCell::new(HashSet::new()));
    let progress = |message: String| {
        if line.is_hidden() && message.starts_with("Waiting") && told.borrow_mut().insert(message.clone()) {
            crate::render::tell(&message);
        }
        line.set_message(message);
    };
    work(&progress, &|print| line.suspend(print)).await
}
