//! One HTTP/1.1 connection, with a time limit on each phase.
//!
//! hyper's own limit on the headers also runs while a connection is idle. That would close the API server's
//! connections just as it reuses them.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::handler::{Handler, closing};

/// One TLS record, and so also the limit on a request's headers.
const BUFFER_BYTES: usize = 16 << 10;
const LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Headers,
    Answering,
    Idle,
}

impl Phase {
    fn limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Headers => 5,
            Self::Answering => 15,
            // Go closes an idle connection after 90 s. If it goes first, no request meets a closing connection.
            Self::Idle => 120,
        })
    }
}

/// The phase that a connection is in, and since when.
#[derive(Clone)]
pub struct Progress(Arc<Mutex<(Phase, Instant)>>);

impl Progress {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new((Phase::Headers, Instant::now()))))
    }

    pub fn since(&self) -> Instant {
        self.0.lock().1
    }

    fn phase(&self) -> Phase {
        self.0.lock().0
    }

    fn enter(&self, phase: Phase) {
        *self.0.lock() = (phase, Instant::now());
    }

    fn deadline(&self) -> Instant {
        let (phase, since) = *self.0.lock();
        since + phase.limit()
    }
}

pub async fn serve<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    handler: Handler,
    progress: Progress,
    stop: CancellationToken,
) {
    progress.enter(Phase::Headers);
    let service = service_fn(|request| {
        progress.enter(Phase::Answering);
        handler.answer(request).map(|response| {
            progress.enter(Phase::Idle);
            Ok::<_, Infallible>(if stop.is_cancelled() { closing(response) } else { response })
        })
    });
    let io = TokioIo::new(Watched { stream, progress: progress.clone() });
    let mut connection = http1::Builder::new().max_buf_size(BUFFER_BYTES).serve_connection(io, service);
    // A token of its own, so that connections do not contend for one lock.
    let mut stopped = pin!(stop.child_token().cancelled_owned());
    let mut timer = pin!(sleep_until(progress.deadline()));
    let timed_out = std::future::poll_fn(|cx| {
        if connection.poll_without_shutdown(cx).is_ready() {
            return Poll::Ready(false);
        }
        if progress.phase() == Phase::Idle && stopped.as_mut().poll(cx).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
            if connection.poll_without_shutdown(cx).is_ready() {
                return Poll::Ready(false);
            }
        }
        // Each request moves the deadline later, and the timer follows only when it has run out.
        let deadline = progress.deadline();
        if deadline < timer.deadline() {
            timer.as_mut().reset(deadline);
        }
        while timer.as_mut().poll(cx).is_ready() {
            if timer.deadline() == deadline {
                return Poll::Ready(true);
            }
            timer.as_mut().reset(deadline);
        }
        Poll::Pending
    })
    .await;

    let stream = connection.into_parts().io.into_inner().stream;
    if timed_out && progress.phase() == Phase::Headers {
        refuse(stream, StatusCode::REQUEST_TIMEOUT, "the headers did not arrive within 5 s").await;
    } else {
        close(stream, "").await;
    }
}

/// Answers without reading a request.
pub async fn refuse(stream: impl AsyncRead + AsyncWrite + Unpin, status: StatusCode, why: &str) {
    let headers = format!("connection: close\r\ncontent-type: text/plain\r\ncontent-length: {}", why.len() + 1);
    close(stream, &format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n{why}\n")).await;
}

/// Closing with input unread resets the connection, and the client may then never see why it was refused.
async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin, last_words: &str) {
    let linger = async {
        stream.write_all(last_words.as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    timeout(LINGER, linger).await.ok();
}

/// Notices the first byte of the next request.
struct Watched<S> {
    stream: S,
    progress: Progress,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if buffer.filled().len() > before && self.progress.phase() == Phase::Idle {
            self.progress.enter(Phase::Headers);
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
