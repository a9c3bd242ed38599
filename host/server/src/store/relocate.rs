//! Fills a new store, from a SQLite store that moves to ZooKeeper or from a backup.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use proffer_client::zookeeper::ZkUrl;
use proffer_mesos::v1::MasterInfo;

use super::batch::Changes;
use super::{Backend, Backup, Sqlite, StoreError, WorkDir, ZooKeeper};
use crate::election::{Candidate, ElectionError, Fence};

const SESSION_TIMEOUT: Duration = Duration::from_secs(30);

/// A store was not moved or restored. Nothing has changed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum MoveError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Election(#[from] ElectionError),
    #[error("{0} holds no store: give the --work-dir of the master whose store should move")]
    NoStore(PathBuf),
    #[error("this store is in ZooKeeper already: start its masters with --zk {0}")]
    Moved(String),
    #[error("a master leads at {0}: stop the masters there, or choose another path")]
    Led(ZkUrl),
    #[error("{0} already holds another cluster's store: choose another path")]
    Occupied(ZkUrl),
    #[error("{0} already holds a store: restore to an empty directory, or move that store away")]
    HasStore(PathBuf),
    #[error("it was interrupted: run it again")]
    Interrupted,
}

/// Copies every record in one atomic batch. Gives their number, and where the SQLite store now
/// lies as a backup. After an interruption it can be run again.
pub async fn move_to_zookeeper(
    directory: &Path,
    url: &ZkUrl,
) -> Result<(usize, PathBuf), MoveError> {
    let no_store = || MoveError::NoStore(directory.into());
    if !directory.is_dir() {
        return Err(no_store());
    }
    let work_dir = Arc::new(WorkDir::lock(directory)?);
    if !work_dir.has_store()? {
        return Err(work_dir.noted_url()?.map_or_else(no_store, MoveError::Moved));
    }
    let records = Sqlite::open(work_dir.clone())?.everything()?;
    let count = records.len();
    fill_zookeeper(records, url, Some(work_dir.clone())).await?;
    work_dir.note_zookeeper(url)?;
    Ok((count, work_dir.retire_store()?))
}

/// Makes a store of a backup, in `directory` or else at `url`. It never replaces one.
pub async fn restore(
    backup: Backup,
    directory: &Path,
    url: Option<&ZkUrl>,
) -> Result<(), MoveError> {
    let work_dir = WorkDir::lock(directory)?;
    if work_dir.has_store()? {
        return Err(MoveError::HasStore(directory.into()));
    }
    let Some(url) = url else {
        work_dir.check_for_sqlite()?;
        return Ok(Sqlite::create(&work_dir, backup.records)?);
    };
    // That the directory remembers a store which has vanished is the very reason to restore one.
    fill_zookeeper(backup.records, url, None).await?;
    Ok(work_dir.note_zookeeper(url)?)
}

async fn fill_zookeeper(
    records: Changes,
    url: &ZkUrl,
    work_dir: Option<Arc<WorkDir>>,
) -> Result<(), MoveError> {
    // Standing in the election keeps masters out of the store meanwhile.
    let info = MasterInfo { id: "store-move".into(), ..MasterInfo::default() };
    let mut candidate = Candidate::stand(url, SESSION_TIMEOUT, &info).await?;
    let copied = async {
        if candidate.rival().await?.is_some() {
            return Err(MoveError::Led(url.clone()));
        }
        let fence = candidate.take_office().await?;
        let copied = tokio::task::spawn_blocking(move || copy(records, fence, work_dir.as_deref()));
        copied.await.map_err(|_| MoveError::Interrupted)?
    };
    let copied = copied.await;
    candidate.withdraw().await;
    copied
}

fn copy(records: Changes, fence: Fence, work_dir: Option<&WorkDir>) -> Result<(), MoveError> {
    let url = fence.url.clone();
    let mut target = ZooKeeper::open(fence, work_dir)?;
    match target.everything()? {
        present if present == records => Ok(()),
        present if present.is_empty() => Ok(target.write(records)?),
        _ => Err(MoveError::Occupied(url)),
    }
}
