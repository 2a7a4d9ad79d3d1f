//! One HTTP connection: its deadlines, its drain, and handing its socket to a subscriber.

mod watched;

use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use axum::{
    Router,
    body::to_bytes,
    http::{HeaderValue, header, response::Parts},
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::body::too_slow;
use crate::{
    outbox::{hang_up, linger},
    setting::Span,
};
use watched::Watched;

/// Far longer than a connection pool keeps an idle connection, so that closing one does not race
/// with its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// How long a client that is still sending has to read our last answer.
const LINGER: Duration = Duration::from_secs(2);

/// A whole answer must be taken within this many write timeouts, since it may hold a turn.
const WRITE_TIMEOUTS_PER_ANSWER: u32 = 3;

/// The request line and headers together.
const MAX_HEAD_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy)]
pub struct Timeouts {
    pub request: Span,
    pub write: Span,
}

/// A socket that is no longer HTTP's.
pub struct Released {
    pub socket: TcpStream,
    /// The response's status line and headers, not yet sent.
    pub head: Vec<u8>,
    /// What the client sent after its request.
    pub unread: Vec<u8>,
}

type NewOwner = Box<dyn FnOnce(Released) + Send>;

/// A response extension that asks for the socket, so that the sweepers can write to it directly.
#[derive(Clone)]
pub struct Takeover(Arc<Mutex<Option<NewOwner>>>);

impl Takeover {
    pub fn new(owner: impl FnOnce(Released) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Some(Box::new(owner)))))
    }
}

enum Phase {
    Idle {
        since: Instant,
    },
    ReadingHead {
        since: Instant,
    },
    /// The client is not taking its answer.
    Stalled {
        since: Instant,
    },
    /// The handler keeps its own deadlines.
    Handling,
    Releasing {
        head: Vec<u8>,
        owner: NewOwner,
    },
}

pub async fn serve_connection(
    socket: TcpStream,
    router: Router,
    timeouts: Timeouts,
    draining: CancellationToken,
) {
    let since = Instant::now();
    let phase = Mutex::new(Phase::ReadingHead { since });
    let (mut reading, writing) = socket.into_split();
    let watched = Watched {
        reading: &mut reading,
        writing: &writing,
        phase: &phase,
    };
    let (timed_out, unread) = drive(watched, &router, timeouts, &draining).await;
    let Ok(mut socket) = reading.reunite(writing) else {
        return;
    };
    let drained = draining.is_cancelled();
    match phase.into_inner() {
        Phase::Releasing { head, owner } => owner(Released {
            socket,
            head,
            unread,
        }),
        // Nothing is owed to an idle connection, and a drain should not wait for it.
        Phase::Idle { .. } | Phase::Stalled { .. } if drained || timed_out => {}
        Phase::ReadingHead { .. } if drained && unread.is_empty() => {}
        _ => {
            let farewell = async {
                if timed_out {
                    let answer =
                        encode(too_slow("headers", timeouts.request).into_response()).await;
                    let _ = socket.write_all(&answer).await;
                }
                linger(&socket).await;
            };
            let _ = timeout(LINGER, farewell).await;
        }
    }
}

/// Runs hyper for as long as it has the socket. Returns whether a deadline ended that, and what it
/// had read but not used.
async fn drive(
    socket: Watched<'_>,
    router: &Router,
    timeouts: Timeouts,
    draining: &CancellationToken,
) -> (bool, Vec<u8>) {
    let phase = socket.phase;
    // hyper misses a hang-up while a body is unread, which is when a caller waits for its turn.
    let mut hung_up = pin!(hang_up(socket.writing.as_ref()));
    let answered = Mutex::new(Instant::now());
    let service =
        service_fn(|request| Box::pin(handle(router.clone().call(request), phase, &answered)));
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    let mut deadline = pin!(sleep(timeouts.request.0));
    let mut drain = pin!(draining.cancelled().fuse());
    let timed_out = poll_fn(|context| {
        if drain.as_mut().poll(context).is_ready() {
            Pin::new(&mut connection).graceful_shutdown();
        }
        if connection.poll_without_shutdown(context).is_ready() {
            return Poll::Ready(false);
        }
        let until = match *phase.lock() {
            Phase::Idle { since } => since + IDLE_TIMEOUT,
            Phase::ReadingHead { since } => since + timeouts.request.0,
            Phase::Stalled { since } => (since + timeouts.write.0)
                .min(*answered.lock() + WRITE_TIMEOUTS_PER_ANSWER * timeouts.write.0),
            Phase::Handling => return hung_up.as_mut().poll(context).map(|()| false),
            Phase::Releasing { .. } => return Poll::Ready(false),
        };
        deadline.as_mut().reset(until);
        deadline.as_mut().poll(context).map(|()| true)
    })
    .await;
    // Copied, because hyper's buffer would stay allocated even when empty.
    (timed_out, connection.into_parts().read_buf.to_vec())
}

async fn handle(
    response: impl Future<Output = Result<Response, Infallible>>,
    phase: &Mutex<Phase>,
    answered: &Mutex<Instant>,
) -> Result<Response, Infallible> {
    *phase.lock() = Phase::Handling;
    let Ok(mut response) = response.await;
    let takeover = response.extensions_mut().remove::<Takeover>();
    if let Some(owner) = takeover.and_then(|takeover| takeover.0.lock().take()) {
        // axum gave the length of the empty body.
        response.headers_mut().remove(header::CONTENT_LENGTH);
        // The new owner sends the head, in the same write as its first frames.
        let head = encode_head(&response.into_parts().0);
        *phase.lock() = Phase::Releasing { head, owner };
        return pending().await;
    }
    let since = Instant::now();
    *answered.lock() = since;
    *phase.lock() = Phase::Idle { since };
    Ok(response)
}

fn encode_head(head: &Parts) -> Vec<u8> {
    let mut bytes = format!("HTTP/1.1 {}\r\n", head.status).into_bytes();
    for (name, value) in &head.headers {
        for part in [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"] {
            bytes.extend_from_slice(part);
        }
    }
    bytes.extend_from_slice(b"\r\n");
    bytes
}

/// For an answer to a request that hyper never finished reading.
async fn encode(response: Response) -> Vec<u8> {
    let (mut head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    (head.headers).insert(header::CONTENT_LENGTH, HeaderValue::from(body.len()));
    [&encode_head(&head), &body[..]].concat()
}
