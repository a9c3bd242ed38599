//! A term's policies: the modules that it has, the rollout's place in the store, and their routes.

pub(crate) mod background;
mod captures;
mod changes;
mod deferred;
mod diagnosis;
pub mod documents;
mod exempt;
mod history;
pub(crate) mod library;
mod modules;
pub(crate) mod records;
mod restore;
pub mod signing;
mod tables;

use std::sync::Arc;

pub(crate) use background::Background;
use library::Library;
pub(crate) use library::Loaded;
pub use library::identify;
use proffer_access::Need;
use proffer_runtime::{Runtime, Settings};
pub(crate) use restore::restore;
use tokio::sync::{Mutex, Semaphore, watch};

use crate::http::openapi::Api;
use crate::policies::signing::TrustedKeys;
use crate::store::Store;

/// Where a master's policies come from.
#[derive(Clone)]
pub struct PolicyOptions {
    /// Compiles and runs them.
    pub runtime: Runtime,
    /// Each stock policy's name and module.
    pub stock: Vec<(&'static str, &'static [u8])>,
    /// The chain to start with when the store is empty: each link's module and settings.
    pub initial: Vec<(Vec<u8>, Settings)>,
    /// Settings that override those.
    pub settings: Settings,
    /// Whether those two were asked for, so that it is worth a warning if the store overrules them.
    pub is_chosen: bool,
    /// Whose signature an uploaded module needs.
    pub trusted_keys: TrustedKeys,
}

pub(crate) struct Policies {
    pub library: Library,
    pub store: Store,
    /// Held during any operator's change, and while the rollout is stored, so that the store sees its states in order.
    pub changing: Mutex<()>,
    /// How many of the operators' changes wait for `changing`.
    pub changes_waiting: watch::Sender<usize>,
    /// Each of these can take a processor for a while, so only a few run at once. Uploads have turns
    /// of their own, since only they can be made to keep the compiler busy.
    compilers: Arc<Semaphore>,
    pub uploaders: Arc<Semaphore>,
    pub explainers: Arc<Semaphore>,
}

pub(crate) fn routes(api: Api) -> Api {
    api.get("/proffer/v1/policy", Need::Read, changes::status, "Show which policy decides")
        .get("/proffer/v1/policy/history", Need::Read, history::list, "List changes, newest first")
        .get("/proffer/v1/policy/capture", Need::Operate, captures::capture, "Capture a round")
        .post("/proffer/v1/policy/activate", Need::Operate, changes::activate, "Activate a policy")
        .post(
            "/proffer/v1/policy/rollback",
            Need::Operate,
            changes::rollback,
            "Return to an earlier policy",
        )
        .post(
            "/proffer/v1/shadow/start",
            Need::Operate,
            changes::start_shadow,
            "Put a policy in shadow",
        )
        .post("/proffer/v1/shadow/stop", Need::Operate, changes::stop_shadow, "End the shadow")
        .post(
            "/proffer/v1/experiment/start",
            Need::Operate,
            changes::start_experiment,
            "Alternate two policies",
        )
        .post(
            "/proffer/v1/experiment/stop",
            Need::Operate,
            changes::stop_experiment,
            "End the experiment",
        )
        .post(
            "/proffer/v1/experiment/promote",
            Need::Operate,
            changes::promote,
            "End the experiment, and activate one of its policies",
        )
        .get("/proffer/v1/data", Need::Read, tables::list, "List data tables")
        .get("/proffer/v1/data/{table}", Need::Read, tables::show, "Show a data table's rows")
        .post("/proffer/v1/data/{table}", Need::Operate, tables::set, "Publish a data table")
        .delete("/proffer/v1/data/{table}", Need::Operate, tables::remove, "Remove a data table")
        .get("/proffer/v1/modules", Need::Read, modules::list, "List modules")
        .post("/proffer/v1/modules", Need::Operate, modules::upload, "Upload a module")
        .post(
            "/proffer/v1/registry/pull",
            Need::Operate,
            modules::pull,
            "Fetch a module from a registry",
        )
        .get(
            "/proffer/v1/modules/{module}",
            Need::Read,
            modules::details,
            "Show a module and its settings",
        )
        .delete("/proffer/v1/modules/{module}", Need::Operate, modules::remove, "Remove a module")
        .get(
            "/proffer/v1/explanation",
            Need::Read,
            diagnosis::explain,
            "Explain why a framework has no offers",
        )
        .get("/proffer/v1/filters", Need::Read, diagnosis::filters, "List decline filters")
        .delete(
            "/proffer/v1/filters",
            Need::Operate,
            diagnosis::clear_filters,
            "Clear a framework's decline filters",
        )
}

/// Does blocking work once it is its turn. The turn lasts until the work ends, even if the client
/// has left.
pub(crate) async fn in_turn<T: Send + 'static>(
    turns: &Arc<Semaphore>,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    let turn = turns.clone().acquire_owned().await;
    crate::blocking(move || (work(), drop(turn)).0).await
}
