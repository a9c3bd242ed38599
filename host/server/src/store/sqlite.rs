//! The store as one SQLite file.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, ffi, params};

use super::batch::Changes;
use super::{Backend, FORMAT, StoreError, WorkDir, checksum};

const FILE_NAME: &str = "proffer.sqlite";
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"PRFR");

/// How long a write waits for a reader, such as a backup.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Sqlite {
    connection: Connection,
    path: PathBuf,
    /// Held for its lock, and dropped after the connection.
    work_dir: Option<Arc<WorkDir>>,
}

impl Sqlite {
    pub fn open(work_dir: Arc<WorkDir>) -> Result<Self, StoreError> {
        if !work_dir.has_store()? {
            Self::create(&work_dir, Changes::new())?;
        }
        let path = work_dir.store().join(FILE_NAME);
        if path.try_exists().is_ok_and(|exists| !exists) {
            return Err(damaged(&path, "the file is missing"));
        }
        work_dir.close_store_to_others();
        let mut store = Self::connect(path, OpenFlags::empty())?;
        store.work_dir = Some(work_dir);
        store.verify()?;
        Ok(store)
    }

    /// The store appears with all of these records, or not at all.
    pub fn create(work_dir: &WorkDir, records: Changes) -> Result<(), StoreError> {
        work_dir.create_store(|directory| {
            let mut store =
                Self::connect(directory.join(FILE_NAME), OpenFlags::SQLITE_OPEN_CREATE)?;
            store.format()?;
            store.write(records)
        })
    }

    pub fn in_memory() -> Result<Self, StoreError> {
        let store = Self::connect(":memory:".into(), OpenFlags::SQLITE_OPEN_CREATE)?;
        store.format()?;
        Ok(store)
    }

    fn connect(path: PathBuf, flags: OpenFlags) -> Result<Self, StoreError> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE;
        let connection =
            Connection::open_with_flags(&path, flags).map_err(|e| explain(&path, e))?;
        let store = Sqlite { connection, path, work_dir: None };
        // Not WAL: there, losing or cutting short a side file silently undoes committed changes.
        store.run(|sql| {
            sql.busy_timeout(LOCK_PATIENCE)?;
            sql.execute_batch("PRAGMA journal_mode=TRUNCATE; PRAGMA synchronous=FULL")
        })?;
        Ok(store)
    }

    fn run<T>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        job(&self.connection).map_err(|error| explain(&self.path, error))
    }

    fn format(&self) -> Result<(), StoreError> {
        self.run(|sql| {
            sql.execute_batch(&format!(
                "BEGIN;
                 PRAGMA application_id = {APPLICATION_ID};
                 PRAGMA user_version = {FORMAT};
                 CREATE TABLE records (
                     key TEXT PRIMARY KEY NOT NULL, checksum BLOB NOT NULL, value BLOB NOT NULL
                 ) STRICT;
                 COMMIT"
            ))
        })
    }

    /// Reads everything once, so that damage stops the master now and not in a rollback.
    fn verify(&self) -> Result<(), StoreError> {
        let number = |name| self.run(|sql| sql.pragma_query_value(None, name, |row| row.get(0)));
        let (application, format): (i64, i64) =
            (number("application_id")?, number("user_version")?);
        if application != i64::from(APPLICATION_ID) {
            return Err(damaged(&self.path, "it is empty, or not a store of Proffer's"));
        }
        if format > i64::from(FORMAT) {
            let place = self.path.display().to_string();
            return Err(StoreError::TooNew { place, found: format as u32 });
        }
        let verdict: String =
            self.run(|sql| sql.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0)))?;
        if verdict != "ok" {
            return Err(damaged(&self.path, &verdict.replace('\n', " ")));
        }
        self.keys("")?.iter().try_for_each(|key| self.get(key).map(drop))
    }
}

impl Backend for Sqlite {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        let found: Option<(Vec<u8>, Vec<u8>)> = self.run(|sql| {
            let mut select = sql.prepare("SELECT checksum, value FROM records WHERE key = ?")?;
            select.query_row([key], |row| row.try_into()).optional()
        })?;
        match found {
            Some((sum, value)) if sum != checksum(&[key.as_bytes(), &value]) => {
                Err(damaged(&self.path, &format!("the record {key:?} fails its checksum")))
            }
            found => Ok(found.map(|(_, value)| value)),
        }
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>, StoreError> {
        self.run(|sql| {
            sql.prepare("SELECT key FROM records WHERE key >= ? ORDER BY key")?
                .query_map([prefix], |row| row.get::<_, String>(0))?
                .take_while(|key| key.as_ref().map_or(true, |key| key.starts_with(prefix)))
                .collect()
        })
    }

    fn write(&mut self, changes: Changes) -> Result<(), StoreError> {
        let written = self.run(|sql| {
            let transaction = sql.unchecked_transaction()?;
            let mut put = sql.prepare("REPLACE INTO records VALUES (?, ?, ?)")?;
            let mut delete = sql.prepare("DELETE FROM records WHERE key = ?")?;
            for (key, value) in &changes {
                match value {
                    Some(value) => {
                        put.execute(params![key, checksum(&[key.as_bytes(), value]), value])
                    }
                    None => delete.execute([key]),
                }?;
            }
            transaction.commit()
        });
        written.map_err(|error| if error.is_fatal() { error.unconfirmed() } else { error })
    }
}

fn explain(path: &Path, error: rusqlite::Error) -> StoreError {
    use ErrorCode::*;
    let place = path.display().to_string();
    // SQLite does not pass on why a write failed.
    if error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_WRITE)
        && let Ok((limit, _)) = getrlimit(Resource::RLIMIT_FSIZE)
        && limit != RLIM_INFINITY
    {
        return StoreError::FileSizeLimit { place, limit };
    }
    match error.sqlite_error_code() {
        Some(DatabaseBusy) => StoreError::Busy { place },
        Some(DiskFull) => StoreError::Full { place },
        // The statements are fixed, so a missing table or a wrong type is the file's fault.
        Some(DatabaseCorrupt | NotADatabase | Unknown) | None => damaged(path, &error.to_string()),
        Some(_) => StoreError::Io { place, cause: error.to_string() },
    }
}

fn damaged(path: &Path, problem: &str) -> StoreError {
    let whole = path.parent().unwrap_or(path).display().to_string();
    StoreError::Damaged { place: path.display().to_string(), whole, problem: problem.into() }
}

#[cfg(test)]
mod tests {
    use super::super::{Batch, Store};
    use super::*;

    #[test]
    fn a_full_disk_is_named_and_loses_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let sqlite = Sqlite::open(WorkDir::lock(directory.path()).unwrap().into()).unwrap();
        // SQLite reports this limit as it does a full disk.
        sqlite.connection.pragma_update(None, "max_page_count", 20).unwrap();
        let store = Store::new(sqlite);
        store.write(Batch::new().put("a", "kept")).unwrap();

        let error = store.write(Batch::new().put("a", "lost").put("b", vec![0; 1 << 20]));
        let error = error.unwrap_err();
        assert!(error.to_string().contains("is full") && !error.is_fatal(), "{error}");
        store.write(Batch::new().put("c", "fits")).unwrap();
        drop(store);

        let store = Store::open(&directory).unwrap();
        assert_eq!(store.keys("").unwrap(), ["a", "c"]);
        assert_eq!(store.get("a").unwrap().unwrap(), b"kept");
    }
}
