//! The ways in which a client's connection ends.

use serde::Serialize;
use tokio_tungstenite::tungstenite::protocol::frame::coding::Control;

use super::Frame;
use crate::problem::{Code, Problem};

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
    UnfinishedMessage,
    TooMuchInput,
    /// Only for Server-Sent Events, where reconnecting is the one way to try again.
    SubscribeFailed,
    Unauthorized,
    Disconnected,
    Shutdown,
}

impl Ending {
    /// The WebSocket close frame that tells the client, unless nobody is left to tell.
    pub(super) fn close_frame(self) -> Option<Frame> {
        let (code, reason): (u16, _) = match self {
            Self::ConnectionLost | Self::SubscribeFailed => return None,
            Self::ClientClosed => (1000, "closed at the client's request"),
            Self::Shutdown => (1001, "the gateway is shutting down"),
            Self::ProtocolError => (1002, "not a valid WebSocket frame of UTF-8 text"),
            Self::BinaryFrame => (1003, "binary frame: commands are JSON in text frames"),
            Self::UnfinishedMessage => (1008, "message left unfinished (limits.request_timeout)"),
            Self::FrameTooLarge => (1009, "frame too large (limits.max_payload)"),
            Self::TooMuchInput => (1013, "too much input: try again later (limits.total_input)"),
            Self::Unauthorized => (4001, "missing, bad or expired credential"),
            Self::Disconnected => (4003, "disconnected by an admin: do not reconnect"),
            Self::NoPong => (4002, "no pong for two intervals (limits.ping_interval)"),
            Self::SlowConsumer => (
                4008,
                "slow consumer (limits.client_queue, limits.total_queue or limits.write_timeout)",
            ),
        };
        let payload = [&code.to_be_bytes(), reason.as_bytes()].concat();
        Some(Frame::control(Control::Close, &payload))
    }

    /// The same for Server-Sent Events, which have no close codes: an `error` frame.
    pub(super) fn last_event(self) -> Option<Frame> {
        let problem = match self {
            Self::Shutdown => Problem::shutting_down(),
            Self::Disconnected => Problem::new(Code::Forbidden, "Disconnected by an admin."),
            Self::SlowConsumer => Problem::over_limit(
                Code::LimitExceeded,
                "limits.client_queue",
                "Closed as a slow consumer",
            ),
            _ => return None,
        };
        let json = serde_json::to_string(&problem.with("type", "error")).ok()?;
        Some(Frame::raw(format!("data: {json}\n\n").into()))
    }

    /// Whether the client can be expected to read what is still queued for it.
    pub(super) fn delivers_queue(self) -> bool {
        !matches!(
            self,
            Self::ConnectionLost | Self::SlowConsumer | Self::NoPong
        )
    }
}
