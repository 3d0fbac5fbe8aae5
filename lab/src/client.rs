//! A keep-alive JSON client, for the API server and for undangle's own port.

use std::io::{self, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::{Value, json};

use crate::http::{Head, Response, read_chunk};
use crate::network::Network;
use crate::objects::{collection, path, text};
use crate::pki::trusting;

/// Longer than the API server's own limit on a request.
const TIMEOUT: Duration = Duration::from_secs(90);

pub type TlsStream = StreamOwned<ClientConnection, TcpStream>;

#[derive(Clone, Copy, Debug)]
pub enum Patch {
    Json,
    Merge,
    Strategic,
    Apply,
}

/// Clones share their connections, and may be used from any thread.
#[derive(Clone)]
pub struct Client {
    network: Network,
    address: SocketAddr,
    name: ServerName<'static>,
    tls: Arc<ClientConfig>,
    idle: Arc<Mutex<Vec<BufReader<TlsStream>>>>,
    headers: String,
    query: Vec<String>,
}

impl Client {
    pub(crate) fn new(network: &Network, address: SocketAddr, name: &str, ca_pem: &[u8]) -> Self {
        Self {
            network: network.clone(),
            address,
            name: name.to_owned().try_into().expect("a server's name"),
            tls: trusting(ca_pem),
            idle: Arc::default(),
            headers: String::new(),
            query: Vec::new(),
        }
    }

    /// A client that adds this header to each request.
    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers += &format!("{name}: {value}\r\n");
        client
    }

    /// A client that adds this to each query, such as `fieldManager=helm` or `dryRun=All`.
    pub fn with_query(&self, query: &str) -> Self {
        let mut client = self.clone();
        client.query.push(query.to_owned());
        client
    }

    /// A client that acts as another user. The group `system:masters` gives it every permission.
    pub fn impersonate(&self, user: &str, groups: &[&str]) -> Self {
        let client = self.with_header("Impersonate-User", user);
        groups.iter().fold(client, |client, group| client.with_header("Impersonate-Group", group))
    }

    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, "application/json", b"")
    }

    pub fn delete(&self, path: &str) -> Response {
        self.send("DELETE", path, "application/json", b"")
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.send_json("POST", path, "application/json", body)
    }

    pub fn put(&self, path: &str, body: &Value) -> Response {
        self.send_json("PUT", path, "application/json", body)
    }

    pub fn patch(&self, path: &str, kind: Patch, body: &Value) -> Response {
        let content_type = match kind {
            Patch::Json => "application/json-patch+json",
            Patch::Merge => "application/merge-patch+json",
            Patch::Strategic => "application/strategic-merge-patch+json",
            Patch::Apply => "application/apply-patch+yaml",
        };
        self.send_json("PATCH", path, content_type, body)
    }

    pub fn create(&self, object: &Value) -> Response {
        self.post(&collection(object), object)
    }

    pub fn replace(&self, object: &Value) -> Response {
        self.put(&path(object), object)
    }

    /// A forced server-side apply, as the field manager `lab` unless the client names another.
    pub fn apply(&self, object: &Value) -> Response {
        // The API server takes the first of two values.
        self.with_query("fieldManager=lab&force=true").patch(&path(object), Patch::Apply, object)
    }

    /// A ServiceAccount's token, valid while `owner` exists if that is not `Null`.
    pub(crate) fn request_token(&self, namespace: &str, account: &str, owner: Value) -> Result<String, String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 86_400, "boundObjectRef": owner}});
        let response = self.post(&path, &request).into_result()?;
        Ok(text(&response.body["status"]["token"]).to_owned())
    }

    fn send_json(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Response {
        self.send(method, path, content_type, body.to_string().as_bytes())
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &[u8]) -> Response {
        let exchange = || {
            let mut connection = self.connection()?;
            let request = [self.head(method, path, content_type, body).as_bytes(), body].concat();
            // A server that refuses a request may answer before it has read all of it.
            let sent = connection.get_mut().write_all(&request);
            let response = Response::read(&mut connection);
            if sent.is_ok() && response.is_ok() {
                self.idle.lock().push(connection);
            }
            response.or_else(|error| sent.and(Err(error)))
        };
        exchange().unwrap_or_else(Response::failed)
    }

    /// Calls `changed` when the watch has begun and on each event, until the watch ends.
    pub(crate) fn watch(&self, path: &str, mut changed: impl FnMut()) -> io::Result<()> {
        let mut connection = BufReader::new(self.connect()?);
        let watcher = self.with_query("watch=true");
        let request = watcher.head("GET", path, "application/json", b"");
        connection.get_mut().write_all(request.as_bytes())?;
        if Head::read(&mut connection)?.status == 200 {
            changed();
            while read_chunk(&mut connection, &mut Vec::new())? {
                changed();
            }
        }
        Ok(())
    }

    /// A new connection, for bytes that are no proper request. The first write shakes hands.
    pub fn connect(&self) -> io::Result<TlsStream> {
        let socket = self.network.connect(self.address)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let tls = ClientConnection::new(self.tls.clone(), self.name.clone());
        Ok(StreamOwned::new(tls.map_err(io::Error::other)?, socket))
    }

    fn connection(&self) -> io::Result<BufReader<TlsStream>> {
        loop {
            let Some(connection) = self.idle.lock().pop() else {
                return self.connect().map(BufReader::new);
            };
            // An idle connection has something to read only once the server has closed it.
            let socket = &connection.get_ref().sock;
            socket.set_nonblocking(true)?;
            let peeked = socket.peek(&mut [0]);
            socket.set_nonblocking(false)?;
            if peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return Ok(connection);
            }
        }
    }

    fn head(&self, method: &str, path: &str, content_type: &str, body: &[u8]) -> String {
        let mut target = path.to_owned();
        for query in &self.query {
            target.push(if target.contains('?') { '&' } else { '?' });
            target += query;
        }
        format!(
            "{method} {target} HTTP/1.1\r\nHost: {}\r\n{}User-Agent: lab\r\n\
             Content-Type: {content_type}\r\nContent-Length: {}\r\n\r\n",
            self.address,
            self.headers,
            body.len(),
        )
    }
}
