//! Each limit of the HTTPS port, on a running guard.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use lab::{Client, Cluster, Kind, Target, TlsStream, wait_until};

use crate::guard::{BIN, try_write};

const MIB: usize = 1 << 20;
const CONNECTIONS: usize = 512;
const REVIEW: &str = r#"{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1",
    "kind": {"group": "", "version": "v1", "kind": "Pod"}, "operation": "CREATE", "userInfo": {}}}"#;

#[test]
fn past_each_limit_a_client_is_refused_and_the_guard_goes_on() {
    let cluster = Cluster::start();
    let node = cluster.node(BIN);
    node.helm(lab::Program::Helm4, "undangle", "guard", &serde_json::json!({"mode": "enforce", "replicas": 1}))
        .success();
    node.wait_armed();
    let replica = &node.replicas()[0];
    let https = replica.https();
    let silent = || TcpStream::connect(replica.address("https")).unwrap();

    routes(&https);
    health_routes(replica);
    sizes(&https);
    times(&https, silent());
    large_bodies_share_a_budget(&https);
    a_burst_of_connections_is_refused(&https, silent);

    // These take every place, the API server's too, and would keep it for two minutes.
    let _idle: Vec<_> = (0..CONNECTIONS).map(|_| wait_until("a place", || served(&https))).collect();
    let rejected =
        || try_write(cluster.client(), Kind::Crd, "dangling", &Target::new("default", "absent")).status == 403;
    lab::wait_within(Duration::from_secs(60), "a rejection", || rejected().then_some(()).ok_or("it was admitted"));
    assert_eq!(replica.restarts(), 0);
}

fn routes(https: &Client) {
    assert_answer(&mut sent(https, "GET /validate HTTP/1.1\r\n\r\n"), "405", "only POST /validate");
    assert_answer(&mut sent(https, "POST /metrics HTTP/1.1\r\n\r\n"), "404", "only POST /validate");
}

fn health_routes(replica: &lab::Replica) {
    for (request, status) in [("GET /healthz", 200), ("POST /healthz", 405), ("GET /x", 404), ("POST /x", 404)] {
        let mut stream = TcpStream::connect(replica.address("metrics")).unwrap();
        write!(stream, "{request} HTTP/1.1\r\nconnection: close\r\n\r\n").unwrap();
        let answer = std::io::read_to_string(stream).unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{request}: {answer}");
    }
}

fn sizes(https: &Client) {
    assert_answer(&mut sent(https, &post(16 * MIB)), "200", "\"allowed\":true");
    assert_answer(&mut sent(https, &head(&length(16 * MIB + 1))), "413", "16 MiB");

    let chunked = |mebibytes: usize| {
        let chunk = |data: &str| format!("{:x}\r\n{data}\r\n", data.len());
        let padding = chunk(&" ".repeat(MIB)).repeat(mebibytes);
        format!("{}{}{padding}{}", head("transfer-encoding: chunked"), chunk(REVIEW), chunk(""))
    };
    assert_answer(&mut sent(https, &chunked(15)), "200", "\"allowed\":true");
    assert_answer(&mut sent(https, &chunked(16)), "413", "16 MiB");
    assert_answer(&mut sent(https, &(head("transfer-encoding: chunked") + "zz\r\n")), "400", "chunks");

    assert_answer(&mut sent(https, &head(&format!("x: {}", "y".repeat(40_000)))), "431", "");
}

fn times(https: &Client, mut silent: TcpStream) {
    let mut idle = served(https).unwrap();
    let mut later_headers = served(https).unwrap();
    later_headers.write_all(b"POST /validate").unwrap();
    let (mut headers, mut body) = (sent(https, "POST /validate"), sent(https, &(head(&length(9)) + "{")));

    silent.set_read_timeout(idle.sock.read_timeout().unwrap()).unwrap();
    assert_eq!(silent.read(&mut [0]).unwrap(), 0, "no handshake, so it is closed");
    assert_answer(&mut headers, "408", "headers");
    assert_answer(&mut later_headers, "408", "headers");
    assert_answer(&mut body, "408", "body");

    // It has waited longer than any of those.
    idle.write_all(post(1000).as_bytes()).unwrap();
    assert_answer(&mut idle, "200", "");
}

fn large_bodies_share_a_budget(https: &Client) {
    let hogs = [(); 2].map(|()| {
        // The server asks for the body once it has made room for it.
        let mut hog = sent(https, &head(&format!("{}\r\nexpect: 100-continue", length(16 * MIB))));
        assert_answer(&mut hog, "100", "");
        hog
    });
    let mut large = sent(https, &head(&length(MIB)));
    served(https).expect("a small body does not wait");
    assert_answer(&mut large, "503", "large bodies");
    drop(hogs);
    assert_answer(&mut sent(https, &post(MIB)), "200", "");
}

fn a_burst_of_connections_is_refused(https: &Client, silent: impl Fn() -> TcpStream) {
    // On a slow machine the first may be stale, and give way, before the last is open.
    wait_until("a refusal", || {
        let _burst: Vec<_> = (0..CONNECTIONS).map(|_| silent()).collect();
        match served(https) {
            Err(refusal) if refusal.starts_with("HTTP/1.1 503") && refusal.contains("too many connections") => Ok(()),
            other => Err(format!("{:?}", other.err())),
        }
    });
}

fn length(bytes: usize) -> String {
    format!("content-length: {bytes}")
}

fn head(header: &str) -> String {
    format!("POST /validate HTTP/1.1\r\nhost: guard\r\ncontent-type: application/json\r\n{header}\r\n\r\n")
}

/// A request whose body is a review of exactly that size.
fn post(bytes: usize) -> String {
    head(&length(bytes)) + REVIEW + &" ".repeat(bytes - REVIEW.len())
}

/// A refusal may come before all is sent, so only the answer tells.
fn sent(https: &Client, request: &str) -> TlsStream {
    let mut stream = https.connect().unwrap();
    stream.write_all(request.as_bytes()).ok();
    stream
}

/// A connection that is open after a small review.
fn served(https: &Client) -> Result<TlsStream, String> {
    let mut stream = sent(https, &post(1000));
    let answer = answer(&mut stream);
    if answer.starts_with("HTTP/1.1 200") { Ok(stream) } else { Err(answer) }
}

/// Each answer here fits one TLS record.
fn answer(stream: &mut TlsStream) -> String {
    let mut buffer = [0; 4096];
    stream.read(&mut buffer).map_or_else(|error| error.to_string(), |n| String::from_utf8_lossy(&buffer[..n]).into())
}

#[track_caller]
fn assert_answer(stream: &mut TlsStream, status: &str, words: &str) {
    let answer = answer(stream);
    assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains(words), "{answer}");
}
