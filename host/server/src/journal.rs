//! Writes the master's durable changes to the store, in order and in batches.

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_master::{Change, Record};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

use crate::blocking;
use crate::refusal::Refusal;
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
    Commit(Vec<Change>, oneshot::Sender<Result<(), Refusal>>),
    End,
}

#[derive(Clone)]
pub(crate) struct Journal(mpsc::UnboundedSender<Entry>);

impl Journal {
    /// The task ends after [`Journal::end`], or with an error after which the store is of no use.
    pub fn start(store: Store) -> (Self, JoinHandle<Result<(), StoreError>>) {
        let (journal, entries) = mpsc::unbounded_channel();
        (Journal(journal), tokio::spawn(Writer { store, noted: BTreeMap::new() }.run(entries)))
    }

    /// Writes a change that has already happened, and keeps trying if the store refuses.
    pub fn note(&self, change: Change) {
        let _ = self.0.send(Entry::Note(change));
    }

    /// Writes changes that may happen only once they are durable: all of them, or none.
    pub async fn commit(&self, changes: Vec<Change>) -> Result<(), Refusal> {
        let (reply, written) = oneshot::channel();
        let _ = self.0.send(Entry::Commit(changes, reply));
        written.await.map_err(|_| crate::engine::Stopped)?
    }

    /// Writes what is noted, and stops.
    pub fn end(&self) {
        let _ = self.0.send(Entry::End);
    }
}

struct Writer {
    store: Store,
    /// Not yet written. A key's later change replaces its earlier one, which bounds the backlog.
    noted: BTreeMap<String, Option<Record>>,
}

impl Writer {
    async fn run(mut self, mut entries: mpsc::UnboundedReceiver<Entry>) -> Result<(), StoreError> {
        let mut batch = Vec::new();
        loop {
            let _ = tokio::time::timeout(RETRY_AFTER, entries.recv_many(&mut batch, 1 << 16)).await;
            for entry in batch.drain(..) {
                match entry {
                    Entry::Note(change) => drop(self.noted.insert(change.key, change.record)),
                    Entry::Commit(changes, reply) => {
                        let written = self.commit(changes).await;
                        let _ = reply.send(written.as_ref().copied().map_err(Refusal::from));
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

    async fn commit(&mut self, changes: Vec<Change>) -> Result<(), StoreError> {
        self.write(batch(changes.iter().map(|change| (&change.key, &change.record)))).await?;
        changes.iter().for_each(|change| drop(self.noted.remove(&change.key)));
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), StoreError> {
        while !self.noted.is_empty() {
            self.write(batch(self.noted.iter().take(MAX_CHANGES_AT_ONCE))).await?;
            (0..MAX_CHANGES_AT_ONCE).for_each(|_| drop(self.noted.pop_first()));
        }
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
