//! A Helm repository and an OCI registry on loopback, in a network namespace of their own.

use std::collections::HashMap;
use std::fs;
use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::http::Head;
use crate::listener::Listener;
use crate::network::Network;
use crate::{Program, Run};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

#[derive(Default)]
struct Shelf {
    /// By the path of the URL.
    files: HashMap<String, Vec<u8>>,
    /// The versions of each chart.
    charts: HashMap<String, Vec<Value>>,
    requests: usize,
}

/// Serves each chart at `http://ADDRESS` and at `oci://ADDRESS/charts`, with no TLS. It never answers below `/hang`.
pub struct ChartServer {
    listener: Listener,
    shelf: Arc<Mutex<Shelf>>,
}

impl ChartServer {
    /// The calling thread, and all that it starts, can reach nothing else from now on.
    pub fn start() -> Self {
        let shelf = Arc::<Mutex<Shelf>>::default();
        let served = shelf.clone();
        let listener = Listener::start(&Network::new(), (Ipv4Addr::LOCALHOST, 0).into(), move |it| serve(it, &served));
        Self { listener, shelf }
    }

    pub fn address(&self) -> String {
        self.listener.address().to_string()
    }

    pub fn requests(&self) -> usize {
        self.shelf.lock().requests
    }

    /// Packages the chart of this name in `folder`, and gives the digest of its OCI manifest.
    pub fn publish(&self, folder: &Path, name: &str, version: &str) -> String {
        let (scratch, file) = (tempfile::tempdir().expect("a folder"), format!("{name}-{version}.tgz"));
        let mut helm = Program::Helm3.command();
        helm.args(["package", "--version", version, "--destination"]).args([scratch.path(), folder]).run().success();
        let archive = fs::read(scratch.path().join(&file)).expect("the packaged chart");

        let Shelf { files, charts, .. } = &mut *self.shelf.lock();
        let metadata = json!({"apiVersion": "v2", "name": name, "version": version, "urls": [file]});
        let versions = charts.entry(name.into()).or_default();
        versions.push(metadata.clone());
        let tags = json!({"name": name, "tags": Value::from_iter(versions.iter().map(|it| it["version"].clone()))});
        files.insert(format!("/v2/charts/{name}/tags/list"), tags.to_string().into());
        files.insert("/index.yaml".into(), json!({"apiVersion": "v1", "entries": charts}).to_string().into());
        files.insert(format!("/{file}"), archive.clone());

        let mut blob = |kind: &str, bytes: Vec<u8>| {
            let (digest, size) = (digest_of(&bytes), bytes.len());
            files.insert(format!("/v2/charts/{name}/blobs/{digest}"), bytes);
            json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest, "size": size})
        };
        let (config, layer) =
            (blob("config.v1+json", metadata.to_string().into()), blob("chart.content.v1.tar+gzip", archive));
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}).to_string();
        let digest = digest_of(manifest.as_bytes());
        for reference in [version, "latest", &digest] {
            files.insert(format!("/v2/charts/{name}/manifests/{reference}"), manifest.clone().into());
        }
        digest
    }
}

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{}", String::from_iter(digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}"))))
}

fn serve(mut stream: &TcpStream, shelf: &Mutex<Shelf>) {
    let mut requests = BufReader::new(stream);
    while let Ok(Head { method, path, .. }) = Head::read(&mut requests) {
        let path = path.split('?').next().unwrap_or_default();
        shelf.lock().requests += 1;
        if path.starts_with("/hang") {
            continue;
        }
        let found = shelf.lock().files.get(path).cloned();
        let (status, body) = found.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
        let kind = if path.contains("/manifests/") { MANIFEST } else { "application/octet-stream" };
        let (length, digest) = (body.len(), digest_of(&body));
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nDocker-Content-Digest: {digest}\r\n\r\n"
        );
        if stream.write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &body }].concat()).is_err() {
            return;
        }
    }
}
