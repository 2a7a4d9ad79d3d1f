//! One HTTP connection: its deadlines, its drain, and handing its socket to a subscriber.

use std::{
    convert::Infallible,
    future::{pending, poll_fn},
    io,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    Router,
    body::to_bytes,
    http::{HeaderValue, header, response::Parts},
    response::{IntoResponse, Response},
};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tower::Service;

use super::body::too_slow;
use crate::{outbox::linger, setting::Span};

/// Far longer than a connection pool keeps an idle connection, so that closing one does not race
/// with its next request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// How long a client that is still sending has to read our last answer.
const LINGER: Duration = Duration::from_secs(2);

/// The request line and headers together.
const MAX_HEAD_BYTES: usize = 128 * 1024;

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
    request_timeout: Span,
    draining: CancellationToken,
) {
    let since = Instant::now();
    let phase = Arc::new(Mutex::new(Phase::ReadingHead { since }));
    let socket = TokioIo::new(Watched {
        socket,
        phase: phase.clone(),
    });
    let service = service_fn(|request| Box::pin(handle(router.clone().call(request), &phase)));
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(MAX_HEAD_BYTES)
        .serve_connection(socket, service);

    let mut deadline = pin!(sleep(request_timeout.0));
    let mut drain = pin!(draining.cancelled());
    let mut drained = false;
    let timed_out = poll_fn(|context| {
        if !drained && drain.as_mut().poll(context).is_ready() {
            drained = true;
            Pin::new(&mut connection).graceful_shutdown();
        }
        if connection.poll_without_shutdown(context).is_ready() {
            return Poll::Ready(false);
        }
        let until = match *phase.lock() {
            Phase::Idle { since } => since + IDLE_TIMEOUT,
            Phase::ReadingHead { since } => since + request_timeout.0,
            Phase::Handling => return Poll::Pending,
            Phase::Releasing { .. } => return Poll::Ready(false),
        };
        deadline.as_mut().reset(until);
        deadline.as_mut().poll(context).map(|()| true)
    })
    .await;

    let http1::Parts { io, read_buf, .. } = connection.into_parts();
    let mut socket = io.into_inner().socket;
    let last_phase = std::mem::replace(&mut *phase.lock(), Phase::Handling);
    match last_phase {
        Phase::Releasing { head, owner } => owner(Released {
            socket,
            head,
            // Copied, because hyper's buffer would stay allocated even when empty.
            unread: read_buf.to_vec(),
        }),
        // Nothing is owed to an idle connection, and a drain should not wait for it.
        Phase::Idle { .. } if drained || timed_out => {}
        Phase::ReadingHead { .. } if drained && read_buf.is_empty() => {}
        _ => {
            let farewell = async {
                if timed_out {
                    let answer = encode(too_slow("headers", request_timeout).into_response()).await;
                    let _ = socket.write_all(&answer).await;
                }
                linger(&socket).await;
            };
            let _ = timeout(LINGER, farewell).await;
        }
    }
}

async fn handle(
    response: impl Future<Output = Result<Response, Infallible>>,
    phase: &Mutex<Phase>,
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

/// Notices a request's first bytes. hyper's own timeout cannot tell an idle connection from a slow
/// request, and sends no 408.
struct Watched {
    socket: TcpStream,
    phase: Arc<Mutex<Phase>>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(context, buffer))?;
        let mut phase = self.phase.lock();
        if matches!(*phase, Phase::Idle { .. }) {
            let since = Instant::now();
            *phase = Phase::ReadingHead { since };
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
