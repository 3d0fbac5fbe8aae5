//! What a call to a backend showed. Each text is an error of the API server or the network, made printable.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Probe {
    pub reply: Reply,
    /// `None` if the backend did not answer, or the API server has checked its certificate itself.
    pub certificates: Option<Result<Vec<Presented>, NoCertificate>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// Any status will do: a probe is no review, so most backends answer it with an error.
    Answered,
    NotFound,
    Failed(String),
    /// This is how a firewall that drops packets shows.
    Timeout(Duration),
    /// The API server found no pod to call.
    NoRoute(String),
    /// The API server's proxy does not call such a Service.
    ExternalName,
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

#[derive(Clone, Debug)]
pub enum NoCertificate {
    EndpointsUnread(String),
    NoReadyPod,
    NoConnection { forwarded: String, direct: String },
}
