//! From a symptom to its cause.
//!
//! First every reference that a stuck request would reach becomes a suspect. Only those are then examined and
//! called, and the ones that work drop out of the answer.

mod answer;
mod clue;
mod contents;
mod discovery;
mod object;
mod pasted;
mod suspect;

pub use answer::Answer;
use anyhow::bail;
pub use clue::{Clue, clues};
use jiff::SignedDuration;

use self::discovery::Discovery;
use crate::cluster::Api;
use crate::evidence::live::{FailedRead, Survey};

#[derive(Clone, Debug)]
pub enum Question {
    /// `kind` is spelt in any way that kubectl takes.
    Object {
        kind: String,
        name: String,
        namespace: Option<String>,
    },
    Error(Vec<Clue>),
}

/// What every part of the search needs.
struct Inquiry<'a> {
    api: &'a Api,
    discovery: Discovery,
    /// Every referring object, with nothing of its Services.
    survey: Survey,
    failed: Vec<FailedRead>,
}

/// It only reads. The `grace` changes no verdict, only the command that is suggested.
pub async fn ask(api: &Api, question: &Question, grace: SignedDuration) -> anyhow::Result<Answer> {
    let (discovery, mut survey) = tokio::join!(Discovery::read(api), Survey::of_referrers(api, &[]));
    let failed = std::mem::take(&mut survey.failed);
    if let (true, Some(read)) = (survey.referrers.is_empty(), failed.first()) {
        bail!("{read}");
    }
    let mut inquiry = Inquiry { api, discovery: discovery?, survey, failed };
    let symptoms = match question {
        Question::Object { kind, name, namespace } => vec![inquiry.object(kind, name, namespace.as_deref()).await?],
        Question::Error(clues) => inquiry.error(clues).await?,
    };
    Ok(Answer::find(api, &symptoms, grace, inquiry.failed).await)
}
