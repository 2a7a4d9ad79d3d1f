//! Just enough of a Redis client to direct a server and to see what it sees.

use bytes::BytesMut;
use redis_protocol::resp2::{decode::decode_bytes_mut, types::BytesFrame};
use serde_json::Value;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::within;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

/// Replies become JSON: text, a number, null or an array. Bytes that are not UTF-8 become an
/// array of numbers.
pub struct RedisConnection {
    stream: Box<dyn Stream>,
    unread: BytesMut,
}

impl RedisConnection {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            unread: BytesMut::new(),
        }
    }

    /// Runs a command whose words hold no space, and expects it to succeed.
    pub async fn run(&mut self, command: &str) -> Value {
        let reply = self.try_run(command).await;
        reply.unwrap_or_else(|error| panic!("{command}: {error}"))
    }

    pub async fn try_run(&mut self, command: &str) -> io::Result<Value> {
        let words: Vec<_> = command.split_whitespace().map(str::as_bytes).collect();
        self.call(&words).await
    }

    /// Runs a command of any bytes.
    pub async fn call(&mut self, words: &[&[u8]]) -> io::Result<Value> {
        let mut command = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            command.extend_from_slice(format!("${}\r\n", word.len()).as_bytes());
            command.extend_from_slice(word);
            command.extend_from_slice(b"\r\n");
        }
        self.stream.write_all(&command).await?;
        self.stream.flush().await?;
        self.next().await
    }

    /// The next reply, or the next message for a subscriber.
    pub async fn next(&mut self) -> io::Result<Value> {
        loop {
            if let Some((frame, ..)) = decode_bytes_mut(&mut self.unread).unwrap() {
                return to_json(frame);
            }
            if within("Redis's reply", self.stream.read_buf(&mut self.unread)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

fn to_json(frame: BytesFrame) -> io::Result<Value> {
    Ok(match frame {
        BytesFrame::Error(error) => return Err(io::Error::other(error.to_string())),
        BytesFrame::SimpleString(bytes) | BytesFrame::BulkString(bytes) => {
            str::from_utf8(&bytes).map_or_else(|_| bytes.to_vec().into(), Value::from)
        }
        BytesFrame::Integer(number) => number.into(),
        BytesFrame::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        BytesFrame::Null => Value::Null,
    })
}
