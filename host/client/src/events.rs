//! The stream of events that answers a SUBSCRIBE.

use std::marker::PhantomData;
use std::pin::Pin;
use std::time::Duration;

use bytes::BytesMut;
use proffer_mesos::{Encoding, Message, recordio};
use reqwest::Response;
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::Decoder;

use crate::Error;
use crate::error::name;

/// What a master tells a scheduler, or an agent an executor. Dropping this ends the subscription.
pub struct Events<E> {
    response: Response,
    unread: BytesMut,
    /// Resolves once another master leads.
    pub(crate) deposed: Pin<Box<dyn Future<Output = ()> + Send>>,
    /// How long the stream may be quiet.
    pub(crate) silence: Option<Duration>,
    last_heard: Instant,
    event: PhantomData<E>,
}

impl<E: Message> Events<E> {
    pub(crate) fn new(response: Response) -> Self {
        Self {
            response,
            unread: BytesMut::new(),
            deposed: Box::pin(std::future::pending()),
            silence: None,
            last_heard: Instant::now(),
            event: PhantomData,
        }
    }

    /// The next event. After an error, subscribe again. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<E, Error> {
        loop {
            let record = recordio::Decoder::default().decode(&mut self.unread);
            if let Some(record) = record.map_err(|error| self.broken(error))? {
                return Encoding::Protobuf.decode(&record).map_err(|error| self.broken(error));
            }
            let deadline = self.last_heard + self.silence.unwrap_or_default();
            let chunk = tokio::select! {
                biased;
                chunk = self.response.chunk() => chunk.ok().flatten().ok_or("the stream ended"),
                () = &mut self.deposed => Err("another master leads"),
                () = sleep_until(deadline), if self.silence.is_some() => Err("it has fallen silent"),
            };
            let chunk = chunk.map_err(|cause| self.broken(cause))?;
            self.unread.extend_from_slice(&chunk);
            self.last_heard = Instant::now();
        }
    }

    pub(crate) fn broken(&self, cause: impl ToString) -> Error {
        Error::Stream { master: name(self.response.url()), cause: cause.to_string() }
    }
}
