//! The end of a socket's life: noticing a hang-up, and closing without losing our last words.

use std::{future::poll_fn, io, net::Shutdown, task::ready, time::Duration};

use socket2::SockRef;
use tokio::net::TcpStream;

/// Ends our half, then waits for the peer to end its own.
///
/// Closing with input unread would send a reset, which can destroy our last words in transit.
pub async fn linger(socket: &TcpStream) {
    let _ = SockRef::from(socket).shutdown(Shutdown::Write);
    discard_input(socket).await;
}

/// Until the peer stops sending.
pub fn discard_input(socket: &TcpStream) -> impl Future<Output = ()> {
    poll_fn(|context| {
        while ready!(socket.poll_read_ready(context)).is_ok() {
            match socket.try_read(&mut [0; 16 * 1024]) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => break,
            }
        }
        ().into()
    })
}

/// Fails every later write, and makes closing send a reset, which frees what the kernel holds for
/// a peer that does not read.
pub fn abort(socket: &TcpStream) {
    let socket = SockRef::from(socket);
    let _ = socket.set_linger(Some(Duration::ZERO));
    let _ = socket.shutdown(Shutdown::Both);
}

/// Until the peer hangs up, even behind input that is not being read. Only Linux tells that, and
/// only if the hang-up is not itself queued behind a full receive window.
pub async fn hang_up(socket: &TcpStream) {
    // This interest is met by a closed read half, and not by ordinary input.
    #[cfg(target_os = "linux")]
    let _ = socket.ready(tokio::io::Interest::PRIORITY).await;
    #[cfg(not(target_os = "linux"))]
    let _ = (socket, std::future::pending::<()>().await);
}
