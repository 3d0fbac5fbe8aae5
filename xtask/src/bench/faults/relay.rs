//! A TCP relay that, unlike the lab's, can silence the open connections and let new ones through. A load balancer
//! that has lost its state does that.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

pub struct Relay {
    pub address: SocketAddr,
    link: Arc<Link>,
}

#[derive(Clone, Copy, Default)]
enum Silent {
    #[default]
    None,
    OpenedBefore(Instant),
    All,
}

#[derive(Default)]
struct Link {
    silent: Mutex<Silent>,
    changed: Condvar,
}

impl Relay {
    /// It listens on the IP of the `server`, which its certificate names, until the process ends.
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((server.ip(), 0)).expect("listen in the cluster's network");
        let relay = Self { address: listener.local_addr().expect("it is bound"), link: Arc::default() };
        let link = relay.link.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let (link, opened) = (link.clone(), Instant::now());
                thread::spawn(move || {
                    let Ok(far) = TcpStream::connect(server) else { return };
                    thread::scope(|scope| {
                        scope.spawn(|| link.forward(opened, &near, &far));
                        link.forward(opened, &far, &near);
                    });
                });
            }
        });
        relay
    }

    pub fn silence_open_connections(&self) {
        self.set(Silent::OpenedBefore(Instant::now()));
    }

    pub fn silence_all(&self) {
        self.set(Silent::All);
    }

    /// What was sent meanwhile arrives now.
    pub fn resume(&self) {
        self.set(Silent::None);
    }

    fn set(&self, silent: Silent) {
        *self.link.silent.lock().expect("nothing panics while it is held") = silent;
        self.link.changed.notify_all();
    }
}

impl Link {
    fn forward(&self, opened: Instant, mut from: &TcpStream, mut to: &TcpStream) {
        let is_silent = |silent: &mut Silent| match *silent {
            Silent::None => false,
            Silent::OpenedBefore(time) => opened < time,
            Silent::All => true,
        };
        let _ = to.set_nodelay(true);
        let mut buffer = [0; 32 << 10];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            drop(self.changed.wait_while(self.silent.lock().expect("nothing panics while it is held"), is_silent));
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
