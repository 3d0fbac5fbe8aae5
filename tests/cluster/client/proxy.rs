//! Stands in front of the real API server, and refuses the requests that a test picks.

use std::io::{self, BufRead, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{fs, thread};

use lab::{Client, Cluster};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::raw_request::RawRequest;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub at: Instant,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    /// A list of a whole collection, and not the one of a single item that asks for its version.
    pub fn is_list(&self) -> bool {
        let mut parameters = self.path.split(['?', '&']);
        parameters.any(|parameter| parameter.starts_with("limit=") && parameter != "limit=1")
    }
}

pub enum Action {
    Pass,
    /// What priority and fairness answers, with this `Retry-After`.
    Throttle(u32),
    Answer(u16, Value),
    Disconnect,
    /// Passes it on after this time.
    Delay(Duration),
    /// Passes it on, and dates the answer so.
    Date(jiff::Timestamp),
    /// Never answers.
    Hang,
}

type Rule = Box<dyn FnMut(&Request) -> Action + Send>;

#[derive(Default)]
struct Shared {
    rule: Mutex<Option<Rule>>,
    requests: Mutex<Vec<Request>>,
    watches: Mutex<Vec<TcpStream>>,
    stopped: AtomicBool,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Proxy {
    /// Its own kubeconfig has the user of this one.
    pub fn start(cluster: &Cluster, kubeconfig: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut config: Value = serde_json::from_slice(&fs::read(kubeconfig).unwrap()).unwrap();
        config["clusters"][0]["cluster"] = json!({"server": format!("http://{address}")});
        let kubeconfig = cluster.folder().join(format!("proxy-{}", address.port()));
        fs::write(&kubeconfig, config.to_string()).unwrap();
        let proxy = Self { kubeconfig, address, shared: Arc::default() };
        let (shared, client) = (proxy.shared.clone(), cluster.client().clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst)) {
                let (shared, client) = (shared.clone(), client.clone());
                thread::spawn(move || {
                    shared.serve(&client, &stream).ok();
                    stream.shutdown(Shutdown::Both).ok();
                });
            }
        });
        proxy
    }

    /// Forgets the requests so far.
    pub fn set_rule(&self, rule: impl FnMut(&Request) -> Action + Send + 'static) {
        let mut current = self.shared.rule.lock();
        *current = Some(Box::new(rule));
        self.shared.requests.lock().clear();
    }

    pub fn requests(&self, which: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.shared.requests.lock().iter().filter(|request| which(request)).cloned().collect()
    }

    /// Closes their connections, as a crash of the API server would.
    pub fn drop_watches(&self) {
        self.shared.watches.lock().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
        TcpStream::connect(self.address).ok();
    }
}

impl Shared {
    fn serve(&self, client: &Client, mut stream: &TcpStream) -> io::Result<()> {
        let Some(RawRequest { method, path, head, body }) = RawRequest::read(stream)? else { return Ok(()) };
        let request = Request { method, path, at: Instant::now() };
        let mut rule = self.rule.lock();
        let action = rule.as_mut().map_or(Action::Pass, |rule| rule(&request));
        if request.is_watch() && matches!(action, Action::Pass) {
            self.watches.lock().push(stream.try_clone()?);
        }
        self.requests.lock().push(request);
        drop(rule);

        if let Action::Delay(delay) = action {
            thread::sleep(delay);
        }
        let (status, header, text) = match action {
            Action::Pass | Action::Delay(_) | Action::Date(_) => {
                let mut upstream = client.connect()?;
                let head = head.join("\r\n") + "\r\nConnection: close\r\n\r\n";
                upstream.write_all(&[head.as_bytes(), &body].concat())?;
                let mut upstream = io::BufReader::new(upstream);
                if let Action::Date(time) = action {
                    let mut status = String::new();
                    upstream.read_line(&mut status)?;
                    write!(stream, "{status}Date: {}\r\n", time.strftime("%a, %d %b %Y %T GMT"))?;
                }
                return io::copy(&mut upstream, &mut stream).map(drop);
            }
            Action::Throttle(seconds) => {
                (429, format!("Retry-After: {seconds}\r\n"), "Too many requests, please try again later.\n".into())
            }
            Action::Answer(status, body) => (status, String::new(), body.to_string()),
            Action::Disconnect => return Ok(()),
            Action::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
        };
        let length = text.len();
        write!(stream, "HTTP/1.1 {status} -\r\n{header}Connection: close\r\nContent-Length: {length}\r\n\r\n{text}")
    }
}

/// Installs undangle in `enforce`, with a proxy between its replicas and the API server.
pub fn install_behind_a_proxy(cluster: &Cluster, node: &lab::Node) -> Proxy {
    node.hold(true);
    node.apply("enforce").success();
    let proxy = Proxy::start(cluster, &cluster.kubeconfig_for("undangle-system", "undangle"));
    node.set_env("KUBECONFIG", proxy.kubeconfig.to_str().unwrap());
    node.hold(false);
    node.wait_armed();
    proxy
}
