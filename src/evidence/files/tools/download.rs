//! Charts from Helm repositories and OCI registries, and the cache of those that are pinned.

use std::fs;
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use tempfile::TempDir;

use super::process::{Process, TIMED_OUT};
use super::{Failure, Tools, plain};

/// Each folder in it is an unpacked chart. The number is the version of this format.
const CACHE: &str = "undangle/charts-v1";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct RemoteChart {
    /// An `https://`, `http://` or `oci://` URL.
    pub repository: String,
    /// `None` if an `oci://` URL names the chart itself.
    pub name: Option<String>,
    /// A version, a range of versions, or an OCI tag or digest. `None` for the newest.
    pub version: Option<String>,
    /// The registry has no TLS.
    pub plain_http: bool,
}

impl RemoteChart {
    pub fn new(repository: &str, name: Option<&str>, version: Option<String>) -> Self {
        Self { repository: repository.into(), name: name.map(Into::into), version, plain_http: false }
    }

    /// One version, and no range or tag that moves.
    pub(super) fn is_pinned(&self) -> bool {
        self.version.as_deref().is_some_and(|version| {
            let numbers = Vec::from_iter(
                version.trim_start_matches('v').split(['-', '+', '_']).take(1).flat_map(|it| it.split('.')),
            );
            let is_exact = numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u64>().is_ok());
            version.starts_with("sha256:") || (is_exact && !version.contains([' ', ',', '|']))
        })
    }

    fn key(&self) -> String {
        let all = serde_json::json!([self.repository, self.name, self.version, self.plain_http]).to_string();
        digest(&SHA256, all.as_bytes()).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }

    fn host(&self) -> &str {
        self.repository.split('/').nth(2).and_then(|it| it.rsplit('@').next()).unwrap_or_default()
    }

    fn arguments(&self) -> Result<Vec<String>, Failure> {
        let url = plain("URL of a chart repository", self.repository.trim_end_matches('/'), ":/.-_~%@+=?&")?;
        let name = self.name.as_deref().map(|name| plain("chart name", name, ".-_/")).transpose()?;
        let mut version =
            self.version.as_deref().map(|it| plain("chart version", it, ".-_+*^~<>=!|, :")).transpose()?;
        let mut arguments = Vec::new();
        let chart = match (url.split_once("://").map(|(scheme, _)| scheme), name) {
            (Some("http" | "https"), Some(name)) => {
                arguments.push(format!("--repo={url}"));
                name.into()
            }
            (Some("oci"), _) => {
                let digest = version.take_if(|it| it.starts_with("sha256:")).map(|digest| format!("@{digest}"));
                format!(
                    "{url}{}{}",
                    name.map(|name| format!("/{name}")).unwrap_or_default(),
                    digest.unwrap_or_default()
                )
            }
            _ => return Err(Failure::Broken("its repository is no https://, http:// or oci:// URL".into())),
        };
        // Helm pulls only tags that are versions, and in a tag `_` stands for `+`.
        arguments.extend(version.filter(|it| *it != "latest").map(|it| format!("--version={}", it.replace('_', "+"))));
        if self.plain_http {
            arguments.push("--plain-http".into());
        }
        Ok([arguments, vec!["--".into(), chart]].concat())
    }
}

impl Tools {
    /// The folder of the unpacked chart.
    pub fn download(&self, chart: &RemoteChart) -> Result<PathBuf, Failure> {
        let name = chart.name.as_deref().or(chart.repository.rsplit('/').next()).unwrap_or_default();
        let explain = |reason| format!("cannot download chart {name} from {}: {reason}", chart.host());
        self.downloaded.get(chart.clone(), || self.cached(chart).map_err(|it| it.elsewhere().reworded(explain)))
    }

