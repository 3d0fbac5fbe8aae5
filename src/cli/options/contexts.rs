//! `--all-contexts` and a repeated `--context`: reading several clusters at the same time.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use indicatif::{MultiProgress, ProgressBar};
use tokio::runtime::Handle;

use super::ClusterArgs;
use crate::cluster::Api;
use crate::judge::text;
use crate::render::Shell;

/// With a dozen connections to each, this many clusters stay within the usual limit of 1024 open files.
const AT_ONCE: usize = 32;
/// Answers are handed over in the order of the contexts for this long, and then as they come.
const ORDERED_FOR: Duration = Duration::from_secs(3);
/// A credential plugin may wait for a login that never comes.
const LOGIN_TIME: Duration = Duration::from_secs(60);

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster")]
pub struct ContextArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's own configuration]
    #[arg(long, value_name = "FILE", env = "UNDANGLE_KUBECONFIG")]
    kubeconfig: Option<PathBuf>,

    // With clap's own `env`, the variable would conflict with --all-contexts.
    /// The kubeconfig context to use; repeat it to read several clusters [default: $UNDANGLE_CONTEXT, or the current one]
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,

    /// Read the cluster of every context in the kubeconfig
    #[arg(long, conflicts_with = "context")]
    all_contexts: bool,
}

/// What was read from one cluster.
pub struct Answer<T> {
    /// `None` if the flags ask for one cluster only, and the output then names no context. Not yet printable.
    pub context: Option<String>,
    /// For suggested commands that reach this cluster.
    pub shell: Shell,
    /// Always `Ok` if `context` is `None`.
    pub result: anyhow::Result<T>,
}

impl ContextArgs {
    /// Runs `read` on each cluster, with a progress line whose message it may set.
    ///
    /// `done` gets each answer without waiting for slower clusters, and may print. Its results come back in the order
    /// of the contexts; pass `Ok` to get the answers themselves. If the flags ask for one cluster only, a failure to
    /// read it is this function's error.
    pub fn read<T, U>(
        &self,
        read: impl AsyncFn(&Api, &dyn Fn(String)) -> anyhow::Result<T>,
        mut done: impl FnMut(Answer<T>) -> anyhow::Result<U>,
    ) -> anyhow::Result<Vec<U>> {
        let progress = MultiProgress::new();
        let answer = async |(place, context): (usize, Option<String>)| {
            let cluster = ClusterArgs { kubeconfig: self.kubeconfig.clone(), context: context.clone() };
            let (shell, context) = (cluster.shell(), context.filter(|_| self.names_several()));
            let result = async {
                let api = if context.is_some() { connect_in_time(cluster).await? } else { cluster.connect().await? };
                let prefix = String::from_iter(context.iter().map(|name| format!("{}: ", text::printable(name))));
                let line = super::progress::start(progress.add(ProgressBar::new_spinner()), prefix);
                read(&api, &|message| line.set_message(message)).await
            };
            let result = result.await;
            (place, Answer { context, shell, result })
        };
        let mut answers = futures::stream::iter(self.contexts()?).enumerate().map(answer).buffer_unordered(AT_ONCE);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let results = runtime.block_on(async {
            let mut early: Vec<_> = answers.by_ref().take_until(tokio::time::sleep(ORDERED_FOR)).collect().await;
            early.sort_by_key(|(place, _)| *place);
            let (mut answers, mut results) = (futures::stream::iter(early).chain(answers), Vec::new());
            while let Some((place, answer)) = answers.next().await {
                match answer {
                    Answer { context: None, result: Err(error), .. } => return Err(error),
                    answer => results.push((place, progress.suspend(|| done(answer))?)),
                }
            }
            results.sort_by_key(|(place, _)| *place);
            Ok(results.into_iter().map(|(_, result)| result).collect())
        });
        // Dropping it would wait for a credential plugin that hangs.
        runtime.shutdown_background();
        results
    }

    /// It depends on the flags alone, so that a script gets the same shape of output from any kubeconfig.
    fn names_several(&self) -> bool {
        self.all_contexts || self.context.len() > 1
    }

    /// Each once. `None` is the current context.
    fn contexts(&self) -> anyhow::Result<Vec<Option<String>>> {
        let names = if self.all_contexts { Api::contexts(self.kubeconfig.as_deref())? } else { self.context.clone() };
        if names.is_empty() {
            return Ok(vec![std::env::var_os("UNDANGLE_CONTEXT").map(|name| name.to_string_lossy().into())]);
        }
        let mut seen = HashSet::new();
        Ok(names.into_iter().filter(|name| seen.insert(name.clone())).map(Some).collect())
    }
}

/// kube runs a credential plugin on the calling thread, where it would stop the reading of every other cluster.
async fn connect_in_time(cluster: ClusterArgs) -> anyhow::Result<Api> {
    let connecting = tokio::task::spawn_blocking(move || Handle::current().block_on(cluster.connect()));
    let late = || format!("the kubeconfig's credential plugin did not finish within {LOGIN_TIME:?}");
    tokio::time::timeout(LOGIN_TIME, connecting).await.ok().with_context(late)??
}
