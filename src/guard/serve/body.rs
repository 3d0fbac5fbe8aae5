//! Reads request bodies in bounded time and memory.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::handler::{Response, closing, plain_text};
use crate::guard::webhook::Skimmed;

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

#[derive(Default)]
pub struct Body {
    pub review: Skimmed,
    /// Of the budget, until it is dropped.
    pub share: Option<OwnedSemaphorePermit>,
    room: usize,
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
    pub async fn read(&self, incoming: Incoming) -> Result<Body, Response> {
        let read = timeout(READ_TIME, self.collect(incoming)).await.unwrap_or(Err(TOO_SLOW));
        read.map_err(|(status, why)| closing(plain_text(status, why)))
    }

    async fn collect(&self, mut incoming: Incoming) -> Result<Body, Refusal> {
        let (mut body, mut length) = (Body::default(), 0);
        let declared = incoming.size_hint().lower();
        self.make_room(&mut body, declared.try_into().map_err(|_| TOO_LARGE)?).await?;
        while let Some(frame) = incoming.frame().await {
            let Ok(data) = frame.map_err(|_| BROKEN)?.into_data() else { continue };
            length += data.len();
            if length > body.room {
                // It is chunked, so any size may follow. Growing by steps would copy it again and again.
                let room = if length <= SMALL_BYTES { SMALL_BYTES } else { length.max(MAX_BYTES) };
                self.make_room(&mut body, room).await?;
            }
            body.review.push(&data);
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
        body.room = bytes;
        body.review.reserve(bytes);
        Ok(())
    }
}
