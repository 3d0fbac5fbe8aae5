//! An HTTP CONNECT proxy between the API server and the pods.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use crate::Cluster;
use crate::http::Head;
use crate::listener::{Listener, shut_down};

pub(crate) const SOCKET: &str = "proxy.sock";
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

/// Dropping it closes its port, its socket and its connections.
pub struct Proxy {
    _listener: Listener,
    socket: Arc<UnixListener>,
    path: PathBuf,
}

impl Cluster {
    /// A proxy that connects its callers to the address that they ask for.
    pub fn working_proxy(&self) -> Proxy {
        self.proxy(|mut caller| {
            // The caller sends nothing more until it has the answer.
            let target = Head::read(&mut BufReader::new(caller))?.path;
            let pod = TcpStream::connect(target.parse::<SocketAddr>().map_err(io::Error::other)?)?;
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            join(caller, &pod);
            Ok(())
        })
    }

    /// A proxy that answers every caller with this status, such as `504 Gateway Timeout`.
    pub fn refusing_proxy(&self, status: &'static str) -> Proxy {
        self.proxy(move |mut caller| {
            Head::read(&mut BufReader::new(caller))?;
            caller.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes())
        })
    }

    /// The egress selector insists on TLS over TCP, so it gets a Unix socket that leads to the port.
    fn proxy(&self, serve: impl Fn(&TcpStream) -> io::Result<()> + Clone + Send + 'static) -> Proxy {
        let listener = Listener::start(self.network(), ADDRESS, move |caller| drop(serve(caller)));
        let path = self.site.folder.join(SOCKET);
        let socket = Arc::new(UnixListener::bind(&path).expect("bind the proxy's socket"));
        let accepting = socket.clone();
        thread::spawn(move || {
            for caller in accepting.incoming().map_while(Result::ok) {
                thread::spawn(move || TcpStream::connect(ADDRESS).map(|port| join(&caller, &port)));
            }
        });
        Proxy { _listener: listener, socket, path }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        shut_down(&*self.socket);
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Copies in both directions, until either side ends.
fn join<S: AsRawFd + Sync>(caller: &S, other: &TcpStream)
where
    for<'a> &'a S: Read + Write,
{
    thread::scope(|scope| {
        scope.spawn(|| {
            let _ = io::copy::<&S, &TcpStream>(&mut &*caller, &mut &*other);
            shut_down(other);
        });
        let _ = io::copy::<&TcpStream, &S>(&mut &*other, &mut &*caller);
        shut_down(caller);
    });
}
