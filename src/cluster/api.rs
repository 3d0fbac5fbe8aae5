//! Requests that answer in any serde type, and always end.

use std::path::Path;
use std::time::Duration;

use http::{Method, StatusCode};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::client::Body;
use kube::core::Status;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use super::clock::ServerClock;
use super::retry::{Failure, READ_RETRIES};
use super::{Collection, kubeconfig, nullable};
use crate::judge::{Permission, text};

/// The field manager of undangle's own writes.
pub const MANAGER: &str = "undangle";

/// Its text is printable, whatever the cluster sent.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server said no.
    #[error("{}", text::printable(&.0.message))]
    Refused(Box<Status>),
    #[error("the API server did not answer within {0:?}")]
    Timeout(Duration),
    #[error("{}", text::printable(.0))]
    Failed(String),
}

impl Error {
    /// A proxy answers with plain text in place of a Status, and so does the API server when it is overloaded.
    pub fn refused(code: StatusCode, body: &[u8]) -> Self {
        let status = serde_json::from_slice::<Status>(body).ok().filter(|status| !status.message.is_empty());
        let status = status.unwrap_or_else(|| match String::from_utf8_lossy(body).trim() {
            "" => Status::failure(&format!("status {code}"), ""),
            text => Status::failure(text, ""),
        });
        Self::Refused(status.with_code(code.as_u16()).boxed())
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// What the authorizer refused. Every authorizer's refusal has these words, and a proxy's does not.
    pub fn lacked_permission(&self) -> Option<Permission> {
        let Self::Refused(status) = self else { return None };
        let (before, rest) = status.message.split_once(" resource \"").filter(|_| self.is_forbidden())?;
        let (_, verb) = before.rsplit_once(" cannot ")?;
        let (resource, rest) = rest.split_once("\" in API group \"")?;
        let (group, _) = rest.split_once('"')?;
        Some(Permission { verb: verb.into(), group: group.into(), resource: resource.into() })
    }

    /// How a write ends that a webhook holds up, or that cannot call a webhook which fails closed.
    pub fn may_come_from_a_webhook(&self) -> bool {
        match self {
            Self::Refused(status) => status.code == 504 || status.message.contains("failed calling webhook"),
            Self::Timeout(_) => true,
            Self::Failed(_) => false,
        }
    }

    /// Another writer came first, with a change or with the object itself.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => {
                let cause = anyhow::Error::new(other).root_cause().to_string();
                let cause = cause.replace("deadline has elapsed", "the connection timed out");
                Self::Failed(format!("cannot reach the API server: {cause}"))
            }
        }
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(format!("unexpected JSON: {error}"))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Writing<'a> {
    pub manager: &'a str,
    pub dry_run: bool,
}

impl Default for Writing<'_> {
    fn default() -> Self {
        Self { manager: MANAGER, dry_run: false }
    }
}

impl Writing<'_> {
    fn post(self) -> PostParams {
        PostParams { dry_run: self.dry_run, field_manager: Some(self.manager.into()) }
    }

    pub fn patch(self) -> PatchParams {
        PatchParams { dry_run: self.dry_run, field_manager: Some(self.manager.into()), ..Default::default() }
    }
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
pub struct Page<T> {
    metadata: PageMeta,
    #[serde(default, deserialize_with = "nullable")]
    pub items: Vec<T>,
}

impl<T> Page<T> {
    /// `None` on the last page.
    pub fn continue_token(&self) -> Option<String> {
        self.metadata.r#continue.clone().filter(|token| !token.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: Option<String>,
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    timeout: Duration,
    clock: ServerClock,
}

impl Api {
    /// Finds the cluster as kubectl does, or else from inside a pod.
    pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let mut config = kubeconfig::find(kubeconfig, context).await?;
        // `send` has its own rules.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        Ok(Self { client: config.try_into()?, timeout: Duration::from_secs(30), clock: ServerClock::default() })
    }

    /// For unit tests: every request gets a 404, without a network.
    #[cfg(test)]
    pub fn empty() -> Self {
        let not_found = async |_| http::Response::builder().status(404).body(kube::client::Body::empty());
        let client = kube::Client::new(tower::service_fn(not_found), "default");
        Self { client, timeout: Duration::from_secs(30), clock: ServerClock::default() }
    }

