//! What listening asks of the operating system.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    time::sleep,
};

use crate::server::limits;

/// The pause after a failure to accept, such as for lack of file descriptors.
const BACK_OFF: Duration = Duration::from_millis(100);

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this would let another process take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(limits::ACCEPT_BACKLOG)
}

/// The next connection, and the address that it came to.
pub async fn accept(socket: &TcpListener) -> (TcpStream, IpAddr) {
    loop {
        match socket.accept().await {
            // These fail only for a client that has already gone.
            Ok((stream, _)) => {
                #[cfg(target_os = "linux")]
                let _ = rustix::net::sockopt::set_tcp_user_timeout(
                    &stream,
                    limits::CONNECTION_IDLE.as_millis() as u32,
                );
                if let Ok(local) = stream.set_nodelay(true).and_then(|()| stream.local_addr()) {
                    return (stream, local.ip());
                }
            }
            Err(error) => {
                tracing::warn!("a connection could not be accepted: {error}");
                sleep(BACK_OFF).await;
            }
        }
    }
}

/// Raises the process's limit on open files, and gives how many connections fit within it.
#[cfg(unix)]
pub fn within_file_limit(connections: usize) -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    const OTHER_FILES: u64 = 128;
    let limit = getrlimit(Resource::Nofile);
    let wanted = (connections as u64).saturating_add(OTHER_FILES);
    let raised = wanted.min(limit.maximum.unwrap_or(u64::MAX));
    let current = limit.current.unwrap_or(u64::MAX);
    let is_raised = raised > current
        && setrlimit(Resource::Nofile, Rlimit { current: Some(raised), ..limit }).is_ok();
    let files = if is_raised { raised } else { current };
    (files - OTHER_FILES.min(files / 2)).min(connections as u64) as usize
}

#[cfg(not(unix))]
pub fn within_file_limit(connections: usize) -> usize {
    connections
}
