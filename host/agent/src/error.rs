//! Why an agent cannot start or go on.

use std::io;
use std::path::{Path, PathBuf};

/// Why an agent cannot start or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("another agent is using {0}: give each agent a --work-dir of its own")]
    InUse(PathBuf),
    #[error(
        "the agent's state in {path} is damaged ({cause}): restore it from a backup, or move \
         the work directory aside to join as a new agent, without its tasks and volumes"
    )]
    Damaged { path: PathBuf, cause: String },
    #[error(
        "{path} was written by a newer Proffer (format {found}; this release reads up to \
         {known}): run that release, or a later one"
    )]
    TooNew { path: PathBuf, found: i64, known: i64 },
    #[error("the disk that holds {0} is full: free some space and start the agent again")]
    DiskFull(PathBuf),
    #[error("cannot use {path}: {cause}")]
    Disk { path: PathBuf, cause: io::Error },
    #[error(
        "--resources was {before} when this agent made the {holding} that it holds: start it with \
         the same resources, end or destroy those, and then change it"
    )]
    ResourcesChanged { before: String, holding: &'static str },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error(transparent)]
    Listen(#[from] proffer_access::ListenError),
    #[error(transparent)]
    Master(#[from] proffer_client::Error),
    #[error("the master refused this agent: {0}")]
    Refused(String),
}

impl Error {
    /// For `map_err` on work with `path`.
    pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
        move |cause| match cause.into() {
            full if full.kind() == io::ErrorKind::StorageFull => Error::DiskFull(path.into()),
            cause => Error::Disk { path: path.into(), cause },
        }
    }

    /// For `map_err` on a request to the operating system.
    pub(crate) fn during<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Error {
        move |cause| Error::System { action, cause: cause.into() }
    }
}
