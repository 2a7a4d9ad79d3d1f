//! One client's bounded queue of encoded frames, and the socket that it drains into.
//!
//! Queueing a frame wakes no task. It lists the outbox with the [`Sweepers`], who give each listed
//! socket one write of all that it has. Only a socket that refuses bytes involves the connection's
//! own task, in [`Outbox::tend`], and only such a client can be closed for being slow.

mod batch;
mod ending;
mod frame;
mod sweepers;
#[cfg(test)]
mod tests;

use std::{
    future::poll_fn,
    io, mem,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{net::TcpStream, time::timeout};

use batch::Batch;
pub use ending::Ending;
pub use frame::Frame;
pub use sweepers::{Mailing, Sweepers};

/// How far behind one client may fall.
#[derive(Clone, Copy)]
pub struct QueueLimits {
    pub client_queue: usize,
    pub write_timeout: Duration,
}

pub struct Outbox {
    id: u64,
    socket: TcpStream,
    sweepers: Arc<Sweepers>,
    /// Apart from `queue`, so that no publisher waits for a system call. Locked before it.
    batch: Mutex<Batch>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    frames: Vec<Frame>,
    bytes: usize,
    /// [`Batch::waiting`], as of the last write.
    waiting_in_batch: usize,
    flow: Flow,
    ending: Option<Ending>,
    /// The connection's task.
    owner: Option<Waker>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Idle,
    /// A sweeper will come.
    Listed,
    /// The socket refused bytes, and the connection's task waits until it takes more.
    Blocked,
}

impl Queue {
    fn append(&mut self, frame: Frame) {
        self.bytes += frame.size();
        self.frames.push(frame);
    }

    fn take(&mut self) -> Batch {
        Batch::new(mem::take(&mut self.frames), mem::take(&mut self.bytes))
    }

    fn end(&mut self, ending: Ending) {
        self.ending.get_or_insert(ending);
        self.wake_owner();
    }

    fn wake_owner(&mut self) {
        if let Some(owner) = self.owner.take() {
            owner.wake();
        }
    }
}

impl Outbox {
    pub fn new(id: u64, socket: TcpStream, sweepers: Arc<Sweepers>) -> Arc<Self> {
        Arc::new(Self {
            id,
            socket,
            sweepers,
            batch: Mutex::default(),
            queue: Mutex::default(),
        })
    }

    /// The client's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// For reading. Whatever is written must go through the queue, so that frames never interleave.
    pub fn socket(&self) -> &TcpStream {
        &self.socket
    }

    /// Queues a frame meant for this client alone.
    pub fn send(self: &Arc<Self>, frame: Frame) {
        self.sweepers.mailing().send([self], &frame);
    }

    /// Asks the connection's task to end the connection. Nothing more is queued.
    pub fn end(&self, ending: Ending) {
        self.queue.lock().end(ending);
    }

    /// Returns whether the outbox must now be listed with the sweepers.
    fn push(&self, frame: &Frame) -> bool {
        let mut queue = self.queue.lock();
        if queue.ending.is_some() {
            return false;
        }
        if queue.flow == Flow::Blocked {
            let behind = queue.waiting_in_batch + queue.bytes;
            if behind > 0 && behind + frame.size() > self.sweepers.limits.client_queue {
                queue.end(Ending::SlowConsumer);
                return false;
            }
        }
        queue.append(frame.clone());
        let was_idle = queue.flow == Flow::Idle;
        if was_idle {
            queue.flow = Flow::Listed;
        }
        was_idle
    }

    /// A sweeper's visit: writes what is queued, or leaves the rest to the connection's task.
    fn sweep(&self) {
        let mut batch = self.batch.lock();
        {
            let mut queue = self.queue.lock();
            if queue.flow != Flow::Listed || queue.ending.is_some() {
                return;
            }
            queue.flow = Flow::Idle;
            *batch = queue.take();
        }
        if batch.write(&self.socket).is_err() {
            // The task meets any lasting error again, and acts on it.
            let mut queue = self.queue.lock();
            queue.flow = Flow::Blocked;
            queue.waiting_in_batch = batch.waiting();
            queue.wake_owner();
        }
    }

    /// Writes whenever the sweepers could not, until the connection must end.
    pub async fn tend(&self) -> Ending {
        loop {
            if let Some(ending) = self.watch(|queue| queue.flow == Flow::Blocked).await {
                return ending;
            }
            // Boxed, since most connections never get here and all of them hold this future.
            if let Err(ending) = Box::pin(self.catch_up()).await {
                self.end(ending);
            }
        }
    }

    async fn catch_up(&self) -> Result<(), Ending> {
        tokio::select! {
            Some(ending) = self.watch(|_| false) => Err(ending),
            written = self.write_all() => written,
        }
    }

    /// Waits until the connection must end, or `condition` holds.
    fn watch(&self, condition: fn(&Queue) -> bool) -> impl Future<Output = Option<Ending>> {
        poll_fn(move |context| {
            let mut queue = self.queue.lock();
            if queue.ending.is_some() || condition(&queue) {
                return Poll::Ready(queue.ending);
            }
            queue.owner = Some(context.waker().clone());
            Poll::Pending
        })
    }

    async fn write_all(&self) -> Result<(), Ending> {
        loop {
            timeout(self.sweepers.limits.write_timeout, self.socket.writable())
                .await
                .map_err(|_| Ending::SlowConsumer)?
                .map_err(|_| Ending::ConnectionLost)?;
            let mut batch = self.batch.lock();
            match batch.write(&self.socket) {
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                    return Err(Ending::ConnectionLost);
                }
                _ => {}
            }
            let mut queue = self.queue.lock();
            if batch.unwritten() == 0 {
                *batch = queue.take();
            }
            queue.waiting_in_batch = batch.waiting();
            if batch.unwritten() == 0 {
                queue.flow = Flow::Idle;
                return Ok(());
            }
        }
    }

    /// Sends `last` and closes the socket, taking at most `write_timeout`.
    pub async fn finish(&self, ending: Ending, last: Option<Frame>) {
        {
            let (mut batch, mut queue) = (self.batch.lock(), self.queue.lock());
            queue.end(ending);
            if !ending.delivers_queue() {
                batch.abandon();
                queue.take();
            }
            if let Some(last) = last {
                queue.append(last);
            }
        }
        let farewell = async {
            if self.write_all().await.is_ok() {
                linger(&self.socket).await;
            }
        };
        let limit = self.sweepers.limits.write_timeout;
        if timeout(limit, farewell).await.is_err() {
            // A reset frees what the kernel still holds for a client that does not read.
            let _ = socket2::SockRef::from(&self.socket).set_linger(Some(Duration::ZERO));
        }
    }
}

/// Ends our half, then discards input until the peer ends its half.
///
/// Closing with input unread would send a reset, which can destroy our last words in transit.
pub async fn linger(socket: &TcpStream) {
    let _ = socket2::SockRef::from(socket).shutdown(std::net::Shutdown::Write);
    while poll_fn(|context| socket.poll_read_ready(context))
        .await
        .is_ok()
    {
        match socket.try_read(&mut [0; 16 * 1024]) {
            Ok(1..) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => return,
        }
    }
}
