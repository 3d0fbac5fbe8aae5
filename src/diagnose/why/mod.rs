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

use std::sync::Arc;

use anyhow::bail;
pub use clue::{Clue, clues, read};
pub use explanation::{Culprit, Explanation};
pub use suspect::{Step, Suspect, Symptom, Target};

use crate::cluster::{Api, Discovery};
use crate::evidence::live::{Gathering, Loader};
use crate::judge::ReferenceName;

#[derive(Clone, Debug)]
pub enum Query {
    /// `kind` is spelt in any way that kubectl takes.
    Object {
        kind: String,
        name: String,
        namespace: Option<String>,
    },
    References(ReferenceName),
    Error(Vec<Clue>),
}

/// What every part of the search needs.
struct Search<'a> {
    api: &'a Api,
    discovery: Arc<Discovery>,
    /// Has every referring object, and nothing of their Services.
    loader: Loader,
}

/// It changes nothing.
pub async fn explain(api: &Api, query: &Query, wanted: &Gathering<'_>) -> anyhow::Result<Explanation> {
    let mut loader = Loader::of_referrers(api, &[]).await;
    if let (true, Some(read)) = (loader.evidence.referrers.is_empty(), loader.failed.first()) {
        bail!("{read}");
    }
    let discovery = loader.discovery(api).await?;
    loader.read_policy_bindings(api).await;
    let mut search = Search { api, discovery, loader };
    let symptoms = match query {
        Query::Object { kind, name, namespace } => vec![search.object(kind, name, namespace.as_deref()).await?],
        Query::References(name) => vec![search.references(name)?],
        Query::Error(clues) => search.error(clues).await?,
    };
    Ok(Explanation::find(api, symptoms, search.loader, wanted, !matches!(query, Query::Error(_))).await)
}
