//! From a symptom to its cause.
//!
//! First every reference that a stuck request would reach becomes a suspect. Only those are then examined and
//! called, and the ones that work drop out of the explanation.

mod clue;
mod contents;
mod explanation;
mod object;
mod pasted;
mod policies;
mod steps;
mod suspect;

use anyhow::bail;
pub use clue::{Clue, clues, read};
pub use explanation::{Culprit, Explanation};
use jiff::SignedDuration;
pub use suspect::{Step, Suspect, Symptom, Target};

use crate::cluster::{Api, Discovery};
use crate::evidence::live::{FailedRead, Loader};
use crate::judge::{Kind, Program};

#[derive(Clone, Debug)]
pub enum Query {
    /// `kind` is spelt in any way that kubectl takes.
    Object {
        kind: String,
        name: String,
        namespace: Option<String>,
    },
    Error(Vec<Clue>),
}

/// What every part of the search needs.
struct Search<'a> {
    api: &'a Api,
    discovery: Discovery,
    /// Has every referring object, and nothing of their Services.
    loader: Loader,
    policies_unread: Option<FailedRead>,
}

/// It only reads. The `grace` changes no result, only the command that is suggested.
pub async fn explain(api: &Api, query: &Query, grace: SignedDuration) -> anyhow::Result<Explanation> {
    let (discovery, mut loader, counted) =
        tokio::join!(Discovery::read(api), Loader::of_referrers(api, &[]), api.timed_reading());
    if let (true, Some(read)) = (loader.evidence.referrers.is_empty(), loader.failed.first()) {
        bail!("{read}");
    }
    let discovery = discovery?;
    let policies_unread = loader.read_policy_bindings(api, &discovery).await.err();
    let mut search = Search { api, discovery, loader, policies_unread };
    let symptoms = match query {
        Query::Object { kind, name, namespace } => vec![search.object(kind, name, namespace.as_deref()).await?],
        Query::Error(clues) => search.error(clues).await?,
    };
    let is_reviewer = |it: &Suspect| it.subject().is_some_and(|subject| subject.kind != Kind::ApiService);
    let only_probes =
        matches!(query, Query::Object { .. }) && symptoms.iter().flat_map(Symptom::all_suspects).any(is_reviewer);
    let mut explanation = Explanation::find(api, symptoms, grace, search.loader, counted).await;
    if only_probes && !explanation.blames() && explanation.incomplete().is_none() {
        let purpose =
            "A probe cannot show a handler that is slow or fails. If a request still fails, pipe its error into";
        explanation.steps.push(Step { purpose, command: Program::Undangle.with(&["why", "-"]) });
    }
    // Few policies have a parameter, so a role without them still gets an answer.
    explanation.warnings.extend(search.policies_unread.map(|read| read.to_string()));
    Ok(explanation)
}
