//! A bare TCP connection, for requests that an HTTP library would not send.

use std::net::SocketAddr;

use hyper::{HeaderMap, header::HeaderName};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::{Response, within};

pub struct RawSocket(BufReader<TcpStream>);

impl RawSocket {
    pub async fn connect(address: SocketAddr) -> Self {
        let socket = within("a connection", TcpStream::connect(address)).await;
        let socket = socket.unwrap();
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(socket))
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).await.unwrap();
    }

    pub async fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
        within("bytes to be sent", self.0.write_all(bytes.as_ref())).await
    }

    /// Sends a request line such as `GET /healthz`, a `Host`, these headers and the empty line.
    pub async fn send_head(&mut self, request: &str, headers: &[&str]) {
        let host = self.0.get_ref().peer_addr().unwrap();
        let headers: String = headers.iter().map(|line| format!("{line}\r\n")).collect();
        self.send(format!(
            "{request} HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n"
        ))
        .await;
    }

    /// Closes the sending half.
    pub async fn finish(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// Reads one response, whose body, if any, has a `Content-Length`.
    pub async fn response(&mut self) -> Response {
        let status = self.line().await;
        let status = status.split(' ').nth(1).expect("a status line");
        let mut headers = HeaderMap::new();
        while let Some((name, value)) = self.line().await.split_once(':') {
            let name = HeaderName::try_from(name).unwrap();
            headers.append(name, value.trim().parse().unwrap());
        }
        let length = headers.get("content-length");
        let mut body = vec![0; length.map_or(0, |n| n.to_str().unwrap().parse().unwrap())];
        let read = within("a body", self.0.read_exact(&mut body)).await;
        read.unwrap();
        Response {
            status: status.parse().unwrap(),
            headers,
            body: body.into(),
        }
    }

    /// Reads a line, with its ending. It is empty once the connection has closed.
    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        within("a line", self.0.read_line(&mut line)).await.unwrap();
        line
    }

    /// Reads up to the end of `text`.
    pub async fn skip_past(&mut self, text: &str) {
        let mut read = Vec::new();
        while !read.ends_with(text.as_bytes()) {
            read.push(within(text, self.0.read_u8()).await.unwrap());
        }
    }

    /// Waits for the gateway to close or reset the connection, and returns what came first.
    pub async fn rest(&mut self) -> String {
        let mut rest = Vec::new();
        let _reset = within("the connection to end", self.0.read_to_end(&mut rest)).await;
        String::from_utf8_lossy(&rest).into_owned()
    }
}
