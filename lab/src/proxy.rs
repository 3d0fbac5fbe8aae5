//! An HTTP CONNECT proxy between the API server and the pods.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, SocketAddrV4, TcpStream};
use std::thread;

use crate::Cluster;
use crate::http::Head;
use crate::listener::Listener;

pub(crate) const ADDRESS: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::LOCALHOST, 8131));

/// How the API server comes to use the proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Egress {
    Direct,
    /// For all its traffic to the cluster, as with konnectivity.
    Selector,
    /// By `HTTPS_PROXY`, with a `NO_PROXY` that has the cluster's addresses and lacks `.svc`.
    Environment,
}

/// Dropping it closes its port and its connections.
pub struct Proxy {
    _listener: Listener,
}

impl Cluster {
    /// A proxy that connects its callers to the address that they ask for.
    pub fn working_proxy(&self) -> Proxy {
        Proxy { _listener: Listener::start(self.network(), ADDRESS, |caller| drop(pass_on(caller))) }
    }

    /// A proxy that answers every caller with this status, such as `504 Gateway Timeout`.
    pub fn refusing_proxy(&self, status: &'static str) -> Proxy {
        let refuse = move |mut caller: &TcpStream| {
            Head::read(&mut BufReader::new(caller))?;
            caller.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes())
        };
        Proxy { _listener: Listener::start(self.network(), ADDRESS, move |caller| drop(refuse(caller))) }
    }
}

fn pass_on(mut caller: &TcpStream) -> io::Result<()> {
    // The caller sends nothing more until it has the answer.
    let target: SocketAddr = Head::read(&mut BufReader::new(caller))?.path.parse().map_err(io::Error::other)?;
    let pod = TcpStream::connect(target)?;
    caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(caller, &pod));
        copy(&pod, caller)
    })
}
