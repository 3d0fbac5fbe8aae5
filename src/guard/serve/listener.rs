//! Accepts connections, and bounds their number.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connection::{self, Progress};
use super::handler::Handler;

const MAX_CONNECTIONS: usize = 512;
/// Saying no over TLS takes a handshake, so that is bounded too. Past this, a connection is just closed.
const MAX_REFUSALS: usize = 64;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// When all places are taken, a connection that has got nowhere for this long yields its own. The API server has
/// given up on a review by then.
const STALLED: Duration = Duration::from_secs(2);

/// Returns after `stop`, once the requests in flight are answered.
pub async fn https(listener: TcpListener, tls: Arc<rustls::ServerConfig>, handler: Handler, stop: CancellationToken) {
    let acceptor = TlsAcceptor::from(tls);
    accept(listener, |tcp| acceptor.accept(tcp), handler, stop).await;
}

/// Like [`https`], in plain text.
pub async fn http(listener: TcpListener, handler: Handler, stop: CancellationToken) {
    accept(listener, |tcp| std::future::ready(Ok(tcp)), handler, stop).await;
}

async fn accept<H, S>(
    listener: TcpListener,
    shake_hands: impl Fn(TcpStream) -> H,
    handler: Handler,
    stop: CancellationToken,
) where
    H: Future<Output = std::io::Result<S>> + Send + 'static,
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let (mut open, mut refusals) = (Open::default(), JoinSet::new());
    loop {
        let accepted = tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(ended) = open.tasks.join_next_with_id() => {
                open.places.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                continue;
            }
            Some(_) = refusals.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let tcp = match accepted {
            Ok((tcp, _)) => tcp,
            Err(error) => {
                // Such as running out of file descriptors, which trying again at once does not repair.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        tcp.set_nodelay(true).ok();
        if open.make_room() {
            let (handshake, handler, stop) = (timeout(HANDSHAKE_TIME, shake_hands(tcp)), handler.clone(), stop.clone());
            let progress = Progress::new();
            let reported = progress.clone();
            let task = open.tasks.spawn(async move {
                match handshake.await.unwrap_or_else(|late| Err(late.into())) {
                    Ok(stream) => connection::serve(stream, handler, reported, stop).await,
                    Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
                }
            });
            open.places.insert(task.id(), (task, progress));
        } else if refusals.len() < MAX_REFUSALS {
            let handshake = shake_hands(tcp);
            refusals.spawn(timeout(REFUSAL_TIME, async {
                if let Ok(stream) = handshake.await {
                    connection::refuse(stream, http::StatusCode::SERVICE_UNAVAILABLE, "too many connections").await;
                }
            }));
        }
    }
    drop(listener);
    while open.tasks.join_next().await.is_some() {}
}

#[derive(Default)]
struct Open {
    tasks: JoinSet<()>,
    places: HashMap<Id, (AbortHandle, Progress)>,
}

impl Open {
    fn make_room(&mut self) -> bool {
        if self.places.len() >= MAX_CONNECTIONS
            && let Some((since, id)) = self.places.iter().map(|(id, place)| (place.1.since(), *id)).min_by_key(|p| p.0)
            && since.elapsed() >= STALLED
            && let Some((task, _)) = self.places.remove(&id)
        {
            task.abort();
        }
        self.places.len() < MAX_CONNECTIONS
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::guard::serve::handler::{Request, plain_text};

    #[tokio::test]
    async fn stopping_closes_idle_connections_and_answers_the_rest() {
        let (stop, listener) = (CancellationToken::new(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let address = listener.local_addr().unwrap();
        let handler = Handler::new(async |request: Request| {
            plain_text(http::StatusCode::OK, request.into_body().collect().await.unwrap().to_bytes())
        });
        let server = tokio::spawn(http(listener, handler, stop.clone()));
        let started = async |request: &str| {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(request.as_bytes()).await.unwrap();
            assert!(stream.read(&mut [0; 999]).await.unwrap() > 0);
            stream
        };
        let rest = async |mut stream: TcpStream| {
            let mut text = String::new();
            timeout(Duration::from_secs(60), stream.read_to_string(&mut text)).await.unwrap().unwrap();
            text
        };
        let idle = started("GET / HTTP/1.1\r\n\r\n").await;
        let mut busy = started("POST / HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 4\r\n\r\n").await;

        stop.cancel();
        assert_eq!(rest(idle).await, "");
        assert!(!server.is_finished());
        busy.write_all(b"late").await.unwrap();
        let answer = rest(busy).await;
        assert!(answer.contains("connection: close") && answer.ends_with("late"), "{answer}");
        server.await.unwrap();
    }
}
