//! What a check found.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::command::Command;
use super::grace::{Clock, Grace, WhenNew};
use super::repair::{Edit, Repair};
use crate::judge::model::{Backend, Breadth, Check, Kind, Location, SHORT_TIMEOUT, ServiceName, Subject};
use crate::judge::observed::Cause;
use crate::judge::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

impl Severity {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

/// What a check looks at, in the order in which a call meets it. The earliest fault is the root cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Service,
    Pods,
    Connection,
    Certificate,
    /// The status with which the backend answers.
    Answer,
    /// Which requests a webhook matches. It has no bearing on whether the backend answers.
    Scope,
    /// How a webhook treats failures, whatever its backend.
    Settings,
    /// A write to an object other than the referring one.
    OtherWrite,
}

/// Its texts are printable already: a check passes outside text through [`text`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub check: Check,
    pub part: Part,
    pub subject: Subject,
    pub backend: Backend,
    pub non_service: Option<NonService>,
    pub location: Option<Location>,
    /// Calls to the backend fail now. Otherwise it is a risk.
    pub calls_fail: bool,
    pub fails_open: bool,
    /// Each call lasts this long, until it times out.
    pub hangs_for: Option<Duration>,
    /// Nothing calls the backend yet.
    pub unused: bool,
    /// It rests on counts of failed calls that may be of any age.
    pub is_undated: bool,
    /// The annotation `undangle.dev/ignore` covers it.
    pub silenced: bool,
    /// Since when it holds, where the evidence tells.
    pub since: Option<Timestamp>,
    pub when_new: WhenNew,
    /// When its backend began to start. Once the grace has passed since then, a new fault is an outage.
    pub installed: Option<Timestamp>,
    /// The last write to the referring object.
    pub written: Option<Timestamp>,
    pub namespace_created: Option<Timestamp>,
    /// Set by [`Self::apply_grace`] alone.
    pub grace: Option<Grace>,
    /// Set if an error gave the cause away.
    pub known_cause: Option<&'static Cause>,
    /// The fault is in the control plane's network, and not in this backend.
    pub is_of_control_plane: bool,
    /// A clause: "Service shop/hook does not exist".
    pub cause: String,
    pub detail: Option<Detail>,
    /// A clause that follows "so".
    pub effect: String,
    pub breadth: Breadth,
    /// Sentences on what the reference probably meant.
    pub hint: Option<String>,
    /// Whole sentences.
    pub advice: String,
    pub repair: Option<Repair>,
    /// The command with which a person gets to the cause, or ends it.
    pub next_command: Command,
}

/// What a finding's object points at in place of a Service. Its `backend` is then empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NonService {
    Url(String),
    /// Of a policy binding.
    Parameter(String),
}

impl fmt::Display for NonService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => write!(f, "URL {}", text::name(url)),
            Self::Parameter(parameter) => write!(f, "Parameter {}", text::name(parameter)),
        }
    }
}

/// A clause on what is behind the Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Detail {
    Explains(String),
    /// True, but not the reason.
    Observed(String),
}

impl Finding {
    pub fn severity(&self) -> Severity {
        let is_brief = self.fails_open && self.hangs_for <= Some(SHORT_TIMEOUT);
        if self.does_harm() && !is_brief && !self.is_starting() { Severity::Error } else { Severity::Warning }
    }

    /// Whether requests fail or stall.
    pub fn does_harm(&self) -> bool {
        self.calls_fail && !self.unused && (!self.fails_open || self.hangs_for.is_some())
    }

    /// Whether it may pass by itself, as the start of a backend does.
    pub fn is_starting(&self) -> bool {
        self.grace == Some(Grace::Starting) && self.when_new == WhenNew::MayPass
    }

    /// Turns it into a warning of what may happen, for a reference that can still work.
    pub fn risk(self, effect: impl Into<String>) -> Self {
        Self { calls_fail: false, effect: effect.into(), ..self }
    }

    pub fn apply_grace(&mut self, clock: Clock) {
        let times = [
            (self.since, Grace::Starting),
            (self.namespace_created, Grace::NewNamespace),
            (self.written, Grace::JustWritten),
        ];
        self.grace = times.into_iter().find_map(|(time, grace)| clock.within_grace(time?).then_some(grace));
        if self.installed.is_some_and(|time| !clock.within_grace(time)) {
            self.when_new = WhenNew::Outage;
        }
    }

    /// What `--unblock` does about it if the user names the object: whatever the cause, requests pass again.
    pub fn unblock_by_name(&self) -> Option<Repair> {
        // Its server is there, and deleting the APIService would only hide its objects.
        if self.subject.kind == Kind::ApiService && self.part == Part::Certificate {
            return None;
        }
        let ignore = Repair::unblock(self.subject.kind).filter(|_| self.does_harm())?;
        let slow =
            "This webhook is skipped whenever it takes over 1 s, even where it used to answer within its old timeout.";
        match (self.subject.kind.has_webhooks() && self.hangs_for > Some(SHORT_TIMEOUT), self.fails_open) {
            (true, true) => Some(Repair { edit: Edit::ShortenTimeout, risk: slow, ..ignore }),
            (true, false) => Some(Repair { edit: Edit::IgnoreAndShorten, ..ignore }),
            (false, true) => None,
            (false, false) => Some(ignore),
        }
    }

    /// What it is reported under: its Service or what stands in for one. `None` is the control plane's network.
    pub fn place(&self) -> Option<(&Option<NonService>, &ServiceName)> {
        (!self.is_of_control_plane).then_some((&self.non_service, &self.backend.service))
    }

    pub fn detail(&self) -> Option<&str> {
        self.detail.as_ref().map(|(Detail::Explains(clause) | Detail::Observed(clause))| clause.as_str())
    }

    pub fn explained_cause(&self) -> String {
        match &self.detail {
            Some(Detail::Explains(reason)) => format!("{} ({reason})", self.cause),
            _ => self.cause.clone(),
        }
    }

    pub fn whole_advice(&self) -> String {
        self.hint.as_ref().map_or_else(|| self.advice.clone(), |hint| format!("{hint} {}", self.advice))
    }
}

/// The one-line message. The policy gate builds the same words in CEL.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { check, subject, effect, .. } = self;
        write!(f, "{check}: {subject}: {}, so {effect}. {}", self.explained_cause(), self.whole_advice())
    }
}
