//! The webhook gate: from an AdmissionReview to verdicts, and back.

mod answer;
mod fence;
mod gate;
mod question;
mod skim;

pub use answer::Decision;
pub use fence::Fence;
pub use gate::Gate;
pub use question::{Invalid, Question};
pub use skim::Skimmed;

#[cfg(test)]
mod tests;
