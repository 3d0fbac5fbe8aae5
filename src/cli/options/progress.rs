//! A line that shows, on a terminal only, what a command is doing.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Start it only once the cluster is connected: a credential plugin may be asking for a password.
pub(super) fn start(line: ProgressBar, prefix: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {prefix}{msg} ({elapsed})").expect("it is a constant");
    let line = line.with_style(style).with_finish(ProgressFinish::AndClear);
    line.set_prefix(prefix);
    line.set_message("Reading the cluster");
    line.enable_steady_tick(Duration::from_millis(100));
    line
}

/// Shows the line while `work` runs, and gives it a way to set the message.
pub async fn with_progress<T>(work: impl AsyncFnOnce(&dyn Fn(String)) -> T) -> T {
    let line = start(ProgressBar::new_spinner(), String::new());
    work(&|message| line.set_message(message)).await
}
