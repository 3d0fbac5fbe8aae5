//! The leader's regular reading of the API server's counts of failed calls.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;

use super::{Audit, Observation};

impl Audit {
    pub(super) async fn read_counters(&self, observations: mpsc::Sender<Observation>) {
        let readable = &self.metrics.backends.call_counters_readable;
        let mut ticks = tokio::time::interval(self.options.interval());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (api, mut was_readable) = (self.api.with_timeout(Duration::from_secs(20)), true);
        loop {
            ticks.tick().await;
            if !self.leadership.reports() {
                readable.clear();
                self.leadership.acquired_or_failed().await;
                ticks.reset();
            }
            let reading = api.call_counters_in_turn().await;
            readable.get_or_create(&[]).set(reading.is_ok().into());
            match (&reading, std::mem::replace(&mut was_readable, reading.is_ok())) {
                (Err(error), true) => tracing::warn!(
                    %error,
                    "cannot read the API server's /metrics, so the check calls-failing does not run; it needs `get` on \
                     that non-resource URL"
                ),
                (Ok(_), false) => tracing::info!("the API server's /metrics can be read again"),
                _ => {}
            }
            if let Ok(counters) = reading {
                observations.send(Observation::Counters(counters)).await.ok();
            }
        }
    }
}
