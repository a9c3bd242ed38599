//! Sorts the master's outputs into mailboxes and the journal.

use proffer_master::{Connection, Master, Output, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::mailbox::{Outbox, Posted};
use crate::Recorder;
use crate::store::journal::Journal;

pub(super) struct Dispatcher {
    outboxes: FxHashMap<Connection, Outbox>,
    /// Those whose readers have yet to be woken.
    fresh: Vec<Connection>,
    /// The agents' links that the master has been told are congested.
    congested: FxHashSet<Connection>,
    journal: Journal,
    recorder: Option<Recorder>,
}

impl Dispatcher {
    pub fn new(journal: Journal, recorder: Option<Recorder>) -> Self {
        let (outboxes, congested) = Default::default();
        Dispatcher { outboxes, fresh: Vec::new(), congested, journal, recorder }
    }

    pub fn add(&mut self, connection: Connection, outbox: Outbox) {
        self.outboxes.insert(connection, outbox);
    }

    pub fn disconnect(&mut self, master: &mut Master, connection: Connection, now: Time) {
        if self.outboxes.remove(&connection).is_some() {
            master.handle_disconnect(connection, now);
        }
    }

    /// Takes all that the master has to say.
    pub fn collect(&mut self, master: &mut Master, now: Time) {
        while let Some(output) = master.poll_output() {
            match output {
                Output::Offers { to, .. }
                | Output::Scheduler { to, .. }
                | Output::Agent { to, .. }
                | Output::Operator { to, .. } => {
                    let Some(outbox) = self.outboxes.get(&to) else { continue };
                    let is_link = matches!(output, Output::Agent { .. });
                    let posted = outbox.post(output, now);
                    if is_link && outbox.is_congested() && self.congested.insert(to) {
                        master.set_congested(to, true);
                    }
                    match posted {
                        Posted::First => self.fresh.push(to),
                        Posted::Overflow => self.disconnect(master, to, now),
                        Posted::Behind => {}
                    }
                }
                Output::Close(connection) => drop(self.outboxes.remove(&connection)),
                Output::Persist(change) => self.journal.note(*change),
                Output::Observed(observation) => {
                    if let Some(recorder) = &self.recorder {
                        recorder.note(observation);
                    }
                }
            }
        }
    }

    /// Tells the master of the congested links that have drained or closed.
    pub fn review_congestion(&mut self, master: &mut Master) {
        let has_drained =
            |link: &Connection| !self.outboxes.get(link).is_some_and(Outbox::is_congested);
        self.congested.extract_if(has_drained).for_each(|link| master.set_congested(link, false));
    }

    /// If the journal has yet to write the framework on `connection`, gives its key, and keeps offers
    /// from it, since it could not answer them.
    pub fn hold_until_written(
        &self,
        master: &mut Master,
        connection: Connection,
    ) -> Option<String> {
        let key = master.record_key(connection).filter(|key| !self.journal.is_written(key))?;
        master.withhold_offers(connection, true);
        Some(key)
    }

    /// Wakes each reader once, however much it was sent.
    pub fn deliver(&mut self) {
        let outboxes = self.fresh.drain(..).filter_map(|fresh| self.outboxes.get(&fresh));
        outboxes.for_each(Outbox::wake);
    }
}
