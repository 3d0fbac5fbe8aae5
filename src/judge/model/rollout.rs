//! How a controller replaces its pods when their template changes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rollout {
    pub max_unavailable: Amount,
    /// It may start a new pod beside the old ones.
    pub surges: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Rollout {
    /// Whether it stops all the `wanted` pods without waiting for a new one.
    pub(super) fn stops_all(self, wanted: usize, rounds_up: bool) -> bool {
        let at_once = match self.max_unavailable {
            Amount::Count(count) => count,
            Amount::Percent(percent) if rounds_up => wanted.saturating_mul(percent).div_ceil(100),
            Amount::Percent(percent) => wanted.saturating_mul(percent) / 100,
        };
        // With neither, no update could ever finish, so the controller stops one pod.
        at_once.max(usize::from(!self.surges)) >= wanted
    }
}
