//! A real HTTPS server behind a Service.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::http::{Head, items};
use crate::listener::Listener;
use crate::network::Network;
use crate::objects::POD_PORT;
use crate::{Authority, Cluster, KeyPair, Target};

/// Admits every AdmissionReview, converts by changing `apiVersion`, and serves discovery for
/// any API group. Only `storing.api.lab.test` has a kind that can be listed. It has no path under `/missing`.
pub struct Backend {
    /// Its Service, with the `caBundle` that trusts it.
    pub target: Target,
    /// Issues its certificate.
    pub authority: Authority,
    network: Network,
    pods: Vec<(SocketAddr, Option<Listener>)>,
    keep_alive: bool,
    received: Arc<Received>,
}

#[derive(Default)]
struct Received {
    connections: AtomicUsize,
    requests: AtomicUsize,
    reviews: AtomicUsize,
}

/// How a pod treats its callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behavior {
    Healthy,
    /// Answers 404 to every method.
    NotFound,
    /// Has one fixed status, such as `404 Not Found`, for a POST, and one for anything else.
    Fixed {
        get: &'static str,
        post: &'static str,
    },
    /// Works, but answers anything but a POST with this status, as some routers do.
    PostOnly(&'static str),
    /// Accepts a connection, and never sends a byte.
    Silent,
    /// Takes this long over a review, and answers anything else at once.
    Slow(Duration),
    /// Takes this long before each TLS handshake.
    SlowToAccept(Duration),
    /// Closes the connection in place of a TLS handshake.
    HangUp,
    /// Answers a review with 500, and anything else as a healthy one does.
    ServerError,
    /// The same, with this status.
    FailsReviews(&'static str),
    /// Answers 500 to the review of an object without `data`, and works otherwise.
    NeedsData,
    /// Works, and denies every request with this code.
    Denies(u16),
}

impl Cluster {
    /// A [ready Service](Self::ready_service) whose pod really answers.
    pub fn backend(&self, target: &Target) -> Backend {
        let mut backend = self.backend_for_pod(target, self.unready_service(target));
        backend.start();
        self.set_ready(target, true);
        backend
    }

    /// A backend that is no Service, and the `clientConfig` that calls it.
    pub fn backend_at_a_url(&self) -> (Backend, Value) {
        let ip = self.unused_ip();
        let mut backend = self.backend_for_pod(&Target::new("unused", "unused"), ip);
        backend.start_with(&backend.authority.issue(&ip.to_string()));
        let config = json!({"url": format!("https://{ip}:{POD_PORT}/review"), "caBundle": backend.target.ca_bundle});
        (backend, config)
    }

    /// A stopped backend for a pod of the caller's own, which must serve [`POD_PORT`].
    pub fn backend_for_pod(&self, target: &Target, ip: Ipv4Addr) -> Backend {
        Backend { keep_alive: true, ..self.backend_for_pods(target, &[ip], POD_PORT) }
    }

    /// A stopped backend for pods such as those of [`ready_pods`](Self::ready_pods). It closes each connection after
    /// one answer, or the API server would stay with the first endpoint that works.
    pub fn backend_for_pods(&self, target: &Target, ips: &[Ipv4Addr], port: u16) -> Backend {
        let authority = Authority::default();
        Backend {
            target: target.clone().ca_bundle(authority.bundle()),
            authority,
            network: self.network().clone(),
            pods: ips.iter().map(|&ip| ((ip, port).into(), None)).collect(),
            keep_alive: false,
            received: Arc::default(),
        }
    }
}

impl Backend {
    /// Closes its port. The pods' status stays as it is.
    pub fn stop(&mut self) {
        self.pods.iter_mut().for_each(|(_, listener)| *listener = None);
    }

    /// Serves, with a good certificate.
    pub fn start(&mut self) {
        self.start_as(Behavior::Healthy);
    }

    /// Serves with this certificate, which may be expired, misnamed or of another authority.
    pub fn start_with(&mut self, pair: &KeyPair) {
        (0..self.pods.len()).for_each(|pod| self.listen(pod, pair, Behavior::Healthy));
    }

    /// The same for the pod with this index alone.
    pub fn start_pod_with(&mut self, pod: usize, pair: &KeyPair) {
        self.listen(pod, pair, Behavior::Healthy);
    }

    /// Makes every pod behave so, with a good certificate.
    pub fn start_as(&mut self, behavior: Behavior) {
        (0..self.pods.len()).for_each(|pod| self.start_pod_as(pod, behavior));
    }

    /// The same for the pod with this index alone.
    pub fn start_pod_as(&mut self, pod: usize, behavior: Behavior) {
        self.listen(pod, &self.authority.issue(&self.target.dns_name()), behavior);
    }

    /// How many admission and conversion reviews it has been sent.
    pub fn reviews(&self) -> usize {
        self.received.reviews.load(Ordering::SeqCst)
    }

    /// How many HTTP requests of any kind it has been sent.
    pub fn requests(&self) -> usize {
        self.received.requests.load(Ordering::SeqCst)
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.received.connections.load(Ordering::SeqCst)
    }

    fn listen(&mut self, pod: usize, pair: &KeyPair, behavior: Behavior) {
        let server = Server {
            tls: pair.server_config(),
            behavior,
            keep_alive: self.keep_alive,
            received: self.received.clone(),
        };
        let (address, listener) = &mut self.pods[pod];
        // The old one holds the port.
        *listener = None;
        *listener = Some(Listener::start(&self.network, *address, move |stream| drop(server.serve(stream))));
    }
}

#[derive(Clone)]
struct Server {
    tls: Arc<ServerConfig>,
    behavior: Behavior,
    keep_alive: bool,
    received: Arc<Received>,
}

impl Server {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        self.received.connections.fetch_add(1, Ordering::SeqCst);
        match self.behavior {
            Behavior::Silent => io::copy(&mut stream, &mut io::sink()).map(drop),
            // Closing with the caller's greeting unread would be a reset, not an EOF.
            Behavior::HangUp => stream.read(&mut [0; 16 * 1024]).map(drop),
            Behavior::SlowToAccept(delay) => {
                sleep(delay);
                self.serve_https(stream)
            }
            _ => self.serve_https(stream),
        }
    }

    fn serve_https(&self, stream: &TcpStream) -> io::Result<()> {
        let tls = ServerConnection::new(self.tls.clone()).map_err(io::Error::other)?;
        let mut stream = BufReader::new(StreamOwned::new(tls, stream));
        let close = if self.keep_alive { "" } else { "Connection: close\r\n" };
        // The caller closes the connection when it is told to.
        loop {
            let head = Head::read(&mut stream)?;
            let body = serde_json::from_slice(&head.read_body(&mut stream)?).unwrap_or_default();
            let (status, answer) = self.respond(&head, &body);
            let answer = answer.to_string();
            let response = format!(
                "HTTP/1.1 {status}\r\nContent-Type: application/json\r\n{close}\
                 Content-Length: {}\r\n\r\n{answer}",
                answer.len()
            );
            stream.get_mut().write_all(response.as_bytes())?;
        }
    }

    fn respond(&self, head: &Head, body: &Value) -> (&'static str, Value) {
        let healthy = answer(&head.path, body);
        let is_review = healthy.1["response"].is_object();
        self.received.requests.fetch_add(1, Ordering::SeqCst);
        self.received.reviews.fetch_add(is_review.into(), Ordering::SeqCst);
        match self.behavior {
            Behavior::NotFound => ("404 Not Found", json!({})),
            Behavior::Fixed { post, .. } if head.method == "POST" => (post, json!({})),
            Behavior::Fixed { get, .. } => (get, json!({})),
            Behavior::PostOnly(status) if head.method != "POST" => (status, json!({})),
            Behavior::ServerError if is_review => ("500 Internal Server Error", json!({})),
            Behavior::NeedsData
                if is_review && body["request"]["object"]["data"].as_object().is_none_or(|it| it.is_empty()) =>
            {
                ("500 Internal Server Error", json!({}))
            }
            Behavior::FailsReviews(status) if is_review => (status, json!({})),
            Behavior::Denies(code) if is_review => {
                let (status, mut review) = healthy;
                review["response"]["allowed"] = json!(false);
                review["response"]["status"] = json!({"code": code, "message": "the lab says no"});
                (status, review)
            }
            Behavior::Slow(delay) if is_review => {
                sleep(delay);
                healthy
            }
            _ => healthy,
        }
    }
}

fn answer(path: &str, body: &Value) -> (&'static str, Value) {
    let segments: Vec<_> = path.split('?').take(1).flat_map(|p| p.split('/')).collect();
    let request = &body["request"];
    let response = match (&segments[..], body["kind"].as_str()) {
        (["", "apis", group, version], _) => return ("200 OK", discovery(group, version)),
        (["", "apis", .., "records"], _) => return ("200 OK", json!({"metadata": {}, "items": []})),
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
    let resource = if group == "storing.api.lab.test" {
        json!({"name": "records", "singularName": "record", "kind": "Record", "namespaced": true, "verbs": ["list", "delete"]})
    } else {
        json!({"name": "gauges", "singularName": "gauge", "kind": "Gauge", "namespaced": false, "verbs": ["get"]})
    };
    json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": format!("{group}/{version}"),
        "resources": [resource],
    })
}
