//! Calling a backend from the API server's own place in the network.
//!
//! A probe is a GET, and if its status leaves a doubt a POST, both with no body. No review is ever sent, so the
//! backend has nothing to act on.

use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::core::Status;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Api, Error};
use crate::judge::{Backend, PodPort, Reply, text};

/// More than any Status of the API server's own needs.
const BODY_BYTES: usize = 16 * 1024;
/// How the API server's proxies begin their own errors.
pub const UNREACHED: &str = "error trying to reach service: ";
const REASON_CHARS: usize = 300;
/// A server can send these to a GET whether or not it has a working handler for the path.
const MAY_DEPEND_ON_METHOD: [u16; 7] = [404, 405, 500, 501, 502, 503, 504];
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProbeKind {
    /// A POST follows only where the status leaves a doubt, since it needs one permission more.
    Webhook,
    /// A real call got an error status, so a POST always follows.
    FailingWebhook,
    /// The real request is a GET too.
    Discovery,
}

impl Api {
    /// Through the proxy of one pod, or else the Service's, which picks any. Neither checks the certificate.
    pub async fn probe_backend(
        &self,
        backend: &Backend,
        pod: Option<&PodPort>,
        path: Option<&str>,
        kind: ProbeKind,
    ) -> Result<Reply, Error> {
        let target = match pod {
            Some(PodPort { pod, port }) => format!("pods/https:{}:{port}", escaped(pod)),
            None => format!("services/https:{}:{}", escaped(&backend.service.name), backend.port),
        };
        let path = path.unwrap_or_default().trim_start_matches('/').split('/');
        let path: Vec<_> = path.filter(|segment| *segment != "..").map(escaped).collect();
        let url =
            format!("/api/v1/namespaces/{}/{target}/proxy/{}", escaped(&backend.service.namespace), path.join("/"));
        let (code, to_get) = self.probe(Method::GET, &url).await?;
        match (kind, code) {
            (ProbeKind::Discovery, _) => return Ok(discovery(code, to_get)),
            (ProbeKind::Webhook, Some(code)) if MAY_DEPEND_ON_METHOD.contains(&code.as_u16()) => {}
            (ProbeKind::FailingWebhook, Some(_)) => {}
            _ => return Ok(to_get),
        }
        Ok(match self.probe(Method::POST, &url).await {
            Ok((Some(code), _)) if matches!(code.as_u16(), 404 | 405 | 501) => Reply::NoHandler(code.as_u16()),
            Ok((Some(_), to_post)) => to_post,
            // A handler that hangs up on an empty body, or waits for more, is a handler all the same.
            Ok((None, Reply::Failed(_) | Reply::Timeout(_))) if to_get.reached_the_pod() => Reply::Answered,
            _ if code.is_some_and(|code| matches!(code.as_u16(), 405 | 501)) => Reply::RefusesGet,
            _ => to_get,
        })
    }

    /// Asks for the discovery document of an APIService, which takes the path of a real request, TLS included.
    pub async fn probe_api_service(&self, name: &str) -> Result<Reply, Error> {
        let (version, group) = name.split_once('.').unwrap_or((name, ""));
        Ok(match self.probe(Method::GET, &format!("/apis/{}/{}", escaped(group), escaped(version))).await? {
            // The API server's own answer, until the API is among its routes.
            (_, Reply::NotFound) => Reply::NotFound,
            (code, reply) => discovery(code, reply),
        })
    }

    /// With the status, if that is the backend's own.
    async fn probe(&self, method: Method, url: &str) -> Result<(Option<StatusCode>, Reply), Error> {
        let request =
            http::Request::builder().method(method).uri(url).body(Vec::new().into()).expect("the path is escaped");
        let exchange = self.in_time(async {
            let response = self.client().send(request).await?;
            let code = response.status();
            let body = Limited::new(response.into_body(), BODY_BYTES).collect().await;
            Ok((code, body.map(|body| body.to_bytes()).unwrap_or_default()))
        });
        match exchange.await {
            Ok((code, body)) => {
                let reply = reply(code, &body)?;
                let is_own = reply.reached_the_pod() || reply == failed_with(code);
                Ok((is_own.then_some(code), reply))
            }
            Err(Error::Timeout(limit)) => Ok((None, Reply::Timeout(limit))),
            Err(error) => Err(error),
        }
    }
}

fn failed_with(code: StatusCode) -> Reply {
    Reply::Failed(format!("status {code}"))
}

