//! Stands between undangle and the real API server, so that a test can act at an exact request.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use lab::{Cluster, Output, Run};
use serde_json::json;

use super::support::command;
use crate::raw_request::RawRequest;

/// A request that is about to be passed on, or whose answer is.
pub struct Moment<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub answered: bool,
}

/// Runs undangle through the relay, and calls `at` at each moment.
pub fn run(cluster: &Cluster, line: &str, at: impl Fn(&Moment) + Sync) -> Output {
    relay(cluster, line, &|moment| at(moment), |mut command| command.run())
}

/// Kills undangle at a moment of its writes: 0 is before the first, 1 after it, and so on. False if it ended first.
pub fn kill_at(cluster: &Cluster, line: &str, wanted: usize) -> bool {
    let (child, passed) = (parking_lot::Mutex::new(None::<std::process::Child>), parking_lot::Mutex::new(0..));
    let at = |moment: &Moment| {
        if moment.method != "GET" && passed.lock().next() == Some(wanted) {
            let mut child = child.lock();
            let child = child.as_mut().expect("it has sent a request");
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    };
    relay(cluster, line, &at, |mut command| {
        let mut slot = child.lock();
        let mut output = slot.insert(command.stdout(Stdio::piped()).spawn().unwrap()).stdout.take().unwrap();
        drop(slot);
        io::copy(&mut output, &mut io::sink()).unwrap();
        child.lock().as_mut().unwrap().wait().unwrap().code().is_none()
    })
}

fn relay<T>(
    cluster: &Cluster,
    line: &str,
    at: &(dyn Fn(&Moment) + Sync),
    run: impl FnOnce(std::process::Command) -> T,
) -> T {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let kubeconfig = json!({
        "current-context": "relay",
        "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
        "clusters": [{"name": "relay", "cluster": {"server": format!("http://{address}")}}],
    });
    let file = cluster.folder().join(format!("relay-{}", address.port()));
    fs::write(&file, kubeconfig.to_string()).unwrap();
    let mut command = command(cluster, line);
    command.env("KUBECONFIG", file);
    let over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for stream in listener.incoming().flatten().take_while(|_| !over.load(Ordering::SeqCst)) {
                scope.spawn(move || drop(serve(cluster, &stream, at)));
            }
        });
        let result = run(command);
        over.store(true, Ordering::SeqCst);
        TcpStream::connect(address).unwrap();
        result
    })
}

fn serve(cluster: &Cluster, mut stream: &TcpStream, at: &dyn Fn(&Moment)) -> io::Result<()> {
    let Some(RawRequest { method, path, body, .. }) = &RawRequest::read(stream)? else { return Ok(()) };
    at(&Moment { method, path, answered: false });
    // A client that was killed just now has closed its end, and its request counts as never sent.
    stream.set_nonblocking(true)?;
    if stream.peek(&mut [0]).is_ok() {
        return Ok(());
    }
    stream.set_nonblocking(false)?;
    // `fix` asks for the discovery of every kind at once.
    let kinds = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
    let client = if matches!(path.as_str(), "/api" | "/apis") {
        &cluster.client().with_header("Accept", kinds)
    } else {
        cluster.client()
    };
    let answer = client.send(method, path, "application/json", body);
    at(&Moment { method, path, answered: true });
    let (status, text) = (answer.status, answer.text);
    write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}", text.len())
}
