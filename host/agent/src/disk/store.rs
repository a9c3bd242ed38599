//! The agent's records, in SQLite. Each is a protobuf message of `state::records`.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use prost::Message;
use rusqlite::{Connection, ErrorCode, ffi, params};

use super::WorkDir;
use crate::Error;
use crate::state::{Executor, Key, Records, Task};

/// Raise it only for a change that an older release would misread.
const FORMAT: i64 = 1;

/// How many seconds an agent that starts waits for a reader of its store, such as a backup.
const LOCK_PATIENCE: i32 = 30;

const SCHEMA: &str = "CREATE TABLE records (
    kind TEXT NOT NULL, name TEXT NOT NULL, record BLOB NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (kind, name))";

pub struct Store {
    path: PathBuf,
    connection: Connection,
}

impl Store {
    pub fn open(work_dir: &WorkDir) -> Result<(Store, Records), Error> {
        let path = work_dir.root().join("meta/agent.db");
        let damaged = |cause: &str| Error::Damaged { path: path.clone(), cause: cause.to_owned() };
        if !path.exists() {
            if work_dir.was_used() {
                return Err(damaged("it is missing, though there are sandboxes or volumes"));
            }
            create(&path)?;
        }
        let mut connection = Connection::open(&path).map_err(explain(&path))?;
        connection.busy_handler(Some(wait_for_reader)).map_err(explain(&path))?;
        // With the lock held from the first read, no reader can hold up a later write, and SQLite
        // needs no shared-memory file beside its log.
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE").map_err(explain(&path))?;
        let format = connection.pragma_query_value(None, "user_version", |row| row.get(0));
        match format.map_err(explain(&path))? {
            ..=0 => return Err(damaged("it is empty, or not an agent's")),
            1..=FORMAT => {}
            found => return Err(Error::TooNew { path, found, known: FORMAT }),
        }
        let check = connection.pragma_query_value(None, "quick_check", |row| row.get(0));
        let check: String = check.map_err(explain(&path))?;
        if check != "ok" {
            return Err(damaged(&check));
        }
        connection.execute_batch("PRAGMA journal_mode = WAL").map_err(explain(&path))?;
        let records = read(&connection).map_err(explain(&path))?.map_err(damaged)?;
        if records.identity.info.hostname.is_empty() && work_dir.was_used() {
            return Err(damaged("it does not say which agent it belongs to"));
        }
        Ok((Store { path, connection }, records))
    }

    /// Stores the records that `keys` name, all or none, and deletes those that are gone.
    pub fn save(&mut self, keys: &BTreeSet<Key>, records: &Records) -> Result<(), Error> {
        if keys.is_empty() {
            return Ok(());
        }
        write(&mut self.connection, keys, records).map_err(explain(&self.path))
    }
}

fn wait_for_reader(seconds_waited: i32) -> bool {
    if seconds_waited == 0 {
        tracing::warn!("waiting for another program to close the agent's store");
    }
    std::thread::sleep(Duration::from_secs(1));
    seconds_waited < LOCK_PATIENCE
}

/// Built under another name, so that a store without a format is damaged, never half made.
fn create(path: &Path) -> Result<(), Error> {
    let draft = path.with_extension("new");
    let _ = std::fs::remove_file(&draft);
    let setup = format!("PRAGMA journal_mode = OFF; {SCHEMA}; PRAGMA user_version = {FORMAT}");
    Connection::open(&draft).and_then(|new| new.execute_batch(&setup)).map_err(explain(path))?;
    std::fs::rename(&draft, path).map_err(Error::at(path))
}

fn read(connection: &Connection) -> rusqlite::Result<Result<Records, &'static str>> {
    let mut records = Records::default();
    let mut query = connection.prepare("SELECT kind, record, checksum FROM records")?;
    for row in query.query_map([], |row| row.try_into())? {
        let (kind, bytes, sum): (String, Vec<u8>, u32) = row?;
        if sum != checksum(&bytes) || decode(&kind, &bytes, &mut records).is_none() {
            return Ok(Err("a record cannot be read"));
        }
    }
    if records.tasks.values().any(|task| !records.executors.contains_key(&task.run)) {
        return Ok(Err("a task has no executor"));
    }
    Ok(Ok(records))
}

fn decode(kind: &str, bytes: &[u8], into: &mut Records) -> Option<()> {
    match kind {
        "identity" => into.identity = Message::decode(bytes).ok()?,
        "executor" => {
            let executor = Executor::decode(bytes).ok()?;
            into.executors.insert(executor.run.clone(), executor);
        }
        "task" => {
            let task = Task::decode(bytes).ok()?;
            into.tasks.insert(task.key(), task);
        }
        _ => return None,
    }
    Some(())
}

fn write(connection: &mut Connection, keys: &BTreeSet<Key>, all: &Records) -> rusqlite::Result<()> {
    // Every commit survives the agent's death. A power cut also ends the tasks, so only the
    // agent's id, reservations and volumes are worth waiting for the disk.
    let level = if keys.contains(&Key::Identity) { "FULL" } else { "NORMAL" };
    connection.pragma_update(None, "synchronous", level)?;
    let transaction = connection.transaction()?;
    for key in keys {
        let (kind, name, record) = match key {
            Key::Identity => ("identity", String::new(), Some(all.identity.encode_to_vec())),
            Key::Executor(run) => {
                ("executor", run.clone(), all.executors.get(run).map(Message::encode_to_vec))
            }
            Key::Task(key @ (framework, task)) => {
                ("task", format!("{framework}/{task}"), all.tasks.get(key).map(Task::encode_to_vec))
            }
        };
        match record {
            Some(record) => transaction.execute(
                "REPLACE INTO records VALUES (?, ?, ?, ?)",
                params![kind, name, record, checksum(&record)],
            ),
            None => {
                transaction.execute("DELETE FROM records WHERE kind = ? AND name = ?", (kind, name))
            }
        }?;
    }
    transaction.commit()?;
    if keys.contains(&Key::Identity) {
        // Moves them out of the log, whose loss or damage SQLite would pass over in silence.
        connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
    }
    Ok(())
}

/// SQLite checks its own structure, but not what it is given to hold.
fn checksum(record: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(record);
    crc.sum()
}

fn explain(path: &Path) -> impl FnOnce(rusqlite::Error) -> Error {
    move |error| match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => Error::DiskFull(path.into()),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
            Error::Damaged { path: path.into(), cause: error.to_string() }
        }
        Some(_) => Error::Disk { path: path.into(), cause: io::Error::other(cause(&error)) },
    }
}

fn cause(error: &rusqlite::Error) -> String {
    let code = error.sqlite_error_code().zip(error.sqlite_extended_error_code());
    match (code, getrlimit(Resource::RLIMIT_FSIZE)) {
        (Some((ErrorCode::DatabaseBusy, _)), _) => {
            "another program has it open: start the agent again when that has finished".into()
        }
        // SQLite does not pass on why a write failed.
        (Some((_, ffi::SQLITE_IOERR_WRITE)), Ok((limit, _))) if limit != RLIM_INFINITY => {
            format!("{error}: raise the limit of {limit} bytes on a file's size (ulimit -f)")
        }
        _ => error.to_string(),
    }
}
