//! The loop that keeps one of undangle's own objects as it should be.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::{self, Api, Change, Collection, Only, Plain};
use crate::judge::text;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(4);
/// Timers stand still while a machine is suspended, but certificates age.
const RESYNC: Duration = Duration::from_secs(600);

/// When to reconcile again. A change that comes earlier always does.
#[derive(Clone, Copy, Debug)]
pub enum Requeue {
    OnChange,
    After(Duration),
}

/// Yields whenever something that a reconciler reads has changed.
pub type Trigger = BoxStream<'static, ()>;

pub fn on_change<T: Send + Sync + 'static>(receiver: watch::Receiver<T>) -> Trigger {
    stream::unfold(receiver, |mut receiver| async move { receiver.changed().await.ok().map(|()| ((), receiver)) })
        .boxed()
}

/// For an object that no store follows. The watch runs only while the reconciler waits for this trigger.
pub fn on_change_of(api: Api, collection: Collection, name: String) -> Trigger {
    let (changed, changes) = watch::channel(());
    let note = move |change: Change<Plain>| {
        if matches!(change, Change::Listed | Change::Applied(_) | Change::Deleted(_)) {
            changed.send_replace(());
        }
    };
    let watching = async move { _ = api.watch(collection, Only::Named(name), note).await };
    stream::select(stream::once(watching), on_change(changes)).boxed()
}

pub trait Reconciler: Sized {
    /// For the log. It follows "cannot".
    const JOB: &'static str;

    async fn reconcile(&mut self) -> anyhow::Result<Requeue>;

    /// The least time between two passes. It bounds the rate of writes if something else keeps undoing them.
    fn pause(&self) -> Duration {
        Duration::from_millis(50)
    }

    async fn run(mut self, triggers: impl IntoIterator<Item = Trigger>) {
        let mut triggers = stream::select_all(triggers).chain(stream::pending());
        let mut retry = FIRST_RETRY;
        loop {
            let requeue = match self.reconcile().await {
                Ok(requeue) => requeue,
                // Another replica came first.
                Err(error) if error.downcast_ref().is_some_and(cluster::Error::is_conflict) => {
                    Requeue::After(FIRST_RETRY)
                }
                Err(error) => {
                    let error = text::printable(&format!("{error:#}"));
                    tracing::warn!(error, "cannot {}; trying again", Self::JOB);
                    // No change cuts this short, because a busy cluster changes all the time.
                    sleep(retry).await;
                    retry = (retry * 2).min(LAST_RETRY);
                    continue;
                }
            };
            retry = FIRST_RETRY;
            sleep(self.pause()).await;
            let delay = match requeue {
                Requeue::OnChange => RESYNC,
                Requeue::After(delay) => delay.min(RESYNC),
            };
            timeout(delay, triggers.next()).await.ok();
        }
    }
}
