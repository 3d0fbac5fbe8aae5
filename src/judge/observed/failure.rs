//! Why the API server's own call to a backend failed.

/// Why a call failed, read from the API server's error message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Failure {
    NotReady,
    Certificate,
    /// No connection was made.
    DialTimeout,
    Timeout,
    HangUp,
    Path,
    /// Which of these two types of Service an API server refuses depends on its `--enable-aggregator-routing`.
    Headless,
    ExternalName,
    Other,
}

impl Failure {
    /// The failure whose words come first in `error`.
    pub fn of(error: &str) -> Self {
        const WORDS: [(&str, Failure); 21] = [
            ("\" not found", Failure::NotReady),
            ("no service port", Failure::NotReady),
            ("no endpoints available", Failure::NotReady),
            ("connection refused", Failure::NotReady),
            ("operation not permitted", Failure::NotReady),
            ("x509:", Failure::Certificate),
            ("tls:", Failure::Certificate),
            ("unable to load root certificates", Failure::Certificate),
            ("i/o timeout", Failure::DialTimeout),
            ("no route to host", Failure::DialTimeout),
            ("while waiting for connection", Failure::DialTimeout),
            ("deadline exceeded", Failure::Timeout),
            ("no answer within", Failure::Timeout),
            ("Client.Timeout", Failure::Timeout),
            ("handshake timeout", Failure::Timeout),
            ("EOF", Failure::HangUp),
            ("connection reset", Failure::HangUp),
            ("could not find the requested resource", Failure::Path),
            ("404 page not found", Failure::Path),
            ("cannot route to service with ClusterIP", Failure::Headless),
            ("unsupported service type", Failure::ExternalName),
        ];
        let found = WORDS.iter().filter_map(|(words, failure)| Some((error.find(words)?, *failure)));
        found.min().map_or(Self::Other, |(_, failure)| failure)
    }
}

/// The webhook that the API server could not call, according to its error.
pub fn failed_webhook(error: &str) -> Option<&str> {
    Some(error.split_once("failed calling webhook \"")?.1.split_once('"')?.0)
}
