//! What the connection's own task does for its outbox: the writes that the sweepers could not
//! make, and the last ones.

use std::{future::poll_fn, io, task::Poll};

use tokio::{io::Interest, time::timeout};

use super::{Ending, Outbox, Transport, batch::Batch, linger, queue::Queue, socket};

impl Outbox {
    /// Writes whenever the sweepers could not, until the connection must end.
    pub async fn tend(&self) -> Ending {
        loop {
            if let Some(ending) = self.watch(Queue::is_stalled).await {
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
        let mut timed_out = false;
        while !self.write_some(timed_out)? {
            let writable = timeout(self.sweepers.limits.write_timeout, self.socket.writable());
            timed_out = match writable.await {
                Ok(Ok(())) => false,
                Ok(Err(_)) => return Err(Ending::ConnectionLost),
                Err(_) => true,
            };
        }
        Ok(())
    }

    /// Returns whether nothing is left.
    pub(super) fn write_some(&self, timed_out: bool) -> Result<bool, Ending> {
        let mut batch = self.batch.lock();
        let before = batch.unwritten();
        // The kernel reports room only once there is a lot, so a slow reader gets one more try.
        let written = if timed_out {
            batch.write(&self.socket)
        } else {
            (self.socket).try_io(Interest::WRITABLE, || batch.write(&self.socket))
        };
        match written {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                return Err(Ending::ConnectionLost);
            }
            Err(_) if timed_out && batch.unwritten() == before => return Err(Ending::SlowConsumer),
            _ => {}
        }
        let mut queue = self.queue.lock();
        if batch.unwritten() == 0 {
            *batch = queue.take();
        }
        if batch.unwritten() == 0 {
            self.rest(&mut queue);
            return Ok(true);
        }
        queue.stall(&batch, &self.sweepers.budget);
        Ok(false)
    }

    /// Says goodbye and closes the socket, taking at most `write_timeout`.
    pub async fn finish(&self, ending: Ending) {
        self.end(ending);
        if !ending.delivers_queue() {
            self.discard_queue(Batch::abandon);
        }
        let last_words = match self.transport {
            Transport::WebSocket => ending.close_frame(),
            Transport::Events => ending.last_event(),
        };
        if let Some(frame) = last_words {
            self.queue.lock().append(frame, &self.sweepers.budget);
        }
        let farewell = async {
            if self.write_all().await.is_ok() {
                linger(&self.socket).await;
            }
        };
        if timeout(self.sweepers.limits.write_timeout, farewell)
            .await
            .is_err()
        {
            socket::abort(&self.socket);
        }
    }
}
