//! Reads request bodies in bounded time and memory.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

const MAX_BYTES: usize = 16 << 20;
/// A body up to this size takes no share of the budget and so never waits. The limit on connections bounds these.
const SMALL_BYTES: usize = 32 << 10;
/// What all larger bodies may hold together.
const BUDGET_BYTES: usize = 2 * MAX_BYTES;
/// A burst of large CRDs queues for this long before it is refused.
const BUDGET_WAIT: Duration = Duration::from_secs(1);
const READ_TIME: Duration = Duration::from_secs(5);

/// Clones share one budget.
#[derive(Clone)]
pub struct Bodies {
    budget: Arc<Semaphore>,
}

/// Holds its share of the budget until it is dropped.
pub struct Body {
    bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

type Refusal = (StatusCode, &'static str);

const TOO_LARGE: Refusal = (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than 16 MiB\n");
const TOO_SLOW: Refusal = (StatusCode::REQUEST_TIMEOUT, "the body did not arrive within 5 s\n");
const BUSY: Refusal = (StatusCode::SERVICE_UNAVAILABLE, "too many large bodies at once: try again\n");
const BROKEN: Refusal = (StatusCode::BAD_REQUEST, "the body is cut short or its chunks are malformed\n");

impl Default for Bodies {
    fn default() -> Self {
        Self { budget: Arc::new(Semaphore::new(BUDGET_BYTES)) }
    }
}

impl Bodies {
    /// The whole body, or the response that refuses it.
    pub async fn read(&self, request: Request) -> Result<Body, Response> {
        let read = timeout(READ_TIME, self.collect(request.into_body())).await.unwrap_or(Err(TOO_SLOW));
        read.map_err(|(status, why)| (status, [(header::CONNECTION, "close")], why).into_response())
    }

    async fn collect(&self, mut incoming: axum::body::Body) -> Result<Body, Refusal> {
        let mut body = Body { bytes: Vec::new(), share: None };
        let declared = incoming.size_hint().lower();
        self.make_room(&mut body, declared.try_into().map_err(|_| TOO_LARGE)?).await?;
        while let Some(frame) = incoming.frame().await {
            let Ok(data) = frame.map_err(|_| BROKEN)?.into_data() else { continue };
            let length = body.bytes.len() + data.len();
            if length > body.bytes.capacity() {
                // It is chunked, so any size may follow. Growing by steps would copy it again and again.
                let room = if length <= SMALL_BYTES { SMALL_BYTES } else { length.max(MAX_BYTES) };
                self.make_room(&mut body, room).await?;
            }
            body.bytes.extend_from_slice(&data);
        }
        Ok(body)
    }

    async fn make_room(&self, body: &mut Body, bytes: usize) -> Result<(), Refusal> {
        if bytes > MAX_BYTES {
            return Err(TOO_LARGE);
        }
        if bytes > SMALL_BYTES {
            let share = timeout(BUDGET_WAIT, self.budget.clone().acquire_many_owned(bytes as u32)).await;
            body.share = Some(share.ok().and_then(Result::ok).ok_or(BUSY)?);
        }
        body.bytes.reserve_exact(bytes - body.bytes.len());
        Ok(())
    }
}
