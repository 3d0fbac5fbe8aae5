//! Bringing back the workloads whose controllers have backed off.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::sleep;

use super::{Event, Recovery};
use crate::diagnose::{BackingOff, Examination, WaitsFor};
use crate::judge::ShortOfPods;

const ROUNDS: usize = 10;
const PAUSE: Duration = Duration::from_millis(500);

impl Recovery<'_> {
    pub(super) async fn retry_workloads(&mut self, examination: &Examination) {
        if let Some(read) = &examination.loader.back_offs_unread {
            (self.tell)(Event::NotRetried(format!("some workloads may have been missed: {}", read.missing().message)));
        }
        let backends = BTreeSet::from_iter(examination.diagnoses.iter().filter_map(|it| it.workload_status.workload()));
        let (mut first, mut then) = (Vec::new(), Vec::new());
        for BackingOff { controller, waits_for } in self.backing_off(examination) {
            match (waits_for, examination.would_miss(&controller)) {
                (WaitsFor::Webhook(_), _) => {}
                _ if backends.contains(&controller.workload) => first.push(controller),
                (_, Some(webhook)) => (self.tell)(Event::HeldBack(controller, webhook.clone())),
                (_, None) => then.push(controller),
            }
        }
        self.retry_until_they_have_pods(first).await;
        self.retry_until_they_have_pods(then).await;
    }

    /// One new pod shows that the controller is at work again. A StatefulSet creates the next only once that is ready.
    async fn retry_until_they_have_pods(&mut self, mut waiting: Vec<ShortOfPods>) {
        for _ in 0..ROUNDS {
            if waiting.is_empty() {
                return;
            }
            (self.progress)(format!("Making controllers try again: {} left", waiting.len()));
            self.retry(waiting.iter().map(|it| it.object.clone()).collect()).await;
            waiting.retain(|it| self.retried.get(&it.object).is_some_and(Option::is_some));
            sleep(PAUSE).await;
            for (controller, has) in self.api.pods_now(std::mem::take(&mut waiting)).await {
                match has {
                    Some(has) if has > controller.has => (self.tell)(Event::Retried(ShortOfPods { has, ..controller })),
                    _ => waiting.push(controller),
                }
            }
        }
        waiting.into_iter().for_each(|controller| (self.tell)(Event::StillShort(controller)));
    }
}
