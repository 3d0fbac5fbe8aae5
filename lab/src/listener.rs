//! A TCP server with one thread for each connection.

use std::collections::HashMap;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::network::Network;

/// Dropping it closes the port and every connection, as the end of a process would.
pub(crate) struct Listener {
    socket: Arc<TcpListener>,
    acceptor: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn start(network: &Network, address: SocketAddr, serve: impl Fn(&TcpStream) + Clone + Send + 'static) -> Self {
        let socket = network.listen(address);
        let socket = Arc::new(socket.unwrap_or_else(|error| panic!("bind {address}: {error}")));
        let accepting = socket.clone();
        let acceptor = thread::spawn(move || {
            let open = Arc::new(Mutex::new(HashMap::new()));
            for (id, stream) in accepting.incoming().map_while(Result::ok).enumerate() {
                let _ = stream.set_nodelay(true);
                let stream = Arc::new(stream);
                open.lock().insert(id, stream.clone());
                let (open, serve) = (open.clone(), serve.clone());
                thread::spawn(move || {
                    serve(&stream);
                    open.lock().remove(&id);
                });
            }
            for stream in open.lock().values() {
                let _ = stream.shutdown(Shutdown::Both);
            }
        });
        Self { socket, acceptor: Some(acceptor) }
    }

    pub fn address(&self) -> SocketAddr {
        self.socket.local_addr().expect("a bound socket")
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        shut_down(&*self.socket);
        self.acceptor.take().map(JoinHandle::join);
    }
}

/// It ends a wait in `accept` or `read`.
pub(crate) fn shut_down(socket: &impl AsRawFd) {
    // SAFETY: the descriptor is open.
    unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
}
