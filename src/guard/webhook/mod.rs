//! The webhook gate: from an AdmissionReview to verdicts, and back.

mod backend_changes;
mod backend_request;
mod backends_webhook;
mod bundle_changes;
mod creations;
mod fence;
mod gate;
mod notices;
mod plain_text;
mod registration;
mod request;
mod response;
mod serving_pods;
mod skim;

pub use backends_webhook::{BACKENDS_PATH, backends_webhook};
pub use fence::fence_webhook;
pub use gate::Gate;
pub use notices::ShownNotices;
pub use plain_text::PlainTextSwitch;
pub use registration::Registration;
pub use request::{AdmissionRequest, Called, Invalid, RequestSubject};
pub use response::Decision;
pub use serving_pods::ServingPodsCache;
pub use skim::Skimmed;

#[cfg(test)]
mod tests;
