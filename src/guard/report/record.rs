//! The record and its limits. This is a stored format: a field may be added, but none changed.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::judge::{Action, Check, Kind, ServiceName, Verdict, text};

/// With these, and names of bounded length, the record stays well under the 1 MiB of a ConfigMap.
const MAX_CONFIRMED: usize = 200;
const MAX_UNCONFIRMED: usize = 50;
/// Far more than are written in the seconds by which two replicas' additions can lie apart.
const MAX_WRITE_IDS: usize = 1024;
const MAX_FAULTS: usize = 4;
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// It has every confirmed entry from this time on.
    pub complete_since: Timestamp,
    /// The oldest first.
    pub entries: Vec<RecordedWrite>,
    /// How many unconfirmed writes have had to make room. Every rejected write is unconfirmed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub dropped: u64,
    /// The latest stored writes that it has taken in. Every replica sees each write, and only the first adds it.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    write_ids: VecDeque<String>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Writes of one object by one writer on one day, which had the same faults and ended in the same way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedWrite {
    pub kind: Kind,
    pub name: String,
    pub faults: Vec<RecordedFinding>,
    #[serde(flatten)]
    pub writer: Writer,
    /// Otherwise it was admitted, because the mode was not `enforce`.
    pub rejected: bool,
    /// A watch showed the write. Any pod can send a request that causes an entry without that.
    pub confirmed: bool,
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordedFinding {
    /// Text, so that a record may name a check of another release.
    pub check: String,
    pub namespace: String,
    pub service: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Writer {
    User(String),
    /// A watch shows no more than this.
    FieldManager(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Outcome {
    Dangling,
    /// The Service or its port came, but no pod is ready yet.
    NotReady {
        after_seconds: i64,
    },
    /// What was missing came, and a pod is ready. `healthy` if it came within the grace and the entry is confirmed.
    Resolved {
        after_seconds: i64,
        healthy: bool,
    },
    /// The reference was pointed elsewhere.
    Changed,
    Deleted,
}

impl RecordedFinding {
    pub fn service_name(&self) -> ServiceName {
        ServiceName::new(&self.namespace, &self.service)
    }
}

impl std::fmt::Display for Writer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::User(name) => write!(f, "user {}", text::name(name)),
            Self::FieldManager(name) => write!(f, "field manager {}", text::name(name)),
        }
    }
}

impl Outcome {
    /// Whether it can still change.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Dangling | Self::NotReady { .. })
    }

    pub fn is_healthy(self) -> bool {
        matches!(self, Self::Resolved { healthy: true, .. })
    }
}

impl RecordedWrite {
    /// `None` unless `enforce` rejects the write that got these verdicts.
    pub fn of(verdicts: &[Verdict], writer: Writer, confirmed: bool, at: Timestamp) -> Option<Self> {
        let findings = || verdicts.iter().filter(|verdict| verdict.would_reject).map(|verdict| &verdict.finding);
        // Only an `--action` rejects these, and the write is to another object.
        let is_by_mode = |check| !matches!(check, Check::ServiceInUse | Check::BreaksReference);
        let subject = &findings().next().filter(|first| is_by_mode(first.check))?.subject;
        let faults =
            findings().filter(|finding| (finding.subject.kind, &finding.subject.name) == (subject.kind, &subject.name));
        let faults = faults.take(MAX_FAULTS).map(|finding| RecordedFinding {
            check: finding.check.id().into(),
            namespace: text::name(&finding.backend.service.namespace),
            service: text::name(&finding.backend.service.name),
            port: finding.backend.port,
        });
        Some(Self {
            kind: subject.kind,
            name: text::printable(&subject.name[..subject.name.floor_char_boundary(MAX_NAME_BYTES)]),
            faults: faults.collect(),
            writer: match writer {
                Writer::User(name) => Writer::User(text::name(&name)),
                Writer::FieldManager(name) => Writer::FieldManager(text::name(&name)),
            },
            rejected: verdicts.iter().any(|verdict| verdict.action == Action::Deny),
            confirmed,
            first: at,
            last: at,
            count: 1,
            outcome: Outcome::Dangling,
        })
    }

    fn is_repeated_by(&self, later: &Self) -> bool {
        let day = |entry: &Self| entry.last.as_second() / 86_400;
        let ending = |entry: &Self| (std::mem::discriminant(&entry.outcome), entry.outcome.is_healthy());
        (self.kind, self.rejected, self.confirmed, day(self))
            == (later.kind, later.rejected, later.confirmed, day(later))
            && (&self.name, &self.faults, &self.writer) == (&later.name, &later.faults, &later.writer)
            && ending(self) == ending(later)
    }
}

impl Record {
    pub fn new(now: Timestamp) -> Self {
        Self { complete_since: now, entries: Vec::new(), dropped: 0, write_ids: VecDeque::new() }
    }

