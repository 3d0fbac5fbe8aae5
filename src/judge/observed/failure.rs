//! Why the API server's own call to a backend failed.

/// How a call failed, read from the API server's error message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Failure {
    /// The API server found nothing to call.
    NotReady,
    /// By a pod, or by a cluster IP that has no endpoint or is not routed.
    Refused,
    Certificate,
    /// No connection was made.
    DialTimeout,
    Timeout,
    HangUp,
    Path,
    /// The backend answered, but with an error or with nonsense.
    Status,
    /// Which of these two types of Service an API server refuses depends on its `--enable-aggregator-routing`.
    Headless,
    ExternalName,
    /// The call never left the control plane's own network.
    ControlPlane,
    /// Any other connection that failed for a known cause.
    Connection,
    /// undangle does not know the error.
    Other,
}

/// The webhook that the API server could not call, according to its error.
pub fn failed_webhook(error: &str) -> Option<&str> {
    Some(error.split_once("failed calling webhook \"")?.1.split_once('"')?.0)
}
