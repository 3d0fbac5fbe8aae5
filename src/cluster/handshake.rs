//! Fetching the certificates that a pod serves, which the Service proxy hides.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Api, Error};
use crate::cluster::Collection;
use crate::judge::{NoCertificate, PodPort, Presented, ServiceName, text};

/// For each way of reaching a pod. From outside the cluster, a direct connection usually runs into it.
const ATTEMPT: Duration = Duration::from_secs(3);

/// A ready pod behind a port of a Service.
#[derive(Clone, Debug)]
pub struct Server {
    pub pod: String,
    pub address: SocketAddr,
}

impl Server {
    pub fn pod_port(&self) -> PodPort {
        PodPort { pod: self.pod.clone(), port: self.address.port() }
    }

    /// For a caller inside the cluster, where the pod's address is surely the pod's.
    pub async fn certificates(&self, service: &ServiceName) -> Result<Presented, String> {
        let chain = attempt(async { shake_hands(TcpStream::connect(self.address).await?, &service.host()).await });
        Ok(Presented { pod: self.pod.clone(), chain: chain.await?, direct: false })
    }
}

impl Api {
    pub async fn slices<T: DeserializeOwned>(&self, of: &ServiceName) -> Result<Vec<T>, Error> {
        let labels = format!("kubernetes.io/service-name={}", of.name);
        self.list(&Collection::slices().within(&of.namespace), Some(&labels)).await
    }

    /// By a port-forward or, failing that, directly.
    pub async fn certificates(&self, service: &ServiceName, server: &Server) -> Result<Presented, NoCertificate> {
        let (host, pod) = (service.host(), server.pod.clone());
        let forwarded = attempt(async {
            let pods = kube::Api::<Pod>::namespaced(self.client().clone(), &service.namespace);
            let port = server.address.port();
            let mut tunnel = pods.portforward(&server.pod, &[port]).await.map_err(Error::from)?;
            shake_hands(tunnel.take_stream(port).expect("the port was asked for"), &host).await
        });
        let forwarded = match forwarded.await {
            Ok(chain) => return Ok(Presented { pod, chain, direct: false }),
            Err(error) => error,
        };
        match server.certificates(service).await {
            Ok(presented) => Ok(Presented { direct: true, ..presented }),
            Err(direct) => Err(NoCertificate::NoConnection { forwarded, direct }),
        }
    }
}

async fn attempt<T>(way: impl Future<Output = anyhow::Result<T>>) -> Result<T, String> {
    let ended = tokio::time::timeout(ATTEMPT, way).await.map_err(|_| format!("no answer within {ATTEMPT:?}"))?;
    ended.map_err(|error| text::printable(&error.to_string()))
}

/// For every TLS connection that undangle itself sets up or accepts.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with nothing but a C compiler")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Sends nothing but the handshake.
async fn shake_hands(stream: impl AsyncRead + AsyncWrite + Unpin, host: &str) -> anyhow::Result<Vec<Vec<u8>>> {
    let recorder = Arc::new(Recorder::default());
    let config = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(recorder.clone())
        .with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    // Closing properly keeps a handshake error out of the backend's log.
    let closed = async {
        connector.connect(host.to_owned().try_into()?, stream).await?.shutdown().await?;
        anyhow::Ok(())
    }
    .await;
    // A server that wants a client certificate has shown its own by the time it gives up.
    recorder.0.get().cloned().ok_or_else(|| closed.err().unwrap_or_else(|| anyhow::anyhow!("it showed no certificate")))
}

/// Keeps the chain, and judges nothing: rustls refuses some certificates that the API server accepts.
#[derive(Debug, Default)]
struct Recorder(OnceLock<Vec<Vec<u8>>>);

impl ServerCertVerifier for Recorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.0
            .get_or_init(|| [leaf.to_vec()].into_iter().chain(intermediates.iter().map(|der| der.to_vec())).collect());
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        use SignatureScheme::*;
        let elliptic = [ECDSA_NISTP256_SHA256, ECDSA_NISTP384_SHA384, ECDSA_NISTP521_SHA512, ED25519];
        let rsa =
            [RSA_PSS_SHA256, RSA_PSS_SHA384, RSA_PSS_SHA512, RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512];
        [&elliptic[..], &rsa].concat()
    }
}
