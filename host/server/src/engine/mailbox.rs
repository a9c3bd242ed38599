//! The bounded queue between the engine and one stream or link. The engine never waits on it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use proffer_master::{Connection, Output, Time};
use prost::Message;
use tokio::sync::Notify;

use super::Engine;

/// How long a peer may take nothing of what waits for it.
pub(crate) const MAX_STALL: Duration = Duration::from_secs(60);

/// About how many bytes are encoded and written at once.
const BURST_BYTES: usize = 256 << 10;

/// An idle queue gives back the rest of the room that a large burst took.
const SLOTS_KEPT: usize = 256;

/// About what an offer takes once encoded.
const OFFER_BYTES: usize = 512;

#[derive(Default)]
struct Mailbox {
    queue: Mutex<Queue>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    outputs: VecDeque<(Output, usize)>,
    bytes: usize,
    /// When the latest input was handled, and how many bytes it caused.
    last_step: (Time, usize),
    /// The most that one input has caused since the queue was empty. It does not count against
    /// the limit, or no framework with very many tasks could reconcile them.
    largest_step: usize,
    /// Set by the first post after the reader last took something.
    ignored_since: Option<Time>,
    closed: bool,
}

impl Mailbox {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn open(connection: Connection, engine: Engine) -> (Outbox, Inbox) {
    let mailbox = Arc::<Mailbox>::default();
    let outbox = Outbox { mailbox: mailbox.clone(), max_bytes: engine.max_backlog };
    (outbox, Inbox { mailbox, connection, engine })
}

/// The engine's end. Dropping it closes the connection after what is queued.
pub(super) struct Outbox {
    mailbox: Arc<Mailbox>,
    max_bytes: usize,
}

pub(super) enum Posted {
    /// The reader may be asleep.
    First,
    Behind,
    /// The reader does not keep up, and all that waited for it has been thrown away.
    Overflow,
}

impl Outbox {
    pub fn post(&self, output: Output, now: Time) -> Posted {
        let bytes = size(&output);
        let mut queue = self.mailbox.queue();
        let ignored_for = now.saturating_sub(*queue.ignored_since.get_or_insert(now));
        if queue.bytes > self.max_bytes + queue.largest_step || ignored_for > MAX_STALL {
            tracing::warn!(
                backlog_bytes = queue.bytes,
                ?ignored_for,
                "dropping a subscriber that does not read its events"
            );
            *queue = Queue::default();
            return Posted::Overflow;
        }
        let step = bytes + if queue.last_step.0 == now { queue.last_step.1 } else { 0 };
        queue.last_step = (now, step);
        queue.largest_step = if queue.bytes == 0 { step } else { step.max(queue.largest_step) };
        queue.bytes += bytes;
        queue.outputs.push_back((output, bytes));
        if queue.outputs.len() == 1 { Posted::First } else { Posted::Behind }
    }

    /// Whether so much waits that the reader should be sent no more than it must.
    pub fn is_congested(&self) -> bool {
        self.mailbox.queue().bytes > self.max_bytes / 4
    }

    pub fn wake(&self) {
        self.mailbox.changed.notify_one();
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.mailbox.queue().closed = true;
        self.wake();
    }
}

/// About how much memory an output holds.
fn size(output: &Output) -> usize {
    match output {
        Output::Offers { offers, .. } => offers.len() * OFFER_BYTES,
        Output::Scheduler { event, .. } => size_of_val(&**event) + event.encoded_len(),
        Output::Agent { message, .. } => size_of_val(&**message) + message.encoded_len(),
        Output::Operator { event, .. } => size_of_val(&**event) + event.encoded_len(),
        Output::Close(_) | Output::Persist(_) | Output::Observed(_) => 0,
    }
}

/// The connection's end.
pub(crate) struct Inbox {
    mailbox: Arc<Mailbox>,
    connection: Connection,
    engine: Engine,
}

impl Inbox {
    pub fn connection(&self) -> Connection {
        self.connection
    }

    /// Waits for outputs. `None` means that the connection should be closed.
    pub async fn burst(&self) -> Option<Vec<Output>> {
        loop {
            let (burst, closed) = self.take();
            if !burst.is_empty() {
                // A master that was frozen may wake with offers queued and another in its place.
                return self.engine.lease.is_held().then_some(burst);
            }
            if closed {
                return None;
            }
            self.mailbox.changed.notified().await;
        }
    }

    fn take(&self) -> (Vec<Output>, bool) {
        let mut queue = self.mailbox.queue();
        let (mut burst, mut taken) = (Vec::new(), 0);
        while taken < BURST_BYTES
            && let Some((output, bytes)) = queue.outputs.pop_front()
        {
            burst.push(output);
            taken += bytes;
        }
        if queue.outputs.is_empty() {
            queue.outputs.shrink_to(SLOTS_KEPT);
        }
        queue.bytes -= taken;
        queue.ignored_since = None;
        (burst, queue.closed)
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        if !self.mailbox.queue().closed {
            self.engine.disconnect(self.connection);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overflows(outbox: &Outbox, seconds: u64) -> bool {
        let event = Output::Scheduler { to: Connection(1), event: Box::default() };
        matches!(outbox.post(event, Time::from_secs(seconds)), Posted::Overflow)
    }

    #[test]
    fn a_reader_that_takes_nothing_is_dropped_however_little_waits() {
        let outbox = Outbox { mailbox: Arc::default(), max_bytes: 1 << 30 };
        let dropped = [100, 130, 160, 161].map(|seconds| overflows(&outbox, seconds));
        assert_eq!(dropped, [false, false, false, true]);
        assert_eq!(outbox.mailbox.queue().bytes, 0);
    }

    #[test]
    fn a_queue_is_congested_long_before_it_overflows() {
        let max_bytes = 40 * size_of::<proffer_mesos::scheduler::Event>();
        let outbox = Outbox { mailbox: Arc::default(), max_bytes };
        let congested = (0..40).position(|_| !overflows(&outbox, 1) && outbox.is_congested());
        assert_eq!(congested, Some(10));
    }

    #[test]
    fn only_the_largest_step_is_excused_from_the_limit() {
        let max_bytes = 10 * size_of::<proffer_mesos::scheduler::Event>();
        let outbox = Outbox { mailbox: Arc::default(), max_bytes };
        assert!(!(0..100).any(|_| overflows(&outbox, 1)));
        assert_eq!((0..100).position(|_| overflows(&outbox, 2)), Some(11));
    }
}
