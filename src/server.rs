//! A running gateway: the listener, the background tasks, and the order in which they stop.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Settings, StartError},
    gateway::Gateway,
    http,
};

/// Room for a crowd that reconnects at once. The kernel lowers it to `net.core.somaxconn`.
const LISTEN_BACKLOG: u32 = 65_535;

const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const ACCEPT_WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// A running gateway. Dropping it stops it without a drain.
pub struct Server {
    addr: SocketAddr,
    gateway: Arc<Gateway>,
    closing: CancellationToken,
    shutdown_delay: Duration,
    shutdown_grace: Duration,
    _chores: JoinSet<()>,
}

impl Server {
    /// Listens and serves, on the current Tokio runtime.
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        let values = &settings.values;
        let gateway = Gateway::new(&settings).map_err(StartError::Settings)?;
        let (listener, addr) =
            listen(values.listen).map_err(|error| StartError::Listen(values.listen, error))?;
        let closing = CancellationToken::new();
        let accepting = accept(listener, gateway.clone(), closing.clone());
        (gateway.work).spawn(closing.clone().run_until_cancelled_owned(accepting));
        Ok(Self {
            addr,
            _chores: gateway.start_chores(),
            gateway,
            closing,
            shutdown_delay: values.shutdown_delay.0,
            shutdown_grace: values.shutdown_grace.0,
        })
    }

    /// The address being listened on, which tells the port when the settings asked for port 0.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Drains: keeps serving for `shutdown_delay` while not ready, then answers the requests under
    /// way and closes every subscriber, within `shutdown_grace`.
    pub async fn stop(self) {
        let Gateway {
            work,
            connections,
            roster,
            ..
        } = &*self.gateway;
        self.gateway.begin_draining();
        sleep(self.shutdown_delay).await;

        let start = Instant::now();
        let after = |tenths: u32| start + self.shutdown_grace / 10 * tenths;
        self.closing.cancel();
        work.close();
        connections.close();
        // Publishes under way get a head start, so that subscribers still receive them.
        let _ = timeout_at(after(2), work.wait()).await;
        roster.dismiss_all();
        // A stalled subscriber would never finish, so it is not given the whole period.
        let _ = timeout_at(after(5), connections.wait()).await;
        let _ = timeout_at(after(9), work.wait()).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.closing.cancel();
        self.gateway.close();
    }
}

fn listen(addr: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = match addr {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this option would let two gateways share a port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(addr)?;
    let addr = socket.local_addr()?;
    Ok((socket.listen(LISTEN_BACKLOG)?, addr))
}

async fn accept(listener: TcpListener, gateway: Arc<Gateway>, closing: CancellationToken) {
    let router = http::router(gateway.clone());
    let timeouts = http::Timeouts {
        request: gateway.limits.request_timeout,
        write: gateway.limits.write_timeout,
    };
    let mut next_warning = Instant::now();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // Batching is the sweepers' job. Nagle's algorithm would only add delay.
                let _ = socket.set_nodelay(true);
                let (router, closing) = (router.clone(), closing.clone());
                (gateway.work).spawn(http::serve_connection(socket, router, timeouts, closing));
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Most likely out of file descriptors, until some client leaves.
            Err(error) => {
                if Instant::now() >= next_warning {
                    next_warning = Instant::now() + ACCEPT_WARNING_INTERVAL;
                    tracing::warn!("Cannot accept connections: {error}. See `ulimit -n`.");
                }
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
