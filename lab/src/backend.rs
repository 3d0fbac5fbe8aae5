//! A real HTTPS server behind a Service.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::http::{Head, items};
use crate::listener::Listener;
use crate::network::Network;
use crate::objects::POD_PORT;
use crate::{Authority, Cluster, KeyPair, Target};

/// Admits every AdmissionReview, converts by changing `apiVersion`, and serves discovery for
/// any API group. It has no path under `/missing`.
pub struct Backend {
    /// Its Service, with the `caBundle` that trusts it.
    pub target: Target,
    /// Issues its certificate.
    pub authority: Authority,
    network: Network,
    address: SocketAddr,
    reviews: Arc<AtomicUsize>,
    listener: Option<Listener>,
}

impl Cluster {
    /// A [ready Service](Self::ready_service) whose pod really answers.
    pub fn backend(&self, target: &Target) -> Backend {
        let mut backend = self.backend_for_pod(target, self.unready_service(target));
        backend.start();
        self.set_ready(target, true);
        backend
    }

    /// A stopped backend for a pod of the caller's own, which must serve [`POD_PORT`].
    pub fn backend_for_pod(&self, target: &Target, ip: std::net::Ipv4Addr) -> Backend {
        let authority = Authority::default();
        Backend {
            target: target.clone().ca_bundle(authority.bundle()),
            authority,
            network: self.network().clone(),
            address: (ip, POD_PORT).into(),
            reviews: Arc::default(),
            listener: None,
        }
    }
}

impl Backend {
    /// Closes its port. The pod's status stays as it is.
    pub fn stop(&mut self) {
        self.listener = None;
    }

    /// Serves, with a good certificate.
    pub fn start(&mut self) {
        self.start_with(&self.authority.issue(&self.target.dns_name()));
    }

    /// Serves with this certificate, which may be expired, misnamed or of another authority.
    pub fn start_with(&mut self, pair: &KeyPair) {
        self.stop();
        let (tls, reviews) = (pair.server_config(), self.reviews.clone());
        let serve = move |stream: &TcpStream| drop(serve(stream, tls.clone(), &reviews));
        self.listener = Some(Listener::start(&self.network, self.address, serve));
    }

    /// How many admission and conversion reviews it has answered.
    pub fn reviews(&self) -> usize {
        self.reviews.load(Ordering::SeqCst)
    }
}

fn serve(stream: &TcpStream, tls: Arc<ServerConfig>, reviews: &AtomicUsize) -> io::Result<()> {
    let tls = ServerConnection::new(tls).map_err(io::Error::other)?;
    let mut stream = BufReader::new(StreamOwned::new(tls, stream));
    loop {
        let head = Head::read(&mut stream)?;
        let body = serde_json::from_slice(&head.read_body(&mut stream)?).unwrap_or_default();
        let (status, answer) = answer(&head.path, &body);
        if answer["response"].is_object() {
            reviews.fetch_add(1, Ordering::SeqCst);
        }
        let answer = answer.to_string();
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{answer}",
            answer.len()
        );
        stream.get_mut().write_all(response.as_bytes())?;
    }
}

fn answer(path: &str, body: &Value) -> (&'static str, Value) {
    let segments: Vec<_> = path.split('?').take(1).flat_map(|p| p.split('/')).collect();
    let request = &body["request"];
    let response = match (&segments[..], body["kind"].as_str()) {
        (["", "apis", group, version], _) => return ("200 OK", discovery(group, version)),
        (["", "apis" | "openapi" | "missing", ..], _) => return ("404 Not Found", json!({})),
        (_, Some("AdmissionReview")) => json!({"uid": request["uid"], "allowed": true}),
        (_, Some("ConversionReview")) => {
            let mut objects = items(&request["objects"]).to_vec();
            for object in &mut objects {
                object["apiVersion"] = request["desiredAPIVersion"].clone();
            }
            json!({
                "uid": request["uid"],
                "result": {"status": "Success"},
                "convertedObjects": objects,
            })
        }
        _ => return ("400 Bad Request", json!({})),
    };
    let review = json!({"apiVersion": body["apiVersion"], "kind": body["kind"], "response": response});
    ("200 OK", review)
}

fn discovery(group: &str, version: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": format!("{group}/{version}"),
        "resources": [{
            "name": "gauges",
            "singularName": "gauge",
            "kind": "Gauge",
            "namespaced": false,
            "verbs": ["get"],
        }],
    })
}