/// An aggregated API may refuse the caller, but has no other reason to fail a GET of its discovery document.
fn discovery(code: Option<StatusCode>, reply: Reply) -> Reply {
    code.filter(|code| matches!(code.as_u16(), 404 | 405 | 500 | 501)).map_or(reply, failed_with)
}

fn escaped(segment: &str) -> String {
    utf8_percent_encode(segment, SEGMENT).to_string()
}

/// A backend's own JSON may well have a `code` and a `message`.
#[derive(serde::Deserialize)]
#[serde(tag = "kind")]
enum Typed {
    Status(Status),
}

/// Tells the backend's answer from the API server's own: both come with any status code.
fn reply(code: StatusCode, body: &[u8]) -> Result<Reply, Error> {
    let status = serde_json::from_slice::<Typed>(body).ok().map(|Typed::Status(status)| status);
    let message = status.as_ref().map_or_else(|| String::from_utf8_lossy(body), |s| s.message.as_str().into());
    let words = |message: &str| text::printable(message.trim()).chars().take(REASON_CHARS).collect::<String>();
    let about = status.as_ref().and_then(|status| status.details.as_ref()).map_or("", |details| &details.kind);
    let about_the_target = matches!(about, "services" | "endpoints" | "pods");
    Ok(match (code.as_u16(), &status) {
        // The proxy passes on no credentials, so a backend that refuses the probe refuses an anonymous user.
        (403, Some(status)) if about_the_target || !message.contains("system:anonymous") => {
            return Err(Error::Refused(Box::new(status.clone())));
        }
        // An overloaded API server sends this in plain text, without calling the backend.
        (429, _) => return Err(Error::refused(code, words(&message).as_bytes())),
        (500, Some(status)) => return Err(Error::Refused(Box::new(status.clone()))),
        (404, _) if about_the_target => Reply::NoRoute(words(&message)),
        (503, Some(_)) if message.starts_with("no endpoints available") || message.starts_with("no service port") => {
            Reply::NoRoute(words(&message))
        }
        (500, None) => Reply::ServerError,
        (404, _) => Reply::NotFound,
        (502..=504, _) => match message.strip_prefix(UNREACHED) {
            // It is there, and wants the client certificate that only real calls carry.
            Some(cause) if wants_a_certificate(cause) => Reply::Answered,
            Some(cause) => Reply::Failed(words(cause)),
            None => failed_with(code),
        },
        _ => Reply::Answered,
    })
}

fn wants_a_certificate(cause: &str) -> bool {
    ["certificate required", "bad certificate"]
        .iter()
        .any(|alert| cause.contains(&format!("remote error: tls: {alert}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn status(code: u16, message: &str, about: &str) -> Result<Reply, Error> {
        let body = json!({"kind": "Status", "code": code, "message": message, "details": {"kind": about}});
        reply(code.try_into().unwrap(), body.to_string().as_bytes())
    }

    #[test]
    fn a_backend_that_refuses_the_probe_has_answered() {
        let given = Reply::Answered;
        for code in [200, 400, 401, 403, 405, 415, 501] {
            let own = json!({"code": code, "message": "no"}).to_string();
            assert_eq!(reply(code.try_into().unwrap(), own.as_bytes()).unwrap(), given, "{code}");
        }
        assert_eq!(reply(StatusCode::INTERNAL_SERVER_ERROR, br#"{"code": 500}"#).unwrap(), Reply::ServerError);
        assert_eq!(status(403, r#"forbidden: User "system:anonymous" cannot get path "/""#, "").unwrap(), given);
        let mutual = "error trying to reach service: remote error: tls: certificate required";
        assert_eq!(status(503, mutual, "").unwrap(), given);
    }

    #[test]
    fn a_sidecar_with_nothing_behind_it_has_not() {
        let reply = reply(StatusCode::SERVICE_UNAVAILABLE, b"upstream connect error").unwrap();
        assert_eq!(reply, Reply::Failed("status 503 Service Unavailable".into()));
    }

    #[test]
    fn a_refusal_on_the_way_says_nothing_of_the_backend() {
        assert!(status(403, r#"User "system:anonymous" cannot get resource "services/proxy""#, "services").is_err());
        assert!(status(403, "access denied by a gateway", "").is_err());
        assert!(status(500, "the authorizer failed", "").is_err());
        assert!(reply(StatusCode::TOO_MANY_REQUESTS, b"Too many requests, please try again later.").is_err());
    }
}
