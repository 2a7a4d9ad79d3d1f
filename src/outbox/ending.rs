//! The ways in which a client's connection ends.

use serde::Serialize;
use tokio_tungstenite::tungstenite::protocol::frame::coding::Control;

use super::Frame;

/// Why a connection ended. The stats count each under its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    ClientClosed,
    ConnectionLost,
    SlowConsumer,
    NoPong,
    FrameTooLarge,
    BinaryFrame,
    ProtocolError,
    Shutdown,
}

impl Ending {
    /// The WebSocket close frame that tells the client, unless nobody is left to tell.
    pub fn close_frame(self) -> Option<Frame> {
        let (code, reason): (u16, _) = match self {
            Self::ConnectionLost => return None,
            Self::ClientClosed => (1000, "closed at the client's request"),
            Self::Shutdown => (1001, "the gateway is shutting down"),
            Self::ProtocolError => (1002, "not a valid WebSocket frame of UTF-8 text"),
            Self::BinaryFrame => (1003, "binary frame: commands are JSON in text frames"),
            Self::FrameTooLarge => (1009, "frame too large (limits.max_payload)"),
            Self::NoPong => (4002, "no pong for two intervals (limits.ping_interval)"),
            Self::SlowConsumer => (
                4008,
                "slow consumer (limits.client_queue, limits.write_timeout)",
            ),
        };
        let payload = [&code.to_be_bytes(), reason.as_bytes()].concat();
        Some(Frame::control(Control::Close, &payload))
    }

    /// Whether the client can be expected to read what is still queued for it.
    pub(super) fn delivers_queue(self) -> bool {
        !matches!(
            self,
            Self::ConnectionLost | Self::SlowConsumer | Self::NoPong
        )
    }
}
