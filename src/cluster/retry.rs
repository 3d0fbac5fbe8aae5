//! When to try a failed request again.
//!
//! kube's retry layer also repeats writes, and every 503, which is how a dead backend shows.

use std::error::Error as _;
use std::time::Duration;
use std::{io, iter};

use http::StatusCode;
use http::header::RETRY_AFTER;
use http::response::Parts;

use super::Error;

/// As many as client-go makes.
pub const READ_RETRIES: usize = 10;
const DEFAULT_DELAY: Duration = Duration::from_secs(1);

/// A request that failed.
pub struct Failure {
    pub error: Error,
    /// How long to wait, if the same request may then succeed.
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn refused(head: &Parts, body: &[u8]) -> Self {
        let asked = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
        let asked = asked.map(|seconds| Duration::from_secs(seconds.into()));
        let retry_after = match head.status {
            StatusCode::TOO_MANY_REQUESTS => asked.or(Some(DEFAULT_DELAY)),
            code => asked.filter(|_| code.is_server_error()),
        };
        Self { error: Error::refused(head.status, body), retry_after }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, retry_after: None }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let dropped = iter::successors(error.source(), |&cause| cause.source()).any(|cause| {
            let kind = cause.downcast_ref().map(io::Error::kind);
            matches!(kind, Some(io::ErrorKind::ConnectionReset | io::ErrorKind::UnexpectedEof))
                || cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message)
        });
        Self { error: error.into(), retry_after: dropped.then_some(DEFAULT_DELAY) }
    }
}

/// The delays between the attempts of a watch.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(500);
    const DOUBLINGS: u32 = 3;
    /// A wrong header from a proxy must not stop a watch for hours.
    const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

    /// The jitter keeps the watches of all replicas from coming back at once.
    pub fn next(&mut self, retry_after: Option<Duration>) -> Duration {
        let own = Self::FIRST * 2u32.pow(self.failures);
        self.failures = (self.failures + 1).min(Self::DOUBLINGS);
        own.max(retry_after.unwrap_or_default().min(Self::LONGEST_RETRY_AFTER)) + own.mul_f64(fastrand::f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_that_asks_for_it_is_retried() {
        for (code, header, expected) in [
            (429, Some("3"), Some(3)),
            (429, None, Some(1)),
            (429, Some("soon"), Some(1)),
            (503, Some("5"), Some(5)),
            (503, None, None),
            (403, Some("1"), None),
        ] {
            let response = header.iter().fold(http::Response::builder(), |to, value| to.header(RETRY_AFTER, *value));
            let (head, ()) = response.status(code).body(()).unwrap().into_parts();
            let failure = Failure::refused(&head, b"no");
            assert_eq!(failure.retry_after, expected.map(Duration::from_secs), "{code} {header:?}");
            assert_eq!(failure.error.code(), Some(code));
        }
    }

    #[test]
    fn the_delay_grows_varies_and_is_at_least_what_was_asked_for() {
        fastrand::seed(1);
        let (mut one, mut other) = (Backoff::default(), Backoff::default());
        for least in [0.5, 1.0, 2.0, 4.0, 4.0] {
            let delay = one.next(None);
            assert!((least..2.0 * least).contains(&delay.as_secs_f64()), "{delay:?}");
            assert_ne!(delay, other.next(None));
        }
        assert_eq!(Backoff::default().next(Some(Duration::from_secs(7))).as_secs(), 7);
        assert_eq!(Backoff::default().next(Some(Duration::from_secs(86_400))).as_secs(), 60);
    }
}
