//! Where policies are in the store. The store's format version covers these records.

use proffer_rollout::{Entry, State};

use crate::policies::documents::Module;
use crate::store::{Batch, Store, StoreError};

const STATE: &str = "policy/state";
const MODULES: &str = "policy/modules/";

/// How many entries of the history are kept.
pub(super) const MAX_HISTORY: u64 = 10_000;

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

/// Up to `limit` entries, from the revision `newest` backwards.
pub(super) fn read_history(
    store: &Store,
    newest: u64,
    limit: usize,
) -> Result<Vec<Entry>, StoreError> {
    let revisions = (1..=newest).rev().take(limit.min(MAX_HISTORY as usize));
    revisions.filter_map(|revision| store.get_json(&history_key(revision)).transpose()).collect()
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

pub(super) fn delete_module(digest: &str) -> Batch {
    Batch::new().delete(wasm_key(digest)).delete(format!("{MODULES}{digest}"))
}
