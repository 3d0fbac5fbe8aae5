//! The file of `--baseline`: findings that are known, and fail no build.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::input::Input;
use crate::judge::{FindingKey, Severity};

const FORMAT: &str = "undangle-lint-baseline";
const VERSION: u64 = 1;

/// Each finding as often as it came up.
#[derive(Default)]
pub struct Baseline(BTreeMap<FindingKey, Vec<Severity>>);

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Deserialize)]
struct Body {
    findings: Vec<Line>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    #[serde(flatten)]
    key: FindingKey,
    severity: Severity,
}

impl FromIterator<(FindingKey, Severity)> for Baseline {
    fn from_iter<I: IntoIterator<Item = (FindingKey, Severity)>>(findings: I) -> Self {
        let mut baseline = Self::default();
        findings.into_iter().for_each(|(key, severity)| baseline.0.entry(key).or_default().push(severity));
        baseline.0.values_mut().for_each(|severities| severities.sort());
        baseline
    }
}

impl Baseline {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        const FOREIGN: &str = "it is damaged, or --write-baseline did not write it";
        let bytes = Input::Named(file.into()).bytes()?;
        let Header { format, version } = serde_json::from_slice(&bytes).context(FOREIGN)?;
        ensure!(format == FORMAT, FOREIGN);
        ensure!(version == VERSION, "it has version {version}, and this undangle reads version {VERSION}");
        let body: Body = serde_json::from_slice(&bytes).context(FOREIGN)?;
        Ok(body.findings.into_iter().map(|line| (line.key, line.severity)).collect())
    }

    /// Sorted, and with one finding on each line, for short diffs.
    pub fn write(&self, file: &Path) -> anyhow::Result<()> {
        if file.is_file() {
            // `--write-baseline a.yaml b.yaml` is an easy slip. A baseline with a merge conflict may be replaced.
            let old = Input::Named(file.into()).bytes()?;
            let is_ours = old.trim_ascii().is_empty() || String::from_utf8_lossy(&old).contains(FORMAT);
            ensure!(is_ours, "the file exists and is not a baseline; name another file, or delete it");
        }
        let lines =
            self.findings().map(|(key, severity)| format!("\n    {}", json!(Line { key: key.clone(), severity })));
        let lines = Vec::from_iter(lines).join(",");
        let text =
            format!("{{\n  \"format\": \"{FORMAT}\",\n  \"version\": {VERSION},\n  \"findings\": [{lines}\n  ]\n}}\n");
        Ok(fs::write(file, text)?)
    }

    /// Those that are not yet taken.
    pub fn findings(&self) -> impl Iterator<Item = (&FindingKey, Severity)> {
        self.0.iter().flat_map(|(key, severities)| severities.iter().map(move |severity| (key, *severity)))
    }

    /// Uses up one entry that covers this finding, if there is one. A known warning does not cover an error.
    pub fn take(&mut self, key: &FindingKey, severity: Severity) -> bool {
        let Some(known) = self.0.get_mut(key) else { return false };
        let least = known.partition_point(|known| *known < severity);
        (least < known.len()).then(|| known.remove(least)).is_some()
    }
}
