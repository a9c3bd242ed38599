//! Sends the answers to a run of pipelined calls in one write.
//!
//! Mesos's scheduler library sends calls without waiting for answers, and a write costs more than
//! most calls do. hyper's `pipeline_flush` would hold any answer for ever behind a stray byte.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

/// Only this answer is held. It has no body, and neither a stream nor an upgrade follows from it.
const ACCEPTED: &[u8] = b"HTTP/1.1 202 ";

const LONGEST_HOLD: Duration = Duration::from_millis(10);
const MAX_HELD_BYTES: usize = 8 << 10;

/// Holds acceptances back while the server has further requests in hand, which it has for as long
/// as it does not read. hyper flushes whenever it is woken, so a timer can end the wait.
pub(crate) struct Batching<S> {
    stream: S,
    held: Vec<u8>,
    deadline: Option<Pin<Box<Sleep>>>,
    awaits_input: bool,
}

impl<S: AsyncWrite + Unpin> Batching<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, held: Vec::new(), deadline: None, awaits_input: false }
    }

    fn poll_release(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.held.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.held))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => drop(self.held.drain(..written)),
            }
        }
        self.deadline = None;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Batching<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, into);
        self.awaits_input = into.filled().len() == before;
        if self.awaits_input && !self.held.is_empty() {
            // A failure shows again in the next flush.
            let _ = self.poll_flush(context);
        }
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batching<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let is_one_acceptance = bytes.starts_with(ACCEPTED) && bytes.ends_with(b"\r\n\r\n");
        let joins_others = !self.awaits_input || !self.held.is_empty();
        if is_one_acceptance && joins_others && self.held.len() + bytes.len() <= MAX_HELD_BYTES {
            self.held.extend_from_slice(bytes);
            return Poll::Ready(Ok(bytes.len()));
        }
        ready!(self.poll_release(context))?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let [only] = parts {
            return self.poll_write(context, only);
        }
        ready!(self.poll_release(context))?;
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.held.is_empty() && !self.awaits_input {
            let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(LONGEST_HOLD)));
            if deadline.as_mut().poll(context).is_pending() {
                return Poll::Ready(Ok(()));
            }
        }
        ready!(self.poll_release(context))?;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_release(context))?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
