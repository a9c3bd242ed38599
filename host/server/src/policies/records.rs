//! Where policies are in the store. The store's format version covers these records.

use std::sync::Arc;

use axum::http::StatusCode;
use proffer_allocator::data::{Data, Table};
use proffer_rollout::{Entry, State};
use proffer_runtime::digest;

use crate::http::json_error::JsonError;
use crate::policies::documents::Module;
use crate::store::{Batch, Store, StoreError};

const STATE: &str = "policy/state";
const MODULES: &str = "policy/modules/";
const TABLES: &str = "policy/tables/";

/// The first byte of a stored table. Postcard follows.
const TABLE_VERSION: u8 = 1;

/// How many entries of the history are kept.
const MAX_HISTORY: u64 = 10_000;

fn history_key(revision: u64) -> String {
    format!("policy/history/{revision:020}")
}

fn wasm_key(digest: &str) -> String {
    format!("modules/{digest}")
}

pub(super) fn read_state(store: &Store) -> Result<Option<State>, StoreError> {
    store.get_json(STATE)
}

pub(super) fn put_state(state: &State, history: &[Entry]) -> Batch {
    history.iter().fold(Batch::new().put_json(STATE, state), |batch, entry| {
        let batch = batch.put_json(history_key(entry.revision), entry);
        match entry.revision.saturating_sub(MAX_HISTORY) {
            0 => batch,
            expired => batch.delete(history_key(expired)),
        }
    })
}

/// The entries that are kept, from the revision `newest` backwards.
pub(super) fn read_history(
    store: &Store,
    newest: u64,
) -> impl Iterator<Item = Result<Entry, StoreError>> {
    let revisions = (1..=newest).rev().take(MAX_HISTORY as usize);
    revisions.filter_map(|revision| store.get_json(&history_key(revision)).transpose())
}

pub(super) fn read_modules(store: &Store) -> Result<Vec<Module>, StoreError> {
    Ok(store.list_json(MODULES)?.into_iter().map(|(_, module)| module).collect())
}

pub(super) fn read_wasm(store: &Store, digest: &str) -> Result<Option<Vec<u8>>, StoreError> {
    store.get(&wasm_key(digest))
}

pub(super) fn put_module(module: &Module, wasm: Vec<u8>) -> Batch {
    let digest = &module.digest;
    Batch::new().put(wasm_key(digest), wasm).put_json(format!("{MODULES}{digest}"), module)
}

pub(crate) fn delete_module(digest: &str) -> Batch {
    Batch::new().delete(wasm_key(digest)).delete(format!("{MODULES}{digest}"))
}

/// A table's digest, and the batch that stores it under that.
pub(crate) fn put_table(table: &Table) -> (String, Batch) {
    let bytes = postcard::to_extend(table, vec![TABLE_VERSION]).expect("memory takes any write");
    let digest = digest(&bytes);
    let batch = Batch::new().put(format!("{TABLES}{digest}"), bytes);
    (digest, batch)
}

/// The tables that a state names.
pub(super) fn read_tables(store: &Store, state: &State) -> Result<Data, JsonError> {
    let mut tables = std::collections::BTreeMap::new();
    for (name, published) in &state.tables {
        let bytes = store.get(&format!("{TABLES}{}", published.digest))?.unwrap_or_default();
        let table = match bytes.split_first().filter(|_| digest(&bytes) == published.digest) {
            Some((&TABLE_VERSION, cells)) => postcard::from_bytes(cells).map_err(|_| "is damaged"),
            Some(_) => Err("was written by a later release: upgrade Proffer"),
            None => Err("is missing or has changed"),
        };
        let failed = |problem| {
            let message = format!("the stored table {name} {problem}");
            JsonError::new(StatusCode::INTERNAL_SERVER_ERROR, message)
        };
        tables.insert(name.clone(), Arc::new(table.map_err(failed)?));
    }
    Ok(Arc::new(tables))
}

/// Deletes each table that the stored state does not name.
pub(crate) fn delete_unused_tables(store: &Store) -> Result<(), StoreError> {
    let Some(state) = read_state(store)? else { return Ok(()) };
    let is_used = |key: &String| state.tables.values().any(|table| key.ends_with(&table.digest));
    let unused = store.keys(TABLES)?.into_iter().filter(|key| !is_used(key));
    store.write(unused.fold(Batch::new(), Batch::delete))
}
