//! Takes Services with only plain-text ports out of undangle's path while the policy can reject nothing.
//!
//! The leader does this, not the manifests, because only the server knows its mode and `--action`. It writes a field
//! that the manifests leave out, so there is no drift, and without that field undangle hears of every Service.

use std::sync::Arc;

use kube::api::Patch;
use serde_json::json;

use crate::cluster::{Api, Error, Store};
use crate::guard::index::Mirror;
use crate::guard::reconcile::{Reconciler, Requeue, on_change};
use crate::guard::{Configuration, Leadership};
use crate::judge::{Action, Known};

const WEBHOOK: &str = "plain-text.announcements.undangle.dev";
/// No Service has this label.
const NO_SERVICE: &str = "undangle.dev/matches-nothing";

pub struct PlainTextSwitch {
    pub api: Api,
    pub leadership: Leadership,
    pub main: Arc<Store<Configuration>>,
    pub mirror: Arc<Mirror>,
    /// The most that this replica's configuration does to a webhook configuration.
    pub action: Action,
}

impl Reconciler for PlainTextSwitch {
    const JOB: &'static str = "change the objectSelector of undangle's webhook for plain-text ports";

    async fn reconcile(&mut self) -> anyhow::Result<Requeue> {
        self.leadership.acquired().await;
        self.set_selector().await?;
        Ok(Requeue::OnChange)
    }
}

impl PlainTextSwitch {
    pub async fn follow(self) {
        let triggers = [on_change(self.main.changes()), on_change(self.mirror.changes())];
        self.run(triggers).await;
    }

    async fn set_selector(&self) -> Result<(), Error> {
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
