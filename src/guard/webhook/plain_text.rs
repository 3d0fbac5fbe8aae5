//! Takes Services with only plain-text ports out of undangle's path while the policy can reject nothing.
//!
//! The leader does this, not the manifests, because only the server knows its mode and `--action`. It writes a field
//! that the manifests leave out, so there is no drift, and without that field undangle hears of every Service.

use std::sync::Arc;
use std::time::Duration;

use kube::api::Patch;
use serde_json::json;
use tokio::time::sleep;

use crate::cluster::{Api, Error, Store};
use crate::guard::index::Mirror;
use crate::guard::{Configuration, Leadership};
use crate::judge::{Action, Known};

const WEBHOOK: &str = "plain-text.announcements.undangle.dev";
/// No Service has this label.
const NO_SERVICE: &str = "undangle.dev/matches-nothing";
/// Bounds the rate of writes if something else undoes them.
const MIN_PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);

pub struct PlainTextSwitch {
    pub api: Api,
    pub leadership: Leadership,
    pub main: Arc<Store<Configuration>>,
    pub mirror: Arc<Mirror>,
    /// The most that this replica's configuration does to a webhook configuration.
    pub action: Action,
}

impl PlainTextSwitch {
    pub async fn run(self) {
        let (mut main, mut index) = (self.main.changes(), self.mirror.changes());
        loop {
            self.leadership.acquired().await;
            if let Err(error) = self.reconcile().await
                && !error.is_conflict()
            {
                tracing::warn!(%error, webhook = WEBHOOK, "cannot change the objectSelector of undangle's webhook");
                sleep(RETRY).await;
                continue;
            }
            sleep(MIN_PAUSE).await;
            tokio::select! {
                _ = main.changed() => {}
                _ = index.changed() => {}
            }
        }
    }

    async fn reconcile(&self) -> Result<(), Error> {
        let Known::Present(main) = self.main.single() else { return Ok(()) };
        let Some(webhook) = main.webhooks.iter().find(|webhook| webhook["name"] == WEBHOOK) else { return Ok(()) };
        let skip = self.mirror.strongest_action().max(Some(self.action)) < Some(Action::Deny);
        if webhook["objectSelector"]["matchLabels"].get(NO_SERVICE).is_some() == skip {
            return Ok(());
        }
        let webhook = json!({"name": WEBHOOK, "objectSelector": {"matchLabels": {NO_SERVICE: skip.then_some("true")}}});
        main.write(&self.api, Patch::Strategic, vec![webhook]).await?;
        tracing::info!(skip, "changed whether Services with only plain-text ports skip undangle");
        Ok(())
    }
}
