//! Carries a connection from one lab cluster's network into another's.

use std::net::{Shutdown, SocketAddr, TcpStream};
use std::{io, thread};

pub fn relay(near: TcpStream, to: SocketAddr) {
    let far = TcpStream::connect(to).unwrap();
    for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
        thread::spawn(move || {
            _ = io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Both)
        });
    }
}
