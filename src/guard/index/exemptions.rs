//! Brings the exemptions of `undangle allow` to the policy, and tells the command when they have arrived.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::Mirror;
use crate::cluster::{Api, Health, Store};
use crate::evidence::cache::Cache;
use crate::guard::reconcile::{Reconciler, Requeue, on_change};
use crate::guard::{Install, Leadership, StoredExemptions};
use crate::judge::Known;

/// Used only while a change waits for the index: what the index must hold also changes as exemptions end.
const RECHECK: Duration = Duration::from_secs(1);
/// For each API server's own copy of the index to catch up.
const DELAY: Duration = Duration::from_millis(400);

/// As `spec.exemptions` has them. `None` while the ConfigMap's content is not known.
pub(super) fn in_force(stored: &Known<Arc<StoredExemptions>>) -> Option<BTreeMap<String, i64>> {
    let mut all = match stored {
        Known::Unknown => return None,
        Known::Missing => Vec::new(),
        Known::Present(stored) => stored.read().unwrap_or_default(),
    };
    all.retain(|exemption| exemption.is_in_force(Timestamp::now()));
    Some(all.iter().filter_map(|one| Some((one.service.to_string(), one.until?.as_second()))).collect())
}

pub struct ExemptionsReconciler {
    pub api: Api,
    pub install: Install,
    pub stored: Arc<Store<StoredExemptions>>,
    pub cache: Arc<Cache>,
    /// None without the policy gate. The webhook gate reads the ConfigMap live.
    pub mirror: Option<Arc<Mirror>>,
    pub leadership: Leadership,
}

impl Reconciler for ExemptionsReconciler {
    const JOB: &'static str = "mark the exemptions as applied";

    async fn reconcile(&mut self) -> anyhow::Result<Requeue> {
        self.leadership.acquired().await;
        let known = self.stored.single();
        let Some(stored) = known.present().filter(|stored| !stored.is_applied() && stored.read().is_ok()) else {
            return Ok(Requeue::OnChange);
        };
        if !self.index_has(&known) {
            return Ok(Requeue::After(RECHECK));
        }
        sleep(DELAY).await;
        let owner = self.cache.view().uid(&self.install.service().key()).map(str::to_owned);
        self.install.mark_applied(&self.api, stored, owner.as_deref()).await?;
        tracing::info!(exemptions = ?in_force(&known).unwrap_or_default(), "applied the exemptions");
        Ok(Requeue::OnChange)
    }
}

impl ExemptionsReconciler {
    pub async fn follow(self) {
        let mut triggers = vec![on_change(self.stored.changes())];
        triggers.extend(self.mirror.as_ref().map(|mirror| on_change(mirror.changes())));
        self.run(triggers).await;
    }

    fn index_has(&self, stored: &Known<Arc<StoredExemptions>>) -> bool {
        let wanted = in_force(stored);
        self.mirror.as_ref().is_none_or(|mirror| {
            mirror.health() == Health::Current
                && mirror.all().iter().all(|shard| Some(&shard.spec.exemptions) == wanted.as_ref())
        })
    }
}
