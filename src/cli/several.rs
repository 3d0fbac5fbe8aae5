//! The output of a command that gives one answer for each cluster.

use std::fmt::Display;

use serde::Serialize;
use serde_json::json;

use super::Outcome;
use super::options::{Answer, ContextArgs, Format};
use crate::cluster::Api;
use crate::judge::text;
use crate::render::{self, print};

/// With several contexts, each line of text has its context, and the JSON is a list. The worst outcome counts.
pub fn ask_each<T: Display + Serialize>(
    clusters: &ContextArgs,
    format: Format,
    read: impl AsyncFn(&Api) -> anyhow::Result<T>,
    conclude: impl Fn(&T) -> Outcome,
) -> anyhow::Result<Outcome> {
    let show = |Answer { context, result, .. }: Answer<T>| {
        let label = context.as_deref().map(|name| format!("[{}] ", text::printable(name))).unwrap_or_default();
        let (view, document, outcome) = match result {
            Ok(answer) => (answer.to_string(), json!(answer), conclude(&answer)),
            Err(error) => {
                let message = text::printable(&format!("{error:#}"));
                (format!("unread: {message}\n"), json!({"error": {"message": message}}), Outcome::Incomplete(message))
            }
        };
        if format == Format::Text {
            print(&String::from_iter(view.lines().map(|line| format!("{label}{line}").trim_end().to_owned() + "\n")))?;
        }
        let outcome = if let Outcome::Incomplete(why) = outcome { Outcome::Incomplete(label + &why) } else { outcome };
        Ok((context, document, outcome))
    };
    let answers = clusters.read(async |api, _| read(api).await, show)?;
    if format == Format::Json {
        let labelled =
            answers.iter().map(|(context, it, _)| render::json::merged([json!({"context": context}), it.clone()]));
        print(&match &answers[..] {
            [(None, document, _)] => render::json::pretty(document),
            _ => render::json::pretty(&json!({"contexts": Vec::from_iter(labelled)})),
        })?;
    }
    let rank = |outcome: &Outcome| (matches!(outcome, Outcome::Incomplete(_)), matches!(outcome, Outcome::Findings));
    Ok(answers.into_iter().map(|(.., outcome)| outcome).max_by_key(rank).unwrap_or(Outcome::Clean))
}
