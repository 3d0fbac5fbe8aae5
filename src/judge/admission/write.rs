//! The write that is being judged.

use jiff::Timestamp;

use super::Exemption;
use crate::judge::{InstalledBy, Referrer};

/// Where undangle saw a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// In an admission request, so it can still be rejected.
    Admission,
    /// In a watch, after a gate had admitted it.
    WatchBehindGate,
    /// In a watch, and no gate is installed for its kind: the writer saw nothing.
    WatchWithoutGate,
}

/// Who writes, and how.
#[derive(Clone, Copy, Debug)]
pub struct Write<'a> {
    pub origin: Origin,
    /// Empty in a watch.
    pub user: &'a str,
    pub manager: &'a str,
    pub dry_run: bool,
    /// It creates the referring object.
    pub creates: bool,
    /// This write brings Velero's restore label. The label stays on the object, so an old one counts for nothing.
    pub by_velero: bool,
    /// The referring object as it was before an update.
    pub before: Option<&'a Referrer>,
    /// The Helm release or Argo CD application of the Service or Namespace that it deletes.
    pub deletes_from: Option<&'a InstalledBy>,
    /// It changes a backend that belongs to the same release as the referring object.
    pub within_release: bool,
    /// Whatever the check's action is, it gets a warning at most.
    pub must_be_admitted: bool,
    /// Those of `undangle allow`.
    pub exemptions: &'a [Exemption],
    /// Whether the facts are known to be current.
    pub confirmed: bool,
    pub at: Timestamp,
}

impl Write<'_> {
    /// With no writer, nothing before it, and nothing confirmed.
    pub fn new(origin: Origin, at: Timestamp) -> Self {
        Self {
            origin,
            user: "",
            manager: "",
            dry_run: false,
            creates: false,
            by_velero: false,
            before: None,
            deletes_from: None,
            within_release: false,
            must_be_admitted: false,
            exemptions: &[],
            confirmed: false,
            at,
        }
    }
}
