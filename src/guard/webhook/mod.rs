//! The webhook gate: from an AdmissionReview to verdicts, and back.

mod creations;
mod fence;
mod gate;
mod notices;
mod plain_text;
mod request;
mod response;
mod skim;

pub use fence::Fence;
pub use gate::Gate;
pub use notices::ShownNotices;
pub use plain_text::PlainTextSwitch;
pub use request::{AdmissionRequest, Invalid};
pub use response::Decision;
pub use skim::Skimmed;

#[cfg(test)]
mod tests;
