//! A term's policies: the modules that it has, the rollout's place in the store, and their routes.

mod background;
mod changes;
mod diagnosis;
mod library;
mod modules;
mod records;
mod restore;

use std::sync::Arc;

pub(crate) use background::Background;
use library::Library;
use proffer_access::{Need, Routes};
use proffer_runtime::{Runtime, Settings};
pub(crate) use restore::restore;
use tokio::sync::{Mutex, Semaphore};

use crate::app::App;
use crate::signing::TrustedKeys;
use crate::store::Store;

/// Where a master's policies come from.
#[derive(Clone)]
pub struct PolicyOptions {
    /// Compiles and runs them.
    pub runtime: Runtime,
    /// Each stock policy's name and module.
    pub stock: Vec<(&'static str, &'static [u8])>,
    /// The module to start with when the store is empty.
    pub initial: Vec<u8>,
    /// Its settings.
    pub settings: Settings,
    /// Whose signature an uploaded module needs.
    pub trusted_keys: TrustedKeys,
}

pub(crate) struct Policies {
    library: Library,
    store: Store,
    /// Held while the rollout is changed or stored, so that the store sees its states in order.
    changing: Arc<Mutex<()>>,
    /// Each of these can take a processor for a while, so they take turns.
    compilers: Arc<Semaphore>,
    explainers: Arc<Semaphore>,
}

pub(crate) fn routes() -> Routes<App> {
    Routes::new()
        .get("/proffer/v1/policy", Need::Read, changes::status)
        .get("/proffer/v1/policy/history", Need::Read, changes::history)
        .post("/proffer/v1/policy/activate", Need::Operate, changes::activate)
        .post("/proffer/v1/policy/rollback", Need::Operate, changes::rollback)
        .post("/proffer/v1/shadow/start", Need::Operate, changes::start_shadow)
        .post("/proffer/v1/shadow/stop", Need::Operate, changes::stop_shadow)
        .post("/proffer/v1/experiment/start", Need::Operate, changes::start_experiment)
        .post("/proffer/v1/experiment/stop", Need::Operate, changes::stop_experiment)
        .post("/proffer/v1/experiment/promote", Need::Operate, changes::promote)
        .get("/proffer/v1/modules", Need::Read, modules::list)
        .post("/proffer/v1/modules", Need::Operate, modules::upload)
        .get("/proffer/v1/modules/{module}", Need::Read, modules::details)
        .delete("/proffer/v1/modules/{module}", Need::Operate, modules::remove)
        .get("/proffer/v1/explanation", Need::Read, diagnosis::explain)
        .get("/proffer/v1/filters", Need::Read, diagnosis::filters)
        .delete("/proffer/v1/filters", Need::Operate, diagnosis::clear_filters)
}

/// Does blocking work once it is its turn. The turn lasts until the work ends, even if the client
/// has left.
async fn in_turn<T: Send + 'static>(
    turns: &Arc<Semaphore>,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let turn = turns.clone().acquire_owned().await;
    crate::blocking(move || (work(), drop(turn)).0).await
}
