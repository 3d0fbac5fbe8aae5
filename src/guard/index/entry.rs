//! What the index says of one Service: `443,8443=1766678400` has 443 ready, and 8443 unready since that Unix time.
//! `=pods` after the time means that the port has endpoints that are not ready.

use std::fmt;

use crate::judge::{Endpoints, PLAIN_TEXT_PORTS, Service};

/// A Service with more ports is listed as [`IndexEntry::Any`], so that no one Service fills a shard.
pub const MAX_PORTS: usize = 64;
/// An unready port's time must move by more than this to be worth a write of its own.
const MOVED_SECONDS: i64 = 10;
pub const HAS_PODS: &str = "=pods";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IndexEntry {
    /// `*`: every port passes.
    Any,
    Ports(Vec<(u16, Option<Unready>)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unready {
    since: i64,
    has_pods: bool,
}

impl IndexEntry {
    pub fn of(service: &Service) -> Self {
        if service.external || service.ports.len() > MAX_PORTS {
            return Self::Any;
        }
        let unready = |number| match service.port(number)?.endpoints {
            Endpoints::NoneReady { since, has_unready } => {
                Some(Unready { since: since.as_second(), has_pods: has_unready })
            }
            Endpoints::Ready | Endpoints::Unknown => None,
        };
        Self::Ports(service.ports.iter().map(|port| (port.number, unready(port.number))).collect())
    }

    /// Skips what it cannot read, as the policy does.
    pub fn parse(text: &str) -> Self {
        let port = |text: &str| {
            let (text, has_pods) = text.strip_suffix(HAS_PODS).map_or((text, false), |rest| (rest, true));
            match text.split_once('=') {
                Some((number, since)) => {
                    Some((number.parse().ok()?, Some(Unready { since: since.parse().ok()?, has_pods })))
                }
                None => Some((text.parse().ok()?, None)),
            }
        };
        match text.split(',').any(|port| port == "*") {
            true => Self::Any,
            false => Self::Ports(text.split(',').filter_map(port).collect()),
        }
    }

    pub fn is_ready_on(&self, port: u16) -> bool {
        match self {
            Self::Any => true,
            Self::Ports(ports) => ports.contains(&(port, None)),
        }
    }

    pub fn has_only_plain_text_ports(&self) -> bool {
        matches!(self, Self::Ports(ports) if ports.iter().all(|(number, _)| PLAIN_TEXT_PORTS.contains(number)))
    }

    /// The ports that `other` lacks, if there are any.
    pub fn without(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Any, Self::Any) => None,
            (Self::Ports(ports), Self::Ports(others)) => {
                let lacking = ports.iter().filter(|(number, _)| others.iter().all(|(other, _)| other != number));
                Some(lacking.copied().collect()).filter(|ports: &Vec<_>| !ports.is_empty()).map(Self::Ports)
            }
            _ => Some(self.clone()),
        }
    }

    /// Whether the policy would let something through with this entry that it stops with `old`.
    pub fn admits_more_than(&self, old: &Self) -> bool {
        let as_good = |new: Option<Unready>, old: Option<Unready>| match (new, old) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(new), Some(old)) => new.since - old.since <= MOVED_SECONDS && (old.has_pods || !new.has_pods),
        };
        match (self, old) {
            (_, Self::Any) => false,
            (Self::Any, _) => true,
            (Self::Ports(new), Self::Ports(old)) => {
                !new.iter().all(|new| old.iter().any(|old| old.0 == new.0 && as_good(new.1, old.1)))
            }
        }
    }

    /// Whether it has the ports of `old`, and none of them has become better.
    pub fn is_no_readier_than(&self, old: &Self) -> bool {
        old.without(self).is_none() && !self.admits_more_than(old)
    }
}

impl fmt::Display for IndexEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Ports(ports) = self else {
            return f.write_str("*");
        };
        for (place, (number, unready)) in ports.iter().enumerate() {
            write!(f, "{}{number}", if place > 0 { "," } else { "" })?;
            if let Some(Unready { since, has_pods }) = unready {
                write!(f, "={since}{}", if *has_pods { HAS_PODS } else { "" })?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back() {
        for text in ["*", "", "443", "443=17,80,8443=18=pods"] {
            assert_eq!(IndexEntry::parse(text).to_string(), text);
        }
    }

    #[test]
    fn only_a_new_or_readier_port_admits_more() {
        let admits_more = |new, old| IndexEntry::parse(new).admits_more_than(&IndexEntry::parse(old));
        for (new, old) in
            [("443", "443=5"), ("443,80=5", "443"), ("*", "443"), ("443=500", "443=5"), ("443=5=pods", "443=5")]
        {
            assert!(admits_more(new, old), "{old} to {new}");
            assert!(!admits_more(old, new), "{new} to {old}");
        }
        assert!(!admits_more("443=6", "443=5"));
    }
}
