//! Builds a term's rollout from the store.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use proffer_master::rollout::{Policy, PolicyId, Rollout, State};
use proffer_runtime::{Settings, digest};
use tokio::sync::Semaphore;

use super::deferred::{self, Deferred};
use super::{Library, Policies, PolicyOptions, records};
use crate::failure::Failure;
use crate::store::Store;

/// The policy of last resort.
const STOCK: &str = "drf";

/// Compiles only what decides, so that offers resume soon. The rest follow in the background.
pub(crate) fn restore(
    options: &PolicyOptions,
    store: Store,
) -> Result<(Rollout, Arc<Policies>), Failure> {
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
    let mut modules: Vec<(&PolicyId, Arc<Deferred>)> = Vec::new();
    for id in state.policies().chain(&stock) {
        if modules.iter().all(|(known, _)| *known != id) {
            modules.push((id, library.restore(id)?));
        }
    }
    let find = |id: &PolicyId| modules.iter().find(|(known, _)| *known == id);
    let arms = state.experiment.iter().flat_map(|experiment| [&experiment.a, &experiment.b]);
    for (_, module) in arms.chain([state.deciding()]).filter_map(find) {
        if let Err(refusal) = module.get() {
            // With the last resort, offers go on, and an operator can replace the policy.
            let last_resort = stock.as_ref().and_then(find).map(|(_, module)| module.get());
            last_resort.and_then(Result::ok).ok_or_else(|| refusal.clone())?;
        }
    }
    let named = modules.iter().map(|(id, module)| (id.to_string(), Arc::downgrade(module)));
    tokio::spawn(deferred::compile_all(named.collect(), deferred::FIRST_PAUSE));
    let policy = |(id, module): &(&PolicyId, Arc<Deferred>)| Policy {
        id: (*id).clone(),
        module: module.clone(),
    };
    let loaded = state.policies().filter_map(find).map(policy).collect();
    let stock = stock.as_ref().and_then(find).map(policy);

    let [compilers, explainers] = [(); 2].map(|()| Arc::new(Semaphore::new(1)));
    let policies =
        Arc::new(Policies { library, store, changing: Arc::default(), compilers, explainers });
    tracing::info!(policy = %state.deciding(), digest = state.deciding().digest, "deciding");
    Ok((Rollout::resume(state, loaded, stock), policies))
}

fn is_asked_for(policy: &PolicyId, options: &PolicyOptions) -> bool {
    // As text, since what was typed has no types yet.
    let settings = Settings::from(policy.settings.clone()).to_string();
    policy.digest == digest(&options.initial) && settings == options.settings.to_string()
}

fn first_state(
    options: &PolicyOptions,
    library: &Library,
    store: &Store,
) -> Result<State, Failure> {
    let loaded = library.receive_trusted(options.initial.clone())?;
    let mut rollout = Rollout::new(loaded.admit(&options.settings)?, None);
    rollout.record_start(UNIX_EPOCH.elapsed().unwrap_or_default());
    let (state, history) = rollout.take_unsaved();
    library.keep(&loaded)?;
    store.write(records::put_state(&state, &history))?;
    Ok(state)
}