    /// The same cluster, with another limit on each request, its retries included.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// By the API server's clock, once it has answered a request.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn client(&self) -> &kube::Client {
        &self.client
    }

    /// Retries a read as client-go does. A refusal is returned at once if there is no time left to retry it.
    pub async fn send<T: DeserializeOwned>(&self, request: http::Request<Vec<u8>>) -> Result<T, Error> {
        let deadline = Instant::now() + self.timeout;
        let mut retries = if request.method() == Method::GET { READ_RETRIES } else { 0 };
        loop {
            let attempt = async { Ok(self.open(request.clone()).await?.collect().await?.to_bytes()) };
            match timeout_at(deadline, attempt).await.map_err(|_| Error::Timeout(self.timeout))? {
                Ok(body) => return Ok(serde_json::from_slice(&body)?),
                Err(Failure { retry_after: Some(delay), .. }) if retries > 0 && Instant::now() + delay < deadline => {
                    retries -= 1;
                    sleep(delay).await;
                }
                Err(failure) => return Err(failure.error),
            }
        }
    }

    /// One attempt, with no time limit. kube's own methods drop the `Retry-After` header.
    pub(super) async fn open(&self, request: http::Request<Vec<u8>>) -> Result<Body, Failure> {
        let (head, body) = self.client.send(request.map(Body::from)).await?.into_parts();
        self.clock.learn(&head.headers);
        if head.status.is_success() {
            return Ok(body);
        }
        Err(Failure::refused(&head, &body.collect().await?.to_bytes()))
    }

    pub async fn in_time<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        Ok(tokio::time::timeout(self.timeout, call).await.map_err(|_| Error::Timeout(self.timeout))??)
    }

    pub async fn get<T: DeserializeOwned>(&self, from: &Collection, name: &str) -> Result<Option<T>, Error> {
        match self.send(from.requests().get(name, &GetParams::default())?).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Every object that has the `labels`, read in pages.
    pub async fn list<T: DeserializeOwned>(&self, from: &Collection, labels: Option<&str>) -> Result<Vec<T>, Error> {
        self.list_as(from, labels, Ok).await
    }

    /// The same, keeping only what `keep` makes of each object as its page arrives.
    pub async fn list_as<T: DeserializeOwned, U>(
        &self,
        from: &Collection,
        labels: Option<&str>,
        keep: impl Fn(T) -> Result<U, Error>,
    ) -> Result<Vec<U>, Error> {
        let params = ListParams { label_selector: labels.map(Into::into), ..Default::default() };
        let mut items = Vec::new();
        self.pages(from, params.limit(from.page_size()), |item| items.push(keep(item))).await?;
        items.into_iter().collect()
    }

    /// Hands over each item of each page, and gives the version of the list.
    pub async fn pages<T: DeserializeOwned>(
        &self,
        from: &Collection,
        params: ListParams,
        take: impl FnMut(T),
    ) -> Result<String, Error> {
        self.each_item(|params| from.requests().list(params), params, take).await
    }

    /// Hands over only the `metadata` of each object that has the `labels`.
    pub async fn each_metadata<T: DeserializeOwned>(
        &self,
        from: &Collection,
        labels: &str,
        take: impl FnMut(T),
    ) -> Result<(), Error> {
        let params = ListParams::default().labels(labels).limit(from.page_size());
        self.each_item(|params| from.requests().list_metadata(params), params, take).await.map(drop)
    }

    async fn each_item<T: DeserializeOwned>(
        &self,
        request: impl Fn(&ListParams) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
        mut params: ListParams,
        mut take: impl FnMut(T),
    ) -> Result<String, Error> {
        loop {
            let page: Page<T> = self.send(request(&params)?).await?;
            params.continue_token = page.continue_token();
            page.items.into_iter().for_each(&mut take);
            if params.continue_token.is_none() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// The version that a list would have now, at the cost of one object's metadata.
    pub(super) async fn latest_version(&self, of: &Collection, params: ListParams) -> Result<String, Error> {
        let page: Page<IgnoredAny> = self.send(of.requests().list_metadata(&params.limit(1))?).await?;
        Ok(page.metadata.resource_version)
    }

    pub async fn create<T: DeserializeOwned>(
        &self,
        into: &Collection,
        object: &impl Serialize,
        how: Writing<'_>,
    ) -> Result<T, Error> {
        self.send(into.requests().create(&how.post(), serde_json::to_vec(object)?)?).await
    }

    /// The object's `resourceVersion` is the precondition.
    pub async fn replace<T: DeserializeOwned>(
        &self,
        into: &Collection,
        name: &str,
        object: &impl Serialize,
        how: Writing<'_>,
    ) -> Result<T, Error> {
        self.send(into.requests().replace(name, &how.post(), serde_json::to_vec(object)?)?).await
    }

    pub async fn patch<T: DeserializeOwned>(
        &self,
        into: &Collection,
        name: &str,
        patch: &Patch<serde_json::Value>,
        how: Writing<'_>,
    ) -> Result<T, Error> {
        self.send(into.requests().patch(name, &how.patch(), patch)?).await
    }

    /// Deletes the object only if it is still at that version.
    pub async fn delete(&self, from: &Collection, name: &str, resource_version: &str) -> Result<(), Error> {
        let unchanged = Preconditions { resource_version: Some(resource_version.into()), uid: None };
        let params = DeleteParams::default().preconditions(unchanged);
        self.send::<IgnoredAny>(from.requests().delete(name, &params)?).await.map(drop)
    }
}
