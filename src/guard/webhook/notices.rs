//! Helm prints every copy of a warning, where kubectl prints one. So a notice is not repeated to Helm.
//!
//! A replica remembers what it has shown. What another has shown, it infers from the objects that Helm has just written.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::evidence::cache::{Cache, Cached};
use crate::guard::Leadership;
use crate::judge::{Check, Finding, ServiceName, Shown, Verdict, Write, text};

const HELM: &str = "helm";
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
/// Any pod can send requests. Past this, notices are repeated.
const MAX_REMEMBERED: usize = 1024;
/// Helm sends its CRDs side by side, so the other replicas give the leader's answers this long to reach their watch.
const LEADERS_HEAD_START: Duration = Duration::from_millis(250);

pub struct ShownNotices {
    leadership: Leadership,
    /// When each user was last shown each notice.
    shown: Mutex<HashMap<(String, Check, ServiceName), Instant>>,
}

impl ShownNotices {
    pub fn new(leadership: Leadership) -> Self {
        Self { leadership, shown: Mutex::default() }
    }

    pub async fn hide_repeats(&self, write: &Write<'_>, verdicts: &mut [Verdict], cache: &Cache) {
        if write.manager != HELM {
            return;
        }
        let head_start = tokio::time::Instant::now() + LEADERS_HEAD_START;
        for verdict in verdicts.iter_mut().filter(|verdict| verdict.shown == Shown::Notice) {
            let key = (text::name(write.user), verdict.finding.check, verdict.finding.backend.service.clone());
            let is_remembered = || self.shown.lock().get(&key).is_some_and(|at| at.elapsed() < REMEMBERED_FOR);
            let was_shown = || {
                is_remembered() || first_use(cache, &verdict.finding).is_some_and(|at| write.at < at + REMEMBERED_FOR)
            };
            if !self.leadership.leads() && !was_shown() {
                tokio::time::sleep_until(head_start).await;
            }
            if was_shown() || !(write.dry_run || self.is_first(key)) {
                verdict.shown = Shown::Nothing;
            }
        }
    }

    fn is_first(&self, key: (String, Check, ServiceName)) -> bool {
        let mut shown = self.shown.lock();
        shown.retain(|_, at| at.elapsed() < REMEMBERED_FOR);
        shown.len() >= MAX_REMEMBERED || shown.insert(key, Instant::now()).is_none()
    }
}

/// When Helm wrote the first of the other objects of this kind that name the same Service.
fn first_use(cache: &Cache, finding: &Finding) -> Option<Timestamp> {
    let is_sibling = |Cached { referrer, meta }: &&Cached| {
        referrer.kind == finding.subject.kind
            && referrer.name != finding.subject.name
            && meta.manager() == HELM
            && referrer.references.iter().any(|reference| reference.backend.service == finding.backend.service)
    };
    cache.view().referrers().filter(is_sibling).filter_map(|cached| cached.referrer.written).min()
}
