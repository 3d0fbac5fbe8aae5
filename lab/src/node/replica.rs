//! What a test can do to one of undangle's pods.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::*;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::container::Container;
use crate::cluster::json_lines;
use crate::http::items;
use crate::objects::text;
use crate::process::read_log;
use crate::site::Site;
use crate::{Client, Daemon, Response, Signal};

/// A pod of undangle. It stays the same pod when its process is restarted.
#[derive(Clone)]
pub struct Replica(pub(super) Arc<Pod>);

pub(super) struct Pod {
    pub site: Site,
    pub client: Client,
    pub container: Container,
    /// The pod's IP, unless a relay listens there.
    pub bind: Ipv4Addr,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub process: Option<Daemon>,
    pub starts: usize,
    /// What the API server was last told.
    pub ready: Option<bool>,
    pub deleted: bool,
}

impl Replica {
    pub fn name(&self) -> &str {
        self.0.container.name()
    }

    pub fn namespace(&self) -> &str {
        self.0.container.namespace()
    }

    pub fn ip(&self) -> Ipv4Addr {
        self.0.container.ip
    }

    /// `None` while no process runs.
    pub fn pid(&self) -> Option<u32> {
        let mut state = self.0.state.lock();
        let process = state.process.as_mut()?;
        process.exit().is_none().then(|| process.pid())
    }

    /// Whether its process runs and its pod is Ready.
    pub fn is_ready(&self) -> bool {
        self.pid().is_some() && self.0.state.lock().ready == Some(true)
    }

    pub fn restarts(&self) -> usize {
        self.0.state.lock().starts.saturating_sub(1)
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(process) = &mut self.0.state.lock().process {
            process.signal(signal);
        }
    }

    /// The output of all its processes so far.
    pub fn log_text(&self) -> String {
        read_log(&self.0.site.log(self.name()))
    }

    /// The JSON lines of [`log_text`](Self::log_text).
    pub fn log(&self) -> Vec<Value> {
        json_lines(&self.log_text())
    }

    /// Where the process serves the container port `https` or `metrics`, past any relay.
    pub fn address(&self, port: &str) -> SocketAddr {
        let number = self.0.container.port(&json!(port));
        let number = number.unwrap_or_else(|| panic!("the container has no port {port:?}"));
        (self.0.bind, number).into()
    }

    /// A GET on its plain port: `/healthz`, `/readyz` or `/metrics`.
    pub fn get(&self, path: &str) -> Response {
        self.http_get(self.address("metrics"), path, Duration::from_secs(60))
    }

    pub(super) fn http_get(&self, address: SocketAddr, path: &str, timeout: Duration) -> Response {
        let exchange = || -> io::Result<Response> {
            let mut stream = self.0.site.network.connect(address)?;
            stream.set_read_timeout(Some(timeout))?;
            let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n");
            stream.write_all(request.as_bytes())?;
            Response::read(&mut BufReader::new(stream))
        };
        exchange().unwrap_or_else(Response::failed)
    }

    pub fn metrics(&self) -> Metrics {
        let text = self.get("/metrics").success().text;
        Metrics { text }
    }

    /// A client for its HTTPS port that trusts what the API server would: the name and the
    /// `caBundle` in its registration at this moment.
    pub fn https(&self) -> Client {
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations\
                    ?labelSelector=app.kubernetes.io/name=undangle";
        let configurations = self.0.client.get(path).success();
        let webhooks = configurations.items().iter();
        let config = webhooks
            .flat_map(|configuration| items(&configuration["webhooks"]))
            .map(|webhook| &webhook["clientConfig"])
            .find(|config| config["service"]["namespace"] == self.namespace())
            .expect("a registration of undangle's webhook");
        let service = text(&config["service"]["name"]);
        let name = format!("{service}.{}.svc", self.namespace());
        let ca = BASE64_STANDARD.decode(text(&config["caBundle"]));
        let (network, address) = (&self.0.site.network, self.address("https"));
        Client::new(network, address, &name, &ca.expect("base64"))
    }
}

/// A scrape of `/metrics`.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// Each series of that name, by its labels as written: `check="no-endpoints",kind="x"`.
    pub fn series(&self, name: &str) -> BTreeMap<&str, f64> {
        let samples = self.text.lines().filter_map(|line| {
            let (labels, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let labels = match labels {
                "" => labels,
                _ => labels.strip_prefix('{')?.strip_suffix('}')?,
            };
            Some((labels, value.parse().ok()?))
        });
        samples.collect()
    }

    /// The sum of the series of that name that have these labels; 0 if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let mut series = self.series(name);
        for (key, value) in labels {
            let label = format!(",{key}={value:?}");
            series.retain(|labels, _| format!(",{labels}").contains(&label));
        }
        series.values().sum()
    }
}
