//! Helm prints every copy of a warning, where kubectl prints one. So a replica does not repeat a notice to Helm.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::judge::{Check, ServiceName, Shown, Verdict, Write, text};

const REMEMBERED_FOR: Duration = Duration::from_secs(60);
/// Any pod can send requests. Past this, notices are repeated.
const MAX_REMEMBERED: usize = 1024;

/// When each user was last shown each notice.
#[derive(Default)]
pub struct ShownNotices(Mutex<HashMap<(String, Check, ServiceName), Instant>>);

impl ShownNotices {
    pub fn hide_repeats(&self, write: &Write, verdicts: &mut [Verdict]) {
        if write.manager != "helm" {
            return;
        }
        for verdict in verdicts.iter_mut().filter(|verdict| verdict.shown == Shown::Notice) {
            let key = (text::name(write.user), verdict.finding.check, verdict.finding.backend.service.clone());
            let mut shown = self.0.lock();
            shown.retain(|_, at| at.elapsed() < REMEMBERED_FOR);
            if shown.contains_key(&key) {
                verdict.shown = Shown::Nothing;
            } else if !write.dry_run && shown.len() < MAX_REMEMBERED {
                shown.insert(key, Instant::now());
            }
        }
    }
}
