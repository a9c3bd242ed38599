//! What can go wrong with a store, each with its cure.

use std::path::PathBuf;

use super::{FORMAT, MAX_KEY, MAX_VALUE};

/// A store cannot be opened, read or written. A `place` is a file or a ZooKeeper URL.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum StoreError {
    #[error("another master is using {0}: stop it, or choose another --work-dir")]
    InUse(PathBuf),
    #[error("cannot use {path}: {cause}. Check --work-dir, its permissions and its free space")]
    WorkDir { path: PathBuf, cause: std::io::Error },
    #[error("the disk that holds {place} is full, so nothing was changed: free some space")]
    Full { place: String },
    #[error(
        "cannot write to {place}, so nothing was changed: \
         raise the limit of {limit} bytes on a file's size (ulimit -f)"
    )]
    FileSizeLimit { place: String, limit: nix::libc::rlim_t },
    #[error(
        "another program, such as a backup, keeps {place} locked, so nothing was changed: \
         try again when it has finished"
    )]
    Busy { place: String },
    #[error("it is unknown whether the change was stored, so look before you repeat it: {0}")]
    Unconfirmed(Box<StoreError>),
    #[error("cannot use the store {place}: {cause}. Check its disk and its permissions")]
    Io { place: String, cause: String },
    #[error(
        "the store {place} is damaged: {problem}. Restore it from a backup, or remove {whole} \
         to start an empty cluster"
    )]
    Damaged { place: String, whole: String, problem: String },
    #[error(
        "the store {place} has format {found}, and this release reads up to format {FORMAT}: \
         run the later release that wrote it"
    )]
    TooNew { place: String, found: u32 },
    #[error("this master no longer leads, so it cannot use the store {place} ({cause})")]
    Deposed { place: String, cause: zookeeper_client::Error },
    #[error(
        "this cluster's store is in ZooKeeper at {url}: give that as --zk, \
         or remove {note} to start an empty cluster"
    )]
    InZooKeeper { url: String, note: PathBuf },
    #[error(
        "ZooKeeper has no store at {url}, though this master has used one at {earlier}: correct \
         --zk or restore ZooKeeper's data, or remove {note} to start an empty cluster"
    )]
    Vanished { url: String, earlier: String, note: PathBuf },
    #[error(
        "{0} holds a store of its own, which --zk would leave behind: \
         move it with `proffer store move`, or choose another --work-dir"
    )]
    NotMoved(PathBuf),
    #[error("the stored record {key:?} cannot be read: {cause}. Did a later release write it?")]
    Record { key: String, cause: serde_json::Error },
    #[error("the record {key:?} cannot be written as JSON: {cause}")]
    Encode { key: String, cause: serde_json::Error },
    #[error(
        "the record {key:?} is too large to store: \
         the limits are {MAX_KEY} bytes for a key and {MAX_VALUE} for a value"
    )]
    TooLarge { key: String },
}

impl StoreError {
    /// Whether the master can no longer trust that the store holds what it believes.
    pub fn is_fatal(&self) -> bool {
        use StoreError::*;
        matches!(self, Damaged { .. } | Io { .. } | Deposed { .. } | Unconfirmed(_))
    }

    /// Whether the store is sound, and only this master's lead has ended.
    pub(crate) fn is_deposed(&self) -> bool {
        match self {
            Self::Unconfirmed(cause) => cause.is_deposed(),
            error => matches!(error, Self::Deposed { .. }),
        }
    }

    /// The same, from a write that may have taken effect.
    pub(super) fn unconfirmed(self) -> Self {
        Self::Unconfirmed(self.into())
    }
}