    /// With no `entry`, it only keeps another replica from adding one for this write.
    pub fn add_once(&mut self, write_id: &str, entry: Option<&RecordedWrite>) {
        if self.write_ids.iter().any(|known| known == write_id) {
            return;
        }
        self.write_ids.truncate(MAX_WRITE_IDS - 1);
        self.write_ids.push_front(write_id.into());
        if let Some(entry) = entry {
            self.add(entry.clone());
        }
    }

    /// Past its quota, the oldest entry of the same sort makes room.
    pub fn add(&mut self, mut entry: RecordedWrite) {
        if let Some(place) = self.entries.iter().position(|known| known.is_repeated_by(&entry)) {
            let known = self.entries.remove(place);
            (entry.first, entry.last) = (known.first.min(entry.first), known.last.max(entry.last));
            entry.count = entry.count.saturating_add(known.count);
        }
        let (confirmed, place) = (entry.confirmed, self.entries.partition_point(|known| known.last <= entry.last));
        self.entries.insert(place, entry);
        let places: Vec<_> = (0..self.entries.len()).filter(|&at| self.entries[at].confirmed == confirmed).collect();
        if places.len() > if confirmed { MAX_CONFIRMED } else { MAX_UNCONFIRMED } {
            let dropped = self.entries.remove(places[0]);
            if confirmed {
                self.complete_since = self.complete_since.max(dropped.last);
            } else {
                self.dropped = self.dropped.saturating_add(dropped.count);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.complete_since = self.complete_since.max(other.complete_since);
        self.dropped = self.dropped.saturating_add(other.dropped);
        other.entries.iter().for_each(|entry| self.add(entry.clone()));
    }

    /// Gives each open entry the outcome that it has now.
    pub fn settle(&mut self, outcome: impl Fn(&RecordedWrite) -> Outcome) {
        let changed = self.entries.extract_if(.., |entry| {
            let now = if entry.outcome.is_open() { outcome(entry) } else { entry.outcome };
            std::mem::replace(&mut entry.outcome, now) != now
        });
        Vec::from_iter(changed).into_iter().for_each(|entry| self.add(entry));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(name: impl ToString, confirmed: bool, second: i64) -> RecordedWrite {
        let at = Timestamp::from_second(second).unwrap();
        // The longest names, in characters that JSON escapes.
        let long = "\"".repeat(100);
        let fault = RecordedFinding {
            check: "service-missing".into(),
            namespace: long.clone(),
            service: long.clone(),
            port: 443,
        };
        RecordedWrite {
            kind: Kind::Validating,
            name: format!("{:\">MAX_NAME_BYTES$}", name.to_string()),
            faults: vec![fault; MAX_FAULTS],
            writer: Writer::User(long),
            rejected: false,
            confirmed,
            first: at,
            last: at,
            count: 1,
            outcome: Outcome::Dangling,
        }
    }

    #[test]
    fn forged_entries_push_out_only_each_other_and_the_whole_fits_into_a_config_map() {
        let mut record = Record::new(Timestamp::UNIX_EPOCH);
        (0..300).for_each(|number| record.add(entry(number, true, number)));
        (300..1000).for_each(|number| record.add(entry(number, false, number)));
        let confirmed = record.entries.iter().filter(|entry| entry.confirmed).count();
        assert_eq!((confirmed, record.entries.len()), (MAX_CONFIRMED, MAX_CONFIRMED + MAX_UNCONFIRMED));
        assert_eq!((record.complete_since.as_second(), record.dropped), (99, 650));
        assert!(serde_json::to_string(&record).unwrap().len() < 800_000);
    }

    #[test]
    fn repeats_are_counted_for_each_day_and_outcome() {
        let mut record = Record::new(Timestamp::UNIX_EPOCH);
        let healthy = Outcome::Resolved { after_seconds: 2, healthy: true };
        for second in [1, 2, 86_401] {
            record.add(entry("a", true, second));
            record.settle(|_| healthy);
        }
        record.add(entry("a", true, 86_402));
        let counts: Vec<_> = record.entries.iter().map(|entry| (entry.count, entry.outcome)).collect();
        assert_eq!(counts, [(2, healthy), (1, healthy), (1, Outcome::Dangling)]);
    }

    #[test]
    fn a_write_counts_once_and_as_the_first_replica_judged_it() {
        let (mut record, entry) = (Record::new(Timestamp::UNIX_EPOCH), entry("a", true, 1));
        for (id, entry) in [("1", Some(&entry)), ("2", None), ("1", Some(&entry)), ("2", Some(&entry))] {
            record.add_once(id, entry);
        }
        assert_eq!(record.entries, [entry]);
    }

    #[test]
    fn format_1_stays_readable() {
        let stored = r#"{"completeSince":"2026-01-01T00:00:00Z","entries":[{"kind":"APIService","name":"v1.a.example",
            "faults":[{"check":"of-a-later-release","namespace":"shop","service":"api","port":443}],"fieldManager":"helm",
            "rejected":false,"confirmed":true,"first":"2026-01-02T00:00:00Z","last":"2026-01-02T00:01:00Z","count":2,
            "outcome":"resolved","afterSeconds":2,"healthy":true}]}"#;
        let record: Record = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), String::from_iter(stored.split_whitespace()));
    }
}
