//! Plays the kubelet's part in a port-forward: the API server passes the WebSocket on to the pod's Node.

use std::io;
use std::sync::Arc;

use base64::prelude::*;
use lab::{Authority, Client, Cluster, Patch};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

const DATA: u8 = 0;
const ERRORS: u8 = 1;

pub struct PortForwards {
    _runtime: Runtime,
}

impl PortForwards {
    pub fn start(cluster: &Cluster) -> Self {
        let (ip, pair) = (cluster.unused_ip(), Authority::default().issue("node"));
        let certificate = CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(undangle::cluster::crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap());
        let (tls, client) = (TlsAcceptor::from(Arc::new(config.unwrap())), cluster.client().clone());
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind((ip, 10250))).unwrap();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (accepted, client) = (tls.accept(stream), client.clone());
                tokio::spawn(async move { forward(BufReader::new(accepted.await?), &client).await });
            }
        });
        let status = json!({"status": {"addresses": [{"type": "InternalIP", "address": ip}]}});
        cluster.client().patch("/api/v1/nodes/lab/status", Patch::Merge, &status).success();
        Self { _runtime: runtime }
    }
}

async fn forward(mut socket: BufReader<impl AsyncRead + AsyncWrite + Unpin>, client: &Client) -> io::Result<()> {
    let mut head = String::new();
    while socket.read_line(&mut head).await? > 2 {}
    let words: Vec<_> = head.split(['/', '?', '=', ' ']).collect();
    let ["GET", "", "portForward", namespace, pod, "port", port, ..] = words[..] else { panic!("{head}") };
    let port: u16 = port.parse().unwrap();
    let pod = client.get(&format!("/api/v1/namespaces/{namespace}/pods/{pod}")).success().body;
    let (mut from_pod, mut to_pod) =
        TcpStream::connect((super::text(&pod["status"]["podIP"]), port)).await?.into_split();

    let key = head.lines().find_map(|line| line.strip_prefix("Sec-Websocket-Key: ")).expect("a WebSocket");
    let proof = digest(&SHA1_FOR_LEGACY_USE_ONLY, format!("{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11").as_bytes());
    let answer = format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Protocol: v4.channel.k8s.io\r\nSec-WebSocket-Accept: {}\r\n\r\n",
        BASE64_STANDARD.encode(proof)
    );
    let (mut input, mut output) = tokio::io::split(socket);
    output
        .write_all(&[answer.into(), frame(DATA, &port.to_le_bytes()), frame(ERRORS, &port.to_le_bytes())].concat())
        .await?;
    let upward = async {
        loop {
            to_pod.write_all(read_frame(&mut input).await?.get(1..).unwrap_or_default()).await?;
        }
    };
    let downward = async {
        // Small enough for a frame whose length takes one byte.
        let mut buffer = [0; 120];
        while let read @ 1.. = from_pod.read(&mut buffer).await? {
            output.write_all(&frame(DATA, &buffer[..read])).await?;
        }
        Ok(())
    };
    tokio::select! { ended = upward => ended, ended = downward => ended }
}

fn frame(channel: u8, data: &[u8]) -> Vec<u8> {
    [&[0x82, data.len() as u8 + 1, channel], data].concat()
}

async fn read_frame(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = match input.read_u16().await? & 0x7f {
        126 => input.read_u16().await?,
        short => short,
    };
    let (mask, mut data) = (input.read_u32().await?.to_be_bytes(), vec![0; length.into()]);
    input.read_exact(&mut data).await?;
    Ok(data.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect())
}
