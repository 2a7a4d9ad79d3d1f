//! Loopback ports for servers that cannot be asked to choose their own.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// A Redis cluster node also listens this far above its port.
pub const CLUSTER_BUS_OFFSET: u16 = 10_000;

/// A TCP port that stays this test's even while nothing listens on it.
///
/// It and its cluster bus port lie below the ephemeral range, so no outgoing connection takes
/// them. Holding the UDP port of the same number keeps other tests off, in any process.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        std::iter::repeat_with(|| fastrand::u16(12_000..22_000))
            .take(1000)
            .find_map(|port| {
                let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
                (is_free(port) && is_free(port + CLUSTER_BUS_OFFSET)).then_some(Self(claim))
            })
            .expect("no free loopback port")
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}
