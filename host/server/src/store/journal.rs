//! Writes the master's durable changes to the store, in order and in batches.

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_master::{Change, Record};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use crate::blocking;
use crate::http::text_error::TextError;
use crate::store::{Batch, Store, StoreError};

const PREFIX: &str = "master/";

/// Small enough for one ZooKeeper transaction.
const MAX_CHANGES_AT_ONCE: usize = 256;

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// All that an earlier term wrote.
pub(crate) fn restore(store: &Store) -> Result<Vec<Record>, StoreError> {
    Ok(store.list_json(PREFIX)?.into_iter().map(|(_, record)| record).collect())
}

enum Entry {
    Note(Change),
    Commit(Vec<Change>, Batch, oneshot::Sender<Result<(), TextError>>),
    End,
}

#[derive(Clone)]
pub(crate) struct Journal {
    entries: mpsc::UnboundedSender<Entry>,
    unwritten: watch::Sender<Unwritten>,
}

/// The keys with a note that the store lacks, each with the number of its latest.
#[derive(Default)]
struct Unwritten {
    notes: u64,
    /// How many of those are durable.
    written: u64,
    keys: BTreeMap<String, u64>,
}

impl Journal {
    /// The task ends after [`Journal::end`], or with an error after which the store is of no use.
    pub fn start(store: Store) -> (Self, JoinHandle<Result<(), StoreError>>) {
        let (entries, received) = mpsc::unbounded_channel();
        let unwritten = watch::Sender::new(Unwritten::default());
        let writer =
            Writer { store, noted: BTreeMap::new(), notes: 0, unwritten: unwritten.clone() };
        (Journal { entries, unwritten }, tokio::spawn(writer.run(received)))
    }

    /// Writes a change that has already happened, and keeps trying if the store refuses.
    pub fn note(&self, change: Change) {
        // Under the lock, so that the writer counts notes in the same order. It wakes nobody.
        self.unwritten.send_if_modified(|unwritten| {
            unwritten.notes += 1;
            unwritten.keys.insert(change.key.clone(), unwritten.notes);
            let _ = self.entries.send(Entry::Note(change));
            false
        });
    }

    /// Whether every change noted under `key` is durable.
    pub fn is_written(&self, key: &str) -> bool {
        !self.unwritten.borrow().keys.contains_key(key)
    }

    /// Waits for [`Self::is_written`], which after the journal's end may never come.
    pub async fn written(&self, key: &str) {
        let _ = self.unwritten.subscribe().wait_for(|it| !it.keys.contains_key(key)).await;
    }

    /// Waits until all that has been noted so far is durable.
    pub async fn caught_up(&self) {
        let notes = self.unwritten.borrow().notes;
        let _ = self.unwritten.subscribe().wait_for(|it| it.written >= notes).await;
    }

    /// Writes changes that may happen only once they are durable: all of them, or none.
    /// `others` are written with them.
    pub async fn commit(&self, changes: Vec<Change>, others: Batch) -> Result<(), TextError> {
        let (reply, written) = oneshot::channel();
        let _ = self.entries.send(Entry::Commit(changes, others, reply));
        written.await.map_err(|_| crate::engine::Stopped)?
    }

    /// Writes what is noted, and stops.
    pub fn end(&self) {
        let _ = self.entries.send(Entry::End);
    }
}

struct Writer {
    store: Store,
    /// Not yet written. A key's later change replaces its earlier one, which bounds the backlog.
    noted: BTreeMap<String, Option<Record>>,
    /// How many notes it has taken.
    notes: u64,
    unwritten: watch::Sender<Unwritten>,
}

impl Writer {
    async fn run(mut self, mut entries: mpsc::UnboundedReceiver<Entry>) -> Result<(), StoreError> {
        let mut batch = Vec::new();
        loop {
            let _ = tokio::time::timeout(RETRY_AFTER, entries.recv_many(&mut batch, 1 << 16)).await;
            for entry in batch.drain(..) {
                match entry {
                    Entry::Note(change) => {
                        self.notes += 1;
                        self.noted.insert(change.key, change.record);
                    }
                    Entry::Commit(changes, others, reply) => {
                        let written = self.commit(changes, others).await;
                        let _ = reply.send(written.as_ref().copied().map_err(TextError::from));
                        unless_passing(written)?;
                    }
                    Entry::End => return self.finish().await,
                }
            }
            unless_passing(self.flush().await)?;
            if entries.is_closed() && entries.is_empty() {
                return Ok(());
            }
        }
    }

    async fn commit(&mut self, changes: Vec<Change>, others: Batch) -> Result<(), StoreError> {
        self.write(
            batch(changes.iter().map(|change| (&change.key, &change.record))).extend(others),
        )
        .await?;
        changes.iter().for_each(|change| drop(self.noted.remove(&change.key)));
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), StoreError> {
        while !self.noted.is_empty() {
            self.write(batch(self.noted.iter().take(MAX_CHANGES_AT_ONCE))).await?;
            (0..MAX_CHANGES_AT_ONCE).for_each(|_| drop(self.noted.pop_first()));
        }
        self.unwritten.send_modify(|it| {
            it.written = self.notes;
            it.keys.retain(|_, note| *note > self.notes);
        });
        Ok(())
    }

    /// Outlasts a backup, since what is noted would otherwise be lost.
    async fn finish(&mut self) -> Result<(), StoreError> {
        loop {
            match self.flush().await {
                Err(StoreError::Busy { place }) => {
                    tracing::warn!("waiting to store the last changes: {place} is locked");
                }
                flushed => return flushed,
            }
        }
    }

    async fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let store = self.store.clone();
        blocking(move || store.write(batch)).await
    }
}

fn batch<'a>(changes: impl Iterator<Item = (&'a String, &'a Option<Record>)>) -> Batch {
    changes.fold(Batch::new(), |batch, (key, record)| match record {
        Some(record) => batch.put_json(format!("{PREFIX}{key}"), record),
        None => batch.delete(format!("{PREFIX}{key}")),
    })
}

/// A full disk may be emptied, so the master goes on offering meanwhile.
fn unless_passing(written: Result<(), StoreError>) -> Result<(), StoreError> {
    match written {
        Err(error) if !error.is_fatal() => {
            tracing::error!("cannot write to the store: {error}");
            Ok(())
        }
        written => written,
    }
}
