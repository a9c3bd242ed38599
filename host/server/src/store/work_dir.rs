//! A master's own directory.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use proffer_client::zookeeper::ZkUrl;

use super::StoreError;
use crate::store::lock_file;

/// A work directory that no other master can use while this value lives.
#[derive(Debug)]
pub struct WorkDir {
    path: PathBuf,
    _lock: File,
}

impl WorkDir {
    /// Creates the directory if need be, and locks it. The lock ends with the process.
    pub fn lock(path: &Path) -> Result<Self, StoreError> {
        let failed = |cause| StoreError::WorkDir { path: path.into(), cause };
        DirBuilder::new().recursive(true).create(path).map_err(failed)?;
        match lock_file::acquire(&path.join("master.lock")) {
            Ok(lock) => Ok(WorkDir { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(StoreError::InUse(path.into())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }

    /// The directory of the SQLite store.
    pub(super) fn store(&self) -> PathBuf {
        self.path.join("store")
    }

    /// One that was restored from a backup may be open to all, and a reader can hold up writes.
    pub(super) fn close_store_to_others(&self) {
        if let Err(error) = lock_file::close_to_others(&self.store()) {
            tracing::warn!("cannot close {} to other users: {error}", self.store().display());
        }
    }

    pub(super) fn has_store(&self) -> Result<bool, StoreError> {
        self.store().try_exists().map_err(|cause| self.error(cause))
    }

    /// Has `fill` prepare the store's directory under another name. So a store that exists was
    /// once whole, and one that lacks its file or its tables is damaged rather than new.
    pub(super) fn create_store(
        &self,
        fill: impl FnOnce(&Path) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let draft = self.path.join("store.new");
        if draft.exists() {
            std::fs::remove_dir_all(&draft).map_err(|cause| self.error(cause))?;
        }
        DirBuilder::new().mode(0o700).create(&draft).map_err(|cause| self.error(cause))?;
        fill(&draft)?;
        self.rename(&draft, &self.store()).map_err(|cause| self.error(cause))
    }

    /// Keeps the SQLite store as a backup that no master opens.
    pub(super) fn retire_store(&self) -> Result<PathBuf, StoreError> {
        let retired = self.path.join("store.moved");
        self.rename(&self.store(), &retired).map_err(|cause| self.error(cause))?;
        Ok(retired)
    }

    /// The file that says where in ZooKeeper the store is. With it, a forgotten `--zk` or a wiped
    /// ZooKeeper is an error, not an empty cluster.
    fn note(&self) -> PathBuf {
        self.path.join("store-in-zookeeper")
    }

    pub(super) fn noted_url(&self) -> Result<Option<String>, StoreError> {
        match std::fs::read_to_string(self.note()) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(|url| Some(url.trim().into())).map_err(|cause| self.error(cause)),
        }
    }

    pub(super) fn note_zookeeper(&self, url: &ZkUrl) -> Result<(), StoreError> {
        if self.noted_url()? == Some(url.to_string()) {
            return Ok(());
        }
        let draft = self.note().with_extension("new");
        std::fs::write(&draft, format!("{url}\n"))
            .and_then(|()| self.rename(&draft, &self.note()))
            .map_err(|cause| self.error(cause))
    }

    pub(super) fn check_for_sqlite(&self) -> Result<(), StoreError> {
        let moved = |url| Err(StoreError::InZooKeeper { url, note: self.note() });
        self.noted_url()?.map_or(Ok(()), moved)
    }

    /// Fails if a master with `--zk` would leave a SQLite store behind.
    pub fn check_for_zookeeper(&self) -> Result<(), StoreError> {
        if self.has_store()? && self.noted_url()?.is_none() {
            return Err(StoreError::NotMoved(self.path.clone()));
        }
        Ok(())
    }

    pub(super) fn check_for_new_store_at(&self, url: &ZkUrl) -> Result<(), StoreError> {
        let vanished = |earlier| {
            Err(StoreError::Vanished { url: url.to_string(), earlier, note: self.note() })
        };
        self.noted_url()?.map_or(Ok(()), vanished)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        File::open(from)?.sync_all()?;
        std::fs::rename(from, to)?;
        File::open(&self.path)?.sync_all()
    }

    fn error(&self, cause: io::Error) -> StoreError {
        StoreError::WorkDir { path: self.path.clone(), cause }
    }
}