    fn cached(&self, chart: &RemoteChart) -> Result<PathBuf, Failure> {
        let cache = self.settings.cache.as_ref().filter(|_| chart.is_pinned()).map(|folder| folder.join(CACHE));
        if let Some(kept) = cache.as_ref().map(|cache| cache.join(chart.key()))
            && kept.join("Chart.yaml").is_file()
        {
            return Ok(kept.canonicalize()?);
        }
        // A cache that cannot be written only costs time.
        let in_cache = cache.and_then(|cache| fs::create_dir_all(&cache).and_then(|()| TempDir::new_in(cache)).ok());
        let work = in_cache.map_or_else(|| self.new_folder(), Ok)?;
        let (unpacked, kept) = (self.pull(chart, work.path())?, work.path().with_file_name(chart.key()));
        // Another run may have stored it meanwhile.
        if !kept.join("Chart.yaml").is_file() {
            fs::remove_dir_all(&kept).ok();
            fs::rename(unpacked, &kept).or_else(|error| if kept.is_dir() { Ok(()) } else { Err(error) })?;
        }
        Ok(kept.canonicalize()?)
    }

    fn pull(&self, chart: &RemoteChart, work: &Path) -> Result<PathBuf, Failure> {
        if self.silent_hosts.lock().contains(chart.host()) {
            return Err(Failure::Broken("an earlier download from there ran out of time".into()));
        }
        let (mut helm, into, own) = (Process::new(self, "helm", "pull"), work.join("chart"), self.new_folder()?);
        helm.allow_downloads();
        // Helm's own list of repositories and its cache of their indexes stay as they are.
        helm.command.env("HELM_CACHE_HOME", own.path()).env("HELM_REPOSITORY_CONFIG", own.path().join("none.yaml"));
        helm.command.args(["--untar", "--untardir"]).arg(&into).args(chart.arguments()?);
        let without_login = |said: String| said.replace(&chart.repository, &without_login(&chart.repository));
        helm.run(String::new(), without_login).inspect_err(|failure| {
            if failure.to_string().contains(TIMED_OUT) {
                self.silent_hosts.lock().insert(chart.host().into());
            }
        })?;
        let mut folders = fs::read_dir(into)?.filter_map(|entry| Some(entry.ok()?.path()));
        let unpacked = folders.find(|folder| folder.join("Chart.yaml").is_file());
        let unpacked = unpacked.ok_or_else(|| Failure::Broken("it is not a Helm chart".into()))?;
        // Helm applies this file to a folder, but not to the archive that a cluster installs.
        fs::remove_file(unpacked.join(".helmignore")).ok();
        Ok(unpacked)
    }
}

fn without_login(url: &str) -> String {
    match url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?))) {
        Some((scheme, (login, rest))) if !login.contains('/') => format!("{scheme}://{rest}"),
        _ => url.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(repository: &str, name: &str, version: &str) -> RemoteChart {
        RemoteChart::new(repository, Some(name), Some(version.into()))
    }

    #[test]
    fn only_one_exact_version_is_pinned() {
        let is_pinned = |version| chart("oci://r", "c", version).is_pinned();
        assert_eq!(["1.2.3", "v1.2.3-rc.1+b", "sha256:ab"].map(is_pinned), [true; 3]);
        assert_eq!(["1.2", "1.2.x", "^1.2.3", "1.2.3-0 || 2.0.0", "latest", "*"].map(is_pinned), [false; 6]);
    }

    #[test]
    fn a_digest_is_part_of_the_reference_and_latest_is_the_newest_version() {
        let arguments = |version| chart("oci://r/", "c", version).arguments().unwrap().join(" ");
        assert_eq!(arguments("v1.2.3"), "--version=v1.2.3 -- oci://r/c");
        assert_eq!(arguments("latest"), "-- oci://r/c");
        assert_eq!(arguments("sha256:ab"), "-- oci://r/c@sha256:ab");
    }

    #[test]
    fn no_value_becomes_a_flag_or_a_path() {
        for (repository, name, version) in [
            ("https://r", "--devel", "1"),
            ("https://r", "../c", "1"),
            ("https://r", "c", "--verify"),
            ("file:///charts", "c", "1"),
            ("s3://bucket", "c", "1"),
        ] {
            assert!(chart(repository, name, version).arguments().is_err(), "{repository} {name} {version}");
        }
    }
}
