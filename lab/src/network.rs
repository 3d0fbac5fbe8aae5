//! A network namespace in which every IPv4 address is local, so that a process can be a pod
//! (endpoints may not be loopback addresses) and no packet can leave.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;

/// Only a process with one thread may enter a user namespace, and the test harness starts its
/// threads before any code of ours runs. So this runs before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = gain_the_right_to_make_networks;

extern "C" fn gain_the_right_to_make_networks() {
    // SAFETY: these calls take no pointers.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    // SAFETY: as above.
    if user != 0 && unsafe { libc::unshare(libc::CLONE_NEWUSER) } == 0 {
        // A failure shows in `Network::new`, which can explain it.
        let _ = fs::write("/proc/self/setgroups", "deny");
        let _ = fs::write("/proc/self/uid_map", format!("{user} {user} 1"));
        let _ = fs::write("/proc/self/gid_map", format!("{group} {group} 1"));
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// A thread that lives as long as the process and stays in the machine's own network.
static HOST: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (jobs, queue) = mpsc::channel::<Job>();
    thread::spawn(move || queue.into_iter().for_each(|job| job()));
    jobs
});

/// Runs a short job on the [`HOST`] thread.
pub(crate) fn on_host<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, result) = mpsc::channel();
    HOST.send(Box::new(move || drop(done.send(job())))).expect("the host thread runs");
    result.recv().expect("the host thread runs")
}

#[derive(Clone)]
pub(crate) struct Network {
    namespace: Arc<File>,
    next_ip: Arc<AtomicU32>,
}

impl Network {
    /// Makes a namespace and moves the calling thread into it.
    pub fn new() -> Self {
        LazyLock::force(&HOST);
        let namespace = unshare().unwrap_or_else(|error| {
            panic!(
                "cannot make a network namespace: {error}. The lab needs Linux with unprivileged \
                 user namespaces; on Ubuntu 24.04 and later, allow them with \
                 `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
            )
        });
        Self {
            namespace: Arc::new(namespace),
            next_ip: Arc::new(AtomicU32::new(Ipv4Addr::new(10, 244, 0, 1).to_bits())),
        }
    }

    /// Moves the calling thread here. It is safe between `fork` and `exec`.
    pub fn enter(&self) -> io::Result<()> {
        // SAFETY: the descriptor is open.
        checked(unsafe { libc::setns(self.namespace.as_raw_fd(), libc::CLONE_NEWNET) }).map(drop)
    }

    pub fn unused_ip(&self) -> Ipv4Addr {
        Ipv4Addr::from_bits(self.next_ip.fetch_add(1, Ordering::Relaxed))
    }

    pub fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.enter()?;
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.enter()?;
        TcpListener::bind(address)
    }
}

pub(crate) fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

fn unshare() -> io::Result<File> {
    const LOOPBACK: [u8; 4] = 1u32.to_ne_bytes();
    const UP: [u8; 4] = (libc::IFF_UP as u32).to_ne_bytes();

    // SAFETY: these calls take no pointers, and nothing else owns the new descriptor.
    let mut netlink = unsafe {
        checked(libc::unshare(libc::CLONE_NEWNET))?;
        let kind = libc::SOCK_RAW | libc::SOCK_CLOEXEC;
        let socket = libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_ROUTE);
        File::from_raw_fd(checked(socket)?)
    };

    // `ip link set lo up`, as an ifinfomsg: family and type, index, flags, mask.
    let link = [[0; 4], LOOPBACK, UP, UP].concat();
    request(&mut netlink, libc::RTM_SETLINK, &link)?;

    // `ip route add local 0.0.0.0/0 dev lo`, as an rtmsg and one attribute.
    let route = [
        &[libc::AF_INET as u8, 0, 0, 0][..],
        &[libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT],
        &[libc::RT_SCOPE_HOST, libc::RTN_LOCAL],
        &0u32.to_ne_bytes(),
        &8u16.to_ne_bytes(),
        &libc::RTA_OIF.to_ne_bytes(),
        &LOOPBACK,
    ];
    request(&mut netlink, libc::RTM_NEWROUTE, &route.concat())?;

    File::open("/proc/thread-self/ns/net")
}

fn request(netlink: &mut File, kind: u16, payload: &[u8]) -> io::Result<()> {
    const HEADER: usize = size_of::<libc::nlmsghdr>();
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let message = [
        &((HEADER + payload.len()) as u32).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        payload,
    ];
    netlink.write_all(&message.concat())?;

    let mut answer = [0; HEADER + 4];
    netlink.read_exact(&mut answer)?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(-code)),
    }
}
