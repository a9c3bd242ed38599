//! Every record of a store as of one moment, in a file.
//!
//! The file is [`MAGIC`], a byte of version, its contents in postcard, and their SHA-256.

use std::time::{Duration, UNIX_EPOCH};

use axum::http::StatusCode;
use proffer_access::{Caller, Need};
use serde::{Deserialize, Serialize};

use super::batch::Changes;
use super::{FORMAT, checksum};
use crate::http::json_error::{JsonError, NoParameters, Parameters};
use crate::http::openapi::{Api, Download};
use crate::policies::{background, in_turn};
use crate::term::Term;

const MAGIC: &[u8] = b"proffer backup\n";
const VERSION: u8 = 1;

const JOURNAL_WAIT: Duration = Duration::from_secs(30);

/// What a store held.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    /// That of the store.
    format: u32,
    /// When it was taken, in seconds since the epoch.
    pub taken: f64,
    pub(super) records: Changes,
}

/// A file cannot be restored.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum BackupError {
    #[error("it is not a backup: `proffer store backup` makes one")]
    NotABackup,
    #[error("it is cut short or damaged: copy it again, or use another backup")]
    Damaged,
    #[error("a later release wrote it: upgrade Proffer")]
    TooNew,
}

impl Backup {
    /// Reads a file, and checks all of it.
    pub fn decode(file: &[u8]) -> Result<Self, BackupError> {
        let rest = file.strip_prefix(MAGIC).ok_or(BackupError::NotABackup)?;
        let (&version, rest) = rest.split_first().ok_or(BackupError::Damaged)?;
        if version > VERSION {
            return Err(BackupError::TooNew);
        }
        let whole = rest
            .split_last_chunk()
            .filter(|(body, sum)| version == VERSION && checksum(&[body]) == **sum);
        let backup: Option<Self> = whole.and_then(|(body, _)| postcard::from_bytes(body).ok());
        match backup.ok_or(BackupError::Damaged)? {
            backup if backup.format > FORMAT => Err(BackupError::TooNew),
            backup => Ok(backup),
        }
    }

    /// How many records it has.
    pub fn record_count(&self) -> usize {
        self.records.len()
    }

    fn encode(&self) -> Vec<u8> {
        let mut file = postcard::to_extend(self, [MAGIC, &[VERSION]].concat())
            .expect("memory takes any write");
        file.extend(checksum(&[&file[MAGIC.len() + 1..]]));
        file
    }
}

pub(crate) fn routes(api: Api) -> Api {
    api.get("/proffer/v1/backup", Need::Operate, take, "Save every record of the store")
}

async fn take(
    term: Term,
    caller: Caller,
    _: Parameters<NoParameters>,
) -> Result<Download, JsonError> {
    // What frameworks and agents have changed is stored a moment after it has happened.
    let stored = async {
        term.engine.call(|_, _| ()).await?;
        term.journal.caught_up().await;
        Ok::<_, JsonError>(())
    };
    let late = "the store is not taking writes, so a backup would lack the latest: the master's log says why";
    let stored = tokio::time::timeout(JOURNAL_WAIT, stored).await;
    stored.map_err(|_| JsonError::new(StatusCode::SERVICE_UNAVAILABLE, late))??;
    let _ = background::catch_up(&term).await;
    let (store, user) = (term.policies.store.clone(), caller.local_user());
    let read = move || {
        let records = store.backend().everything()?;
        let by = caller.principal().map(String::from).or(user.map(|user| user.name()));
        tracing::info!(target: "audit", by, records = records.len(), "backup taken");
        let taken = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        Ok::<_, JsonError>(Backup { format: FORMAT, taken, records }.encode())
    };
    let file = in_turn(&term.policies.explainers, read).await?;
    Ok(Download { name: "proffer.backup".into(), headers: Vec::new(), body: file.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_changed_or_missing_byte_goes_unnoticed() {
        let records = Changes::from([("key".into(), Some(b"value".into()))]);
        let file = Backup { format: FORMAT, taken: 1.5, records: records.clone() }.encode();
        assert_eq!(Backup::decode(&file).unwrap().records, records);
        for at in 0..file.len() {
            let mut changed = file.clone();
            changed[at] ^= 1;
            assert!(
                Backup::decode(&changed).is_err() && Backup::decode(&file[..at]).is_err(),
                "{at}"
            );
        }
        let later = Backup { format: FORMAT + 1, taken: 1.5, records }.encode();
        assert_eq!(Backup::decode(&later).err(), Some(BackupError::TooNew));
    }
}
