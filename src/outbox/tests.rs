use std::io;

use futures_util::FutureExt;
use tokio::{io::AsyncReadExt, net::TcpListener};

use super::*;

const CLIENT_QUEUE: usize = 64 * 1024;

fn sweepers() -> Arc<Sweepers> {
    Sweepers::new(QueueLimits {
        client_queue: CLIENT_QUEUE,
        total_queue: usize::MAX,
        write_timeout: Duration::from_secs(60),
    })
}

async fn connect(sweepers: &Arc<Sweepers>) -> (Arc<Outbox>, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let reader = TcpStream::connect(listener.local_addr().unwrap()).await;
    let (socket, _) = listener.accept().await.unwrap();
    socket.writable().await.unwrap();
    (
        Outbox::new(1, Transport::WebSocket, socket, sweepers.clone()),
        reader.unwrap(),
    )
}

#[tokio::test]
async fn publishers_wait_for_busy_sweepers_and_no_client_is_closed() {
    let sweepers = sweepers();
    let (outbox, mut reader) = connect(&sweepers).await;
    for _ in 0..4 {
        outbox.send(Frame::raw(vec![7; CLIENT_QUEUE]));
    }
    assert!(sweepers.room().now_or_never().is_none());
    assert_eq!(outbox.tend().now_or_never(), None);

    tokio::spawn(sweepers.clone().run());
    tokio::spawn(async move { outbox.tend().await });
    sweepers.room().await;
    let mut received = vec![0; 4 * CLIENT_QUEUE];
    reader.read_exact(&mut received).await.unwrap();
    assert!(received.iter().all(|&byte| byte == 7));
}

#[tokio::test]
async fn a_slow_client_gets_whole_frames_in_order_and_then_the_close() {
    const SIZE: usize = 777;
    let sweepers = sweepers();
    tokio::spawn(sweepers.clone().run());
    let (outbox, mut reader) = connect(&sweepers).await;
    let mut numbers = (0..200).cycle();
    while outbox.tend().now_or_never() != Some(Ending::SlowConsumer) {
        outbox.send(Frame::raw(vec![numbers.next().unwrap(); SIZE]));
        sweepers.room().await;
    }
    tokio::spawn(async move { outbox.finish(Ending::SlowConsumer).await });

    let mut received = Vec::new();
    reader.read_to_end(&mut received).await.unwrap();
    let close = Ending::SlowConsumer.close_frame().unwrap();
    let frames = received.strip_suffix(close.slices_from(0)[0]).unwrap();
    for (frame, number) in frames.chunks(SIZE).zip((0..200).cycle()) {
        assert_eq!(frame, [number; SIZE]);
    }
}

#[tokio::test]
async fn frames_that_alone_overdraw_the_budget_are_freed_with_their_clients() {
    let sweepers = Sweepers::new(QueueLimits {
        total_queue: 1 << 20,
        ..sweepers().limits
    });
    tokio::spawn(sweepers.clone().run());
    let (outbox, _stalled_reader) = connect(&sweepers).await;
    let (budget, everyone) = (sweepers.budget.clone(), vec![outbox.clone()]);
    tokio::spawn(async move { budget.enforce(|| everyone.clone()).await });

    outbox.send(Frame::raw(vec![7; 64 << 20]));
    assert_eq!(outbox.tend().await, Ending::SlowConsumer);
    assert_eq!(sweepers.budget.used(), 0);
}

#[tokio::test]
async fn at_the_write_timeout_a_client_is_kept_if_it_has_read_anything() {
    let (outbox, reader) = connect(&sweepers()).await;
    let mut reader = reader.into_std().unwrap();
    reader.set_nonblocking(false).unwrap();
    let patience = Duration::from_secs(30);
    reader.set_read_timeout(Some(patience)).unwrap();
    outbox.send(Frame::raw(vec![7; 64 << 20]));
    while outbox.write_some(true) != Err(Ending::SlowConsumer) {}

    // Nothing is awaited from here on, so Tokio never hears that the socket has room.
    let _ = outbox.write_some(false);
    while outbox.write_some(true).is_err() {
        io::Read::read_exact(&mut reader, &mut [0; 4096]).unwrap();
    }
}

#[test]
fn a_payload_counts_once_however_many_frames_carry_it() {
    const SIZE: usize = 1 << 20;
    let budget = &sweepers().budget;
    let (first, second) = (vec![b'1'; SIZE].into(), vec![b'2'; SIZE].into());
    let charged = |payload| {
        let frame = Frame::text(b"head", payload);
        frame.charge_once(budget);
        frame
    };
    let mut frames = vec![charged(&first), charged(&first), charged(&second)];
    for payloads in [2, 1, 1] {
        assert_eq!(budget.used() / SIZE, payloads);
        frames.pop();
    }
    assert_eq!(budget.used(), 0);
}
