//! A TCP relay that can be cut, as a network that drops packets is.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::listener::Listener;
use crate::network::Network;

/// While it is cut, nothing crosses its relays and no end is told. What was sent arrives later.
#[derive(Clone, Default)]
pub(super) struct Link(Arc<(Mutex<bool>, Condvar)>);

impl Link {
    pub fn set_cut(&self, cut: bool) {
        *self.0.0.lock() = cut;
        self.0.1.notify_all();
    }

    fn wait_until_whole(&self) {
        self.0.1.wait_while(&mut self.0.0.lock(), |cut| *cut);
    }

    pub fn relay(&self, network: &Network, from: SocketAddr, to: SocketAddr) -> Listener {
        let (link, inside) = (self.clone(), network.clone());
        Listener::start(network, from, move |near: &TcpStream| {
            link.wait_until_whole();
            if let Ok(far) = inside.connect(to) {
                thread::scope(|scope| {
                    scope.spawn(|| link.forward(near, &far));
                    link.forward(&far, near);
                });
            }
        })
    }

    fn forward(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut buffer = [0; 32 * 1024];
        let mut step = || -> io::Result<bool> {
            let read = from.read(&mut buffer);
            self.wait_until_whole();
            let length = read?;
            to.write_all(&buffer[..length])?;
            Ok(length > 0)
        };
        while let Ok(true) = step() {}
        let _ = to.shutdown(Shutdown::Both);
    }
}
