//! The entries of `spec.pending`: what was admitted, and may exist before a watch shows it.

use std::time::Duration;

use jiff::Timestamp;

use super::digest;
use super::entry::IndexEntry;
use crate::cluster::Meta;
use crate::evidence::cache::View;
use crate::judge::{Endpoints, PLAIN_TEXT_PORTS, Service, ServiceName, can_be_new, is_dns_label};

/// How long an entry stays that never comes true.
pub const LIFE: Duration = Duration::from_secs(60);

/// The entry for one Service or namespace. It is only a claim: the write may yet fail, or the request be forged.
#[derive(Debug)]
pub struct PreRegistration {
    pub(super) key: String,
    pub(super) id: String,
    pub(super) value: String,
    /// A Service that has only plain-text ports.
    pub(super) is_plain_text: bool,
}

impl PreRegistration {
    /// The ports that `service` has and `before` has not, as unready from `now`.
    pub fn service(meta: &Meta, mut service: Service, before: Option<&Service>, now: Timestamp) -> Option<Self> {
        let name = ServiceName::new(&meta.namespace, &meta.name);
        let ports: Vec<_> = service.ports.iter().map(|port| port.number.to_string()).collect();
        let unready = Endpoints::NoneReady { since: now, has_unready: false };
        service.ports.iter_mut().for_each(|port| port.endpoints = unready);
        let entry = match before {
            Some(before) => IndexEntry::of(&service).without(&IndexEntry::of(before))?,
            None => IndexEntry::of(&service),
        };
        let content = if entry == IndexEntry::Any { "*".into() } else { ports.join(",") };
        let new = Self::new(name.key(), &meta.uid, &content, entry.to_string()).filter(|_| name.is_possible())?;
        Some(Self { is_plain_text: service.has_only_plain_text_ports(), ..new })
    }

    pub fn namespace(meta: &Meta, now: Timestamp) -> Option<Self> {
        let possible = is_dns_label(&meta.name) && can_be_new(&meta.name);
        possible.then(|| Self::new(format!("{}/", meta.name), &meta.uid, "", now.as_second().to_string()))?
    }

    pub(super) fn new(key: String, uid: &str, content: &str, value: String) -> Option<Self> {
        let is_uid = (1..=36).contains(&uid.len()) && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
        is_uid.then(|| Self { id: format!("{key} {uid} {}", digest(&[content])), key, value, is_plain_text: false })
    }
}

/// The namespace of a key or of an entry's id, and what follows it: nothing for the namespace itself.
pub fn split_key(id: &str) -> (&str, &str) {
    id.split(' ').next().and_then(|key| key.split_once('/')).unwrap_or_default()
}

/// Whether the facts hold all that an entry promised.
pub fn came_true(id: &str, value: &str, view: &View) -> bool {
    let mut parts = id.split(' ');
    let (key, uid) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let has_ports = |service| IndexEntry::parse(value).without(&IndexEntry::of(&service)).is_none();
    (view.uid(key) == Some(uid) && view.service(key).is_none_or(has_ports)) || view.saw_deleted(uid)
}

/// The entry `NAMESPACE/* ID` stands for any number of new Services in a namespace. While it is there, the policy
/// does not reject a reference to that namespace on the ports that are its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wildcard {
    /// For a burst of Services that are no backends, which then needs no write for each.
    PlainTextPorts,
    /// For a namespace with too many entries, which must not crowd out those of others.
    AllPorts,
}

impl Wildcard {
    pub fn parse(id: &str, value: &str) -> Option<Self> {
        (split_key(id).1 == "*").then_some(if value == "*" { Self::AllPorts } else { Self::PlainTextPorts })
    }

    /// The id and the value. It takes its id from the pre-registration that it is first written for.
    pub fn entry(self, first: &PreRegistration) -> (String, String) {
        let value = match self {
            Self::PlainTextPorts => PLAIN_TEXT_PORTS.map(|port| port.to_string()).join(","),
            Self::AllPorts => "*".into(),
        };
        (format!("{}/* {}", split_key(&first.key).0, digest(&[&first.id, &value])), value)
    }

    pub fn covers(self, is_plain_text: bool) -> bool {
        is_plain_text || self == Self::AllPorts
    }

    pub fn life(self) -> Duration {
        match self {
            Self::PlainTextPorts => Duration::from_secs(10),
            Self::AllPorts => LIFE,
        }
    }
}
