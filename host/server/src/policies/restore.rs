//! Builds a term's rollout from the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use proffer_rollout::{LoadedPolicy, PolicyId, Rollout, State};
use proffer_runtime::{Settings, digest};
use tokio::sync::Semaphore;

use super::deferred::{self, Deferred};
use super::{Library, Policies, PolicyOptions, records};
use crate::http::json_error::JsonError;
use crate::store::Store;

/// The policy of last resort.
const STOCK: &str = "drf";

/// How many uploads are compiled at once, and how many stored modules.
const COMPILERS: usize = 4;

pub(crate) fn restore(
    options: &PolicyOptions,
    store: Store,
) -> Result<(Rollout, Arc<Policies>), JsonError> {
    let library = Library::open(options, store.clone())?;
    let state = match records::read_state(&store)? {
        Some(state) => {
            if options.is_chosen && !is_asked_for(&state.active, options) {
                tracing::warn!(
                    "--policy and --set are ignored, since the store has a policy: \
                     to change it, use `proffer policy activate`"
                );
            }
            state
        }
        None => first_state(options, &library, &store)?,
    };
    let stock = library.keep_stock(STOCK)?;
    let data = records::read_tables(&store, &state)?;
    let mut rollout = load(&library, state, stock.as_ref())?.with_data(data);
    // What a change of keys has taken out of play is stored before anyone sees it.
    if rollout.has_unsaved() {
        let (state, history) = rollout.take_unsaved();
        if store.write(records::put_state(&state, &history)).is_err() {
            rollout.return_unsaved(history);
        }
    }

    let [compilers, uploaders, explainers] =
        [COMPILERS, COMPILERS, 1].map(|turns| Semaphore::new(turns).into());
    let (changing, changes_waiting) = Default::default();
    let policies = Arc::new(Policies {
        library,
        store,
        changing,
        changes_waiting,
        compilers,
        uploaders,
        explainers,
    });
    let deciding = rollout.state().deciding();
    tracing::info!(policy = %deciding, digest = deciding.digest, "deciding");
    Ok((rollout, policies))
}

fn load(library: &Library, state: State, stock: Option<&PolicyId>) -> Result<Rollout, JsonError> {
    let mut modules: Vec<(PolicyId, Arc<Deferred>)> = Vec::new();
    let mut untrusted = BTreeMap::new();
    for id in state.policies().chain(stock) {
        if modules.iter().all(|(known, _)| known != id) {
            modules.push((id.clone(), library.restore(id)?));
            for link in id.modules() {
                if let Some(why) = library.why_untrusted(&link.digest)? {
                    tracing::warn!(policy = %link, "a stored policy is no longer trusted: {why}");
                    untrusted.insert(link.digest.clone(), why.to_string());
                }
            }
        }
    }
    let loaded = modules.iter().cloned().map(|(id, module)| LoadedPolicy { id, module });
    let last_resort = loaded.clone().find(|policy| Some(&policy.id) == stock);
    let mut rollout = Rollout::resume(state, loaded.collect(), last_resort);
    rollout.store_decisions_first();
    rollout.distrust(untrusted, UNIX_EPOCH.elapsed().unwrap_or_default());
    modules.retain(|(id, _)| rollout.why_untrusted(id).is_none());
    // What decides is compiled at once, so that offers resume soon. The rest give way to it.
    rollout.deciding().into_iter().for_each(|deciding| _ = deciding.module.prepare());
    let named = modules.iter().map(|(id, module)| (id.to_string(), Arc::downgrade(module)));
    tokio::spawn(deferred::compile_all(named.collect(), deferred::FIRST_PAUSE));
    Ok(rollout)
}

fn is_asked_for(policy: &PolicyId, options: &PolicyOptions) -> bool {
    let is_same = |(link, (wasm, typed)): (&PolicyId, &(Vec<u8>, Settings))| {
        let mut typed = typed.clone();
        typed.extend(options.settings.clone());
        // As text, since what was typed has no types yet.
        link.digest == digest(wasm)
            && Settings::from(link.settings.clone()).to_string() == typed.to_string()
    };
    let links = policy.modules();
    links.len() == options.initial.len() && links.iter().zip(&options.initial).all(is_same)
}

fn first_state(
    options: &PolicyOptions,
    library: &Library,
    store: &Store,
) -> Result<State, JsonError> {
    let receive = |(wasm, settings)| Ok((library.receive_trusted(wasm)?, settings));
    let links = options.initial.iter().cloned().map(receive).collect::<Result<_, JsonError>>()?;
    let (modules, policy) = super::library::admit(links, &options.settings)?;
    let mut rollout = Rollout::new(policy, None);
    rollout.record_start(UNIX_EPOCH.elapsed().unwrap_or_default());
    let (state, history) = rollout.take_unsaved();
    modules.iter().try_for_each(|module| library.keep(module))?;
    store.write(records::put_state(&state, &history))?;
    Ok(state)
}
