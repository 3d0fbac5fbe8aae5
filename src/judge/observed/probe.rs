//! What a call to a backend showed. Each text is an error of the API server or the network, made printable.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::judge::model::ServiceName;
use crate::judge::tls::bundle::Validity;

#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// At least one, with the pod that was called if that is known.
    pub replies: Vec<(Option<PodPort>, Reply)>,
    pub not_called: Option<NotCalled>,
    /// The longest that a pod took to answer, on the quicker of two calls if the first took over a second.
    pub slowest: Duration,
    /// Of each pod that answered. The API server checks an APIService's itself, but only on the one pod that it picks.
    pub certificates: Vec<Result<Presented, NoCertificate>>,
}

/// Why a backend that could take a call got no probe.
#[derive(Clone, Debug)]
pub enum NotProbed {
    /// `--no-probe`.
    NotWanted,
    /// By the annotation `undangle.dev/ignore`.
    Ignored,
    Forbidden,
    /// With the printable error of the API server itself.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodPort {
    pub pod: String,
    pub port: u16,
}

/// Why not all of so many ready pods were called.
#[derive(Clone, Copy, Debug)]
pub enum NotCalled {
    Forbidden(usize),
    OverLimit(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// A probe is no review, so most backends answer it with an error.
    Answered,
    /// 500 to an empty POST. Some healthy backends answer so to all but a review.
    ServerError,
    /// 404 to a GET. Some routers answer so for a path that takes only POST.
    NotFound,
    /// 405 or 501 to a GET, where no POST could follow. A webhook answers so, and so does a server that has none.
    RefusesGet,
    /// 404, 405 or 501 to an empty POST, so no review can get through.
    NoHandler(u16),
    Failed(String),
    /// This is how a firewall that drops packets shows.
    Timeout(Duration),
    /// The API server found no pod to call.
    NoRoute(String),
    /// An ExternalName Service or a `url`, which the API server's proxy does not call.
    NotCallable,
}

impl Probe {
    /// How many pods of a Service are called.
    pub const MAX_PODS: usize = 10;

    pub fn all_answered(&self) -> bool {
        self.not_called.is_none() && self.replies.iter().all(|(_, reply)| reply.is_answer())
    }
}

impl Reply {
    pub fn is_answer(&self) -> bool {
        matches!(self, Self::Answered | Self::ServerError | Self::RefusesGet)
    }

    pub fn reached_the_pod(&self) -> bool {
        self.is_answer() || matches!(self, Self::NotFound | Self::NoHandler(_))
    }

    pub fn is_failure(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Timeout(_) | Self::NoHandler(_))
    }
}

/// The calls to all backends fail in the same way.
#[derive(Clone, Debug)]
pub struct SharedFailure {
    pub way: FailureMode,
    pub services: BTreeSet<ServiceName>,
    /// Of their pods, as far as they are known.
    pub ports: BTreeSet<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureMode {
    TimesOut,
    IsCutOff,
    /// Only the real calls do, which pass through the cluster IP.
    ClusterIpTimesOut,
}

/// The certificates that one pod serves.
#[derive(Clone, Debug)]
pub struct Presented {
    pub pod: String,
    /// In DER, the server's own first.
    pub chain: Vec<Vec<u8>>,
    /// Fetched from the pod's address, which outside the cluster's network may be another machine's.
    pub direct: bool,
}

impl Presented {
    /// That of the server's own certificate.
    pub fn validity(&self) -> Option<Validity> {
        Some(Validity::of(&x509_parser::parse_x509_certificate(self.chain.first()?).ok()?.1))
    }
}

#[derive(Clone, Debug)]
pub enum NoCertificate {
    NoReadyPod,
    NoConnection { forwarded: String, direct: String },
}
