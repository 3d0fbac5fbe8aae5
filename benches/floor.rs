//! The floor of `cargo xtask bench`: undangle's own listener and TLS, answering "allowed" to anything.

use std::net::SocketAddr;

use clap::Parser;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::net::TcpListener;
use undangle::guard::serve::handler::{Handler, Request, Response, response};
use undangle::guard::serve::listener;
use undangle::guard::tls;

const ALLOWED: &str =
    r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"","allowed":true}}"#;

#[derive(Parser)]
struct Args {
    address: SocketAddr,

    #[command(flatten)]
    tls: tls::Options,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let tls = tls::Certificates::new(&args.tls)?.server_config();
    listener::https(TcpListener::bind(args.address).await?, tls, Handler::new(allow), Default::default()).await;
    Ok(())
}

async fn allow(mut request: Request) -> Response {
    // Dropped unseen. Left on the wire, it would cost the connection.
    while let Some(Ok(_)) = request.frame().await {}
    response(StatusCode::OK, "application/json", ALLOWED)
}
