//! A request of undangle's that makes the API server call a backend as it does for everyone else.

use super::failure::Failure;
use crate::judge::model::Reference;
use crate::judge::text;

const ERROR_CHARS: usize = 300;

/// What that request showed. Each text is a printable clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RealCall {
    /// A denial is an answer too.
    Answered,
    Failed(FailedCall),
    /// The object was made up, and the handler failed in a way that such an object may cause.
    FailedOnMadeUpObject(FailedCall),
    /// The request took too long, and nothing tells which backend held it up.
    Stalled(String),
    /// No request was possible or permitted, or its result says nothing of this backend.
    Unclear(String),
}

impl RealCall {
    pub fn failed(&self) -> Option<&FailedCall> {
        if let Self::Failed(call) | Self::FailedOnMadeUpObject(call) = self { Some(call) } else { None }
    }

    /// A clause, if it shows neither that the backend works nor that it is broken.
    pub fn why_it_proves_nothing(&self) -> Option<String> {
        match self {
            Self::Unclear(why) => Some(why.clone()),
            Self::FailedOnMadeUpObject(FailedCall { request, error }) => Some(format!(
                "{request} failed ({error}), but a made-up object can also crash a healthy handler; read its logs"
            )),
            Self::Answered | Self::Failed(_) | Self::Stalled(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedCall {
    /// "a dry-run update of ConfigMap shop/settings".
    pub request: String,
    pub error: String,
}

impl FailedCall {
    pub fn new(request: &str, error: &str) -> Self {
        Self { request: request.into(), error: text::printable(error.trim()).chars().take(ERROR_CHARS).collect() }
    }

    pub fn failure(&self) -> Failure {
        Failure::of(&self.error)
    }

    /// Whether the handler may have crashed on the object. Any other failure would have met every object.
    pub fn may_be_a_crash(&self) -> bool {
        let signs = ["an error on the server", "Internal error occurred", "invalid webhook response"];
        match self.failure() {
            Failure::HangUp => true,
            Failure::Status | Failure::Other => signs.iter().any(|sign| self.error.contains(sign)),
            _ => false,
        }
    }
}

/// The result of one dry run for one webhook.
pub struct DryRun<'a> {
    /// As in [`FailedCall`].
    pub request: &'a str,
    pub is_made_up: bool,
    /// The API server's message, if it refused the write.
    pub refusal: Option<&'a str>,
    /// The webhook is sure to match, and a failed call is sure to fail the write.
    pub success_is_proof: bool,
    /// The other webhooks of the same name that may match too. A message names no more than that name, and a URL.
    pub same_named: Vec<&'a Reference>,
}

impl DryRun<'_> {
    pub fn shows(&self, reference: &Reference) -> RealCall {
        let (request, name) = (self.request, reference.webhook.as_deref().unwrap_or_default());
        let Some(refusal) = self.refusal else {
            return match self.success_is_proof {
                true => RealCall::Answered,
                false => RealCall::Unclear(format!("{request} passed, which it also does if this webhook is skipped")),
            };
        };
        // Only the start counts: the rest of a denial is the text of some webhook.
        if refusal.starts_with(&format!("admission webhook \"{name}\" denied")) && self.same_named.is_empty() {
            return RealCall::Answered;
        }
        let error = refusal.strip_prefix(&format!("Internal error occurred: failed calling webhook \"{name}\": "));
        let Some(error) = error.filter(|error| self.is_only_from(reference, error)) else {
            let FailedCall { error, .. } = FailedCall::new(request, refusal);
            return RealCall::Unclear(format!("{request} was refused for another reason ({error})"));
        };
        let failed = match error.strip_prefix("failed to call webhook: ") {
            // A connection that failed begins with `Post "URL"`. Other words are the body of the backend's answer.
            Some(body) if !body.starts_with("Post ") && Failure::of(body) == Failure::Other => {
                FailedCall::new(request, &format!("the server responded with: {body}"))
            }
            rest => FailedCall::new(request, rest.unwrap_or(error)),
        };
        match self.is_made_up && failed.may_be_a_crash() {
            true => RealCall::FailedOnMadeUpObject(failed),
            false => RealCall::Failed(failed),
        }
    }

    fn is_only_from(&self, reference: &Reference, error: &str) -> bool {
        let is_quoted = |it: &Reference| {
            let (backend, path) = (&it.backend, it.path.as_deref().unwrap_or_default());
            let url = it.url.clone().unwrap_or(format!("https://{}:{}{path}", backend.service.host(), backend.port));
            ["?", "/?"].iter().any(|end| error.contains(&format!("\"{}{end}", url.trim_end_matches('/'))))
        };
        self.same_named.is_empty() || (is_quoted(reference) && !self.same_named.iter().copied().any(is_quoted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::sample::reference;

    const OWN: &str = "Internal error occurred: failed calling webhook \"check.example.com\": failed to call webhook: ";
    const CRASH: &str = "an error on the server (\"\") has prevented the request from succeeding";
    const TIMEOUT: &str = "Post \"https://hook.shop.svc:443/?timeout=10s\": context deadline exceeded";
    const DENIAL: &str = "admission webhook \"check.example.com\" denied the request: no";

    fn refused(message: &str) -> DryRun<'_> {
        DryRun { request: "it", is_made_up: false, refusal: Some(message), success_is_proof: true, same_named: vec![] }
    }

    fn shown(dry_run: DryRun) -> &'static str {
        match dry_run.shows(&reference()) {
            RealCall::Answered => "answered",
            RealCall::Failed(_) => "failed",
            RealCall::FailedOnMadeUpObject(_) => "failed on a made-up object",
            RealCall::Stalled(_) | RealCall::Unclear(_) => "unclear",
        }
    }

    #[test]
    fn success_counts_only_if_the_webhook_had_to_answer() {
        assert_eq!(shown(DryRun { refusal: None, ..refused("") }), "answered");
        assert_eq!(shown(DryRun { refusal: None, success_is_proof: false, ..refused("") }), "unclear");
    }

    #[test]
    fn the_body_of_an_error_status_shows_that_the_call_arrived() {
        let shown = refused(&format!("{OWN}oops")).shows(&reference());
        assert_eq!(shown.failed().map(FailedCall::failure), Some(Failure::Status));
    }

    #[test]
    fn its_own_denial_is_an_answer() {
        assert_eq!(shown(DryRun { success_is_proof: false, ..refused(DENIAL) }), "answered");
    }

    #[test]
    fn another_webhook_proves_nothing_whatever_it_quotes() {
        let quoting = format!("admission webhook \"other.example.com\" denied the request: {OWN}{TIMEOUT}");
        for message in [&quoting, &format!("{OWN}{TIMEOUT}").replace("check.", "other."), "Pod \"a\" is invalid"] {
            assert_eq!(shown(refused(message)), "unclear", "{message}");
        }
    }

    #[test]
    fn a_made_up_object_excuses_only_a_crash() {
        let (crash, timeout) = (format!("{OWN}{CRASH}"), format!("{OWN}{TIMEOUT}"));
        assert_eq!(shown(refused(&crash)), "failed");
        assert_eq!(shown(DryRun { is_made_up: true, ..refused(&crash) }), "failed on a made-up object");
        assert_eq!(shown(DryRun { is_made_up: true, ..refused(&timeout) }), "failed");
    }

    #[test]
    fn only_the_url_tells_two_webhooks_of_one_name_apart() {
        let (twin, other) = (reference(), Reference { path: Some("/mutate".into()), ..reference() });
        let (crash, timeout) = (format!("{OWN}{CRASH}"), format!("{OWN}{TIMEOUT}"));
        assert_eq!(shown(DryRun { same_named: vec![&other], ..refused(&timeout) }), "failed");
        assert_eq!(shown(DryRun { same_named: vec![&twin], ..refused(&timeout) }), "unclear");
        assert_eq!(shown(DryRun { same_named: vec![&other], ..refused(&crash) }), "unclear");
        assert_eq!(shown(DryRun { same_named: vec![&other], ..refused(DENIAL) }), "unclear");
    }
}
