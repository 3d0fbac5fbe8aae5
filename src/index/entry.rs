//! What the index says of one Service: `443,8443=1766678400` has 443 ready, and 8443 unready since that Unix time.

use std::fmt;

use crate::judge::{Endpoints, Service};

/// A Service with more ports is listed as [`Entry::Any`], so that no one Service fills a shard.
pub const MAX_PORTS: usize = 64;
/// An unready port's time must move by more than this to be worth a write of its own.
const MOVED_SECONDS: i64 = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// `*`: every port passes.
    Any,
    Ports(Vec<(u16, Option<i64>)>),
}

impl Entry {
    pub fn of(service: &Service) -> Self {
        if service.external || service.ports.len() > MAX_PORTS {
            return Self::Any;
        }
        let unready_since = |number| match service.port(number)?.endpoints {
            Endpoints::NoneSince(since) => Some(since.as_second()),
            Endpoints::Ready | Endpoints::Unknown => None,
        };
        Self::Ports(service.ports.iter().map(|port| (port.number, unready_since(port.number))).collect())
    }

    /// Skips what it cannot read, as the policy does.
    pub fn parse(text: &str) -> Self {
        let port = |text: &str| match text.split_once('=') {
            Some((number, since)) => Some((number.parse().ok()?, Some(since.parse().ok()?))),
            None => Some((text.parse().ok()?, None)),
        };
        match text.split(',').any(|port| port == "*") {
            true => Self::Any,
            false => Self::Ports(text.split(',').filter_map(port).collect()),
        }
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
        let as_good = |new: Option<i64>, old: Option<i64>| match (new, old) {
            (_, None) => true,
            (None, Some(_)) => false,
            (Some(new), Some(old)) => new - old <= MOVED_SECONDS,
        };
        match (self, old) {
            (_, Self::Any) => false,
            (Self::Any, _) => true,
            (Self::Ports(new), Self::Ports(old)) => {
                !new.iter().all(|new| old.iter().any(|old| old.0 == new.0 && as_good(new.1, old.1)))
            }
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Ports(ports) = self else {
            return f.write_str("*");
        };
        for (place, (number, since)) in ports.iter().enumerate() {
            write!(f, "{}{number}", if place > 0 { "," } else { "" })?;
            since.iter().try_for_each(|since| write!(f, "={since}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_reads_back() {
        for text in ["*", "", "443", "443=17,80,8443=18"] {
            assert_eq!(Entry::parse(text).to_string(), text);
        }
    }

    #[test]
    fn only_good_news_admits_more() {
        let admits_more = |new, old| Entry::parse(new).admits_more_than(&Entry::parse(old));
        for (new, old) in [("443", "443=5"), ("443,80=5", "443"), ("*", "443"), ("443=500", "443=5")] {
            assert!(admits_more(new, old), "{old} to {new}");
            assert!(!admits_more(old, new), "{new} to {old}");
        }
        assert!(!admits_more("443=6", "443=5"));
    }
}
