//! A framework's calls, on one connection. As in Mesos's own scheduler library, a call does not wait
//! for the answer to the one before. With a general HTTP client, the load would take nearly as much
//! processor time as the master.

use std::collections::VecDeque;
use std::io::Write;
use std::net::SocketAddr;

use bytes::{Buf, BufMut, BytesMut};
use proffer_client::scheduler::{PATH, STREAM_ID};
use proffer_mesos::Encoding;
use proffer_mesos::scheduler::Call;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::LoadError;

const ACCEPTED: u16 = 202;

/// Each call carries a `T`, which comes back when the master has accepted it.
pub(super) struct Pipeline<T> {
    master: SocketAddr,
    /// Opened for the first call, since a master closes a connection that starts with silence.
    socket: Option<TcpStream>,
    /// What every request starts with, up to its length.
    head: Vec<u8>,
    unsent: BytesMut,
    unread: BytesMut,
    unanswered: VecDeque<T>,
}

impl<T> Pipeline<T> {
    pub fn new(master: SocketAddr, stream_id: &[u8]) -> Self {
        let media_type = Encoding::Protobuf.media_type();
        let head = format!(
            "POST {PATH} HTTP/1.1\r\nHost: {master}\r\nContent-Type: {media_type}\r\n{STREAM_ID}: "
        );
        Self {
            master,
            socket: None,
            head: [head.as_bytes(), stream_id, b"\r\nContent-Length: "].concat(),
            unsent: BytesMut::new(),
            unread: BytesMut::with_capacity(4096),
            unanswered: VecDeque::new(),
        }
    }

    pub async fn queue(&mut self, call: &Call, note: T) -> Result<(), LoadError> {
        if self.socket.is_none() {
            let socket = TcpStream::connect(self.master).await.map_err(LoadError::broken)?;
            self.socket.insert(socket).set_nodelay(true).map_err(LoadError::broken)?;
        }
        let body = Encoding::Protobuf.encode(call);
        self.unsent.put_slice(&self.head);
        let _ = write!((&mut self.unsent).writer(), "{}\r\n\r\n", body.len());
        self.unsent.put_slice(&body);
        self.unanswered.push_back(note);
        Ok(())
    }

    /// Sends what is queued until the oldest call is accepted. Cancelling this loses nothing.
    pub async fn accepted(&mut self) -> Result<T, LoadError> {
        let Some(socket) = &mut self.socket else { return std::future::pending().await };
        while !take_answer(&mut self.unread)? {
            let (mut reader, mut writer) = socket.split();
            let moved = tokio::select! {
                biased;
                sent = writer.write_buf(&mut self.unsent), if !self.unsent.is_empty() => sent,
                read = reader.read_buf(&mut self.unread) => read,
            };
            if moved.map_err(LoadError::broken)? == 0 {
                return Err(LoadError::broken("a framework's connection was closed"));
            }
        }
        self.unanswered.pop_front().ok_or_else(|| LoadError::broken("it answered no call"))
    }
}

/// Says whether a whole answer was there. An acceptance has no body, and any other ends the run.
fn take_answer(unread: &mut BytesMut) -> Result<bool, LoadError> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut answer = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(length) = answer.parse(unread).map_err(LoadError::broken)?
    else {
        return Ok(false);
    };
    if let Some(status) = answer.code.filter(|status| *status != ACCEPTED) {
        return Err(LoadError::CallRefused(status));
    }
    unread.advance(length);
    Ok(true)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn nothing_connects_before_the_first_call() {
        let master = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        master.set_nonblocking(true).unwrap();
        let mut calls = Pipeline::new(master.local_addr().unwrap(), b"stream");
        assert!(calls.accepted().now_or_never().is_none());
        assert!(master.accept().is_err());
        calls.queue(&Call::default(), ()).await.unwrap();
        master.set_nonblocking(false).unwrap();
        master.accept().unwrap();
    }

    #[test]
    fn only_a_whole_acceptance_counts() {
        let accepted = "HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n";
        let mut unread = BytesMut::from(format!("{accepted}HTTP/1.1 403 Forb").as_str());
        assert!(take_answer(&mut unread).unwrap());
        assert!(!take_answer(&mut unread).unwrap());
        unread.put_slice(b"idden\r\n\r\n");
        assert!(matches!(take_answer(&mut unread), Err(LoadError::CallRefused(403))));
    }
}
