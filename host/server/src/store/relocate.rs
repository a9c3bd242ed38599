//! Moves a SQLite store to ZooKeeper.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use proffer_client::zookeeper::ZkUrl;
use proffer_mesos::v1::MasterInfo;

use super::batch::Changes;
use super::{Backend, Sqlite, StoreError, WorkDir, ZooKeeper};
use crate::election::{Candidate, ElectionError, Fence};

const SESSION_TIMEOUT: Duration = Duration::from_secs(30);

/// A store was not moved, and is still where it was.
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
    #[error("the move was interrupted: run it again")]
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
    let records = everything(&Sqlite::open(work_dir.clone())?)?;
    let count = records.len();

    // Standing in the election keeps masters out of the store meanwhile.
    let info = MasterInfo { id: "store-move".into(), ..MasterInfo::default() };
    let mut candidate = Candidate::stand(url, SESSION_TIMEOUT, &info).await?;
    let copied = async {
        if candidate.rival().await?.is_some() {
            return Err(MoveError::Led(url.clone()));
        }
        let (fence, work_dir) = (candidate.take_office().await?, work_dir.clone());
        let copied = tokio::task::spawn_blocking(move || copy(records, fence, &work_dir));
        copied.await.map_err(|_| MoveError::Interrupted)?
    };
    let copied = copied.await;
    candidate.withdraw().await;
    copied?;
    work_dir.note_zookeeper(url)?;
    Ok((count, work_dir.retire_store()?))
}

fn copy(records: Changes, fence: Fence, work_dir: &WorkDir) -> Result<(), MoveError> {
    let url = fence.url.clone();
    let mut target = ZooKeeper::open(fence, work_dir)?;
    match everything(&target)? {
        present if present == records => Ok(()),
        present if present.is_empty() => Ok(target.write(records)?),
        _ => Err(MoveError::Occupied(url)),
    }
}

fn everything(store: &impl Backend) -> Result<Changes, StoreError> {
    store.keys("")?.into_iter().map(|key| store.get(&key).map(|value| (key, value))).collect()
}
