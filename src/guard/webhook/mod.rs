//! The webhook gate: from an AdmissionReview to verdicts, and back.

mod answer;
mod configuration;
mod creations;
mod fence;
mod gate;
mod notices;
mod plain_text;
mod question;
mod skim;

pub use answer::Decision;
pub use configuration::Configuration;
pub use fence::Fence;
pub use gate::Gate;
pub use notices::ShownNotices;
pub use plain_text::PlainTextSwitch;
pub use question::{Invalid, Question};
pub use skim::Skimmed;

#[cfg(test)]
mod tests;
