//! Which cluster to talk to.

use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, ensure};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::Api;
use crate::judge::text;

impl Api {
    /// The names of the kubeconfig's contexts, in its order. There is at least one.
    pub fn contexts(file: Option<&Path>) -> anyhow::Result<Vec<String>> {
        let kubeconfig = read(file)?.context("--all-contexts needs a kubeconfig: set KUBECONFIG or --kubeconfig")?;
        ensure!(!kubeconfig.contexts.is_empty(), "--all-contexts found no context in the kubeconfig");
        Ok(kubeconfig.contexts.into_iter().map(|context| context.name).collect())
    }
}

/// Only with no kubeconfig at all is it the pod's own cluster: a command must not reach that one by mistake.
pub async fn find(file: Option<&Path>, context: Option<&str>) -> anyhow::Result<Config> {
    match (read(file)?, context) {
        (Some(kubeconfig), _) => {
            if let Some(name) = context.filter(|name| kubeconfig.contexts.iter().all(|it| it.name != *name)) {
                anyhow::bail!("the kubeconfig has no context named {}", text::printable(name));
            }
            let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
            Config::from_custom_kubeconfig(kubeconfig, &options).await.context("cannot use the kubeconfig")
        }
        (None, Some(_)) => anyhow::bail!("--context needs a kubeconfig: set KUBECONFIG or --kubeconfig"),
        (None, None) => Config::incluster().context("found no cluster: set KUBECONFIG or --kubeconfig"),
    }
}

fn read(file: Option<&Path>) -> anyhow::Result<Option<Kubeconfig>> {
    if let Some(file) = file {
        return Ok(Some(Kubeconfig::read_from(file)?));
    }
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        return merge(env::home_dir().map(|home| home.join(".kube/config")));
    };
    let merged = merge(env::split_paths(&list))?;
    ensure!(merged.is_some(), "found no cluster: no file in KUBECONFIG={} exists", list.display());
    Ok(merged)
}

/// As kubectl does: a missing file is skipped, and the first file to set a value wins. kube's own `from_env` fails on
/// a missing file.
fn merge(files: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<Option<Kubeconfig>> {
    let mut merged: Option<Kubeconfig> = None;
    for file in files {
        let mut next = match Kubeconfig::read_from(&file) {
            Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == io::ErrorKind::NotFound => continue,
            next => next.with_context(|| format!("cannot read the kubeconfig {}", file.display()))?,
        };
        // This is how kubectl writes "not set".
        next.current_context.take_if(|name| name.is_empty());
        merged = Some(merged.unwrap_or_default().merge(next)?);
    }
    Ok(merged)
}
