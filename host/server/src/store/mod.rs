//! What a master must not forget: records under keys, changed in atomic, durable batches.
//!
//! Every call blocks. A store that cannot be read whole is an error, never an empty one.

pub(crate) mod backup;
mod batch;
mod error;
pub(crate) mod journal;
pub(crate) mod lock_file;
mod relocate;
mod sqlite;
#[cfg(test)]
mod tests;
mod work_dir;
mod zookeeper;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

pub use backup::{Backup, BackupError};
pub use batch::{Batch, MAX_KEY, MAX_VALUE};
pub use error::StoreError;
pub use relocate::{MoveError, move_to_zookeeper, restore};
use sqlite::Sqlite;
pub use work_dir::WorkDir;
use zookeeper::ZooKeeper;
pub(crate) use zookeeper::note_if_present;

use crate::election::Fence;

/// Raised whenever an earlier release would misread what this one writes.
const FORMAT: u32 = 1;

/// A place that keeps records.
trait Backend: Send {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError>;
    fn keys(&self, prefix: &str) -> Result<Vec<String>, StoreError>;
    fn write(&mut self, changes: batch::Changes) -> Result<(), StoreError>;

    fn everything(&self) -> Result<batch::Changes, StoreError> {
        self.keys("")?.into_iter().map(|key| self.get(&key).map(|value| (key, value))).collect()
    }
}

/// A handle to the store. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Mutex<dyn Backend>>);

impl Store {
    /// Opens the SQLite store in `work_dir`, or creates it. No other master can then use that
    /// directory until the last clone is dropped.
    pub fn open(work_dir: impl AsRef<Path>) -> Result<Self, StoreError> {
        let work_dir = WorkDir::lock(work_dir.as_ref())?;
        work_dir.check_for_sqlite()?;
        Sqlite::open(Arc::new(work_dir)).map(Self::new)
    }

    /// Opens the store in ZooKeeper, or creates it. Only the leader that `fence` names can write.
    pub fn open_zookeeper(fence: Fence, work_dir: &WorkDir) -> Result<Self, StoreError> {
        let url = fence.url.clone();
        let store = ZooKeeper::open(fence, Some(work_dir))?;
        work_dir.note_zookeeper(&url)?;
        Ok(Self::new(store))
    }

    /// A store that ends with the process.
    pub fn in_memory() -> Result<Self, StoreError> {
        Sqlite::in_memory().map(Self::new)
    }

    fn new(backend: impl Backend + 'static) -> Self {
        Store(Arc::new(Mutex::new(backend)))
    }

    fn backend(&self) -> MutexGuard<'_, dyn Backend + 'static> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        self.backend().get(key)
    }

    /// The record under `key`.
    pub fn get_json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, StoreError> {
        self.get(key)?.map(|value| from_json(key, &value)).transpose()
    }

    /// The keys that start with `prefix`, in bytewise order.
    pub fn keys(&self, prefix: &str) -> Result<Vec<String>, StoreError> {
        self.backend().keys(prefix)
    }

    /// The records whose keys start with `prefix`, as of one moment, in the order of their keys.
    pub fn list_json<T: DeserializeOwned>(
        &self,
        prefix: &str,
    ) -> Result<Vec<(String, T)>, StoreError> {
        let backend = self.backend();
        let mut records = Vec::new();
        for key in backend.keys(prefix)? {
            let record = from_json(&key, &backend.get(&key)?.unwrap_or_default())?;
            records.push((key, record));
        }
        Ok(records)
    }

    /// Makes all of the changes durable, or none. An error means none, unless it is
    /// [`StoreError::Unconfirmed`].
    pub fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let changes = batch.into_changes()?;
        if changes.is_empty() { Ok(()) } else { self.backend().write(changes) }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Store(..)")
    }
}

fn from_json<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(value).map_err(|cause| StoreError::Record { key: key.into(), cause })
}

/// Neither SQLite nor a ZooKeeper node notices a changed byte in a value.
fn checksum(parts: &[&[u8]]) -> [u8; 32] {
    use sha2::{Digest, Sha256};
    parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize().into()
}
