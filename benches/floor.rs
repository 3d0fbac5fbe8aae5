//! The floor of `cargo xtask bench`: undangle's own listener and TLS, answering "allowed" to anything.

use std::net::SocketAddr;

use axum::Router;
use axum::body::Body;
use axum::routing::post;
use clap::Parser;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use tokio::net::TcpListener;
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
    let app = Router::new().route("/validate", post(allow));
    listener::https(TcpListener::bind(args.address).await?, tls, app, Default::default()).await;
    Ok(())
}

async fn allow(mut body: Body) -> impl axum::response::IntoResponse {
    // Dropped unseen. Left on the wire, it would cost the connection.
    while let Some(Ok(_)) = body.frame().await {}
    ([(CONTENT_TYPE, "application/json")], ALLOWED)
}
