//! Builds a term's rollout from the store.

use std::collections::BTreeMap;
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
    let mut rollout = load(&library, state, stock.as_ref())?;
    // What a change of keys has taken out of play is stored before anyone sees it.
    if rollout.has_unsaved() {
        let (state, history) = rollout.take_unsaved();
        if store.write(records::put_state(&state, &history)).is_err() {
            rollout.return_unsaved(history);
        }
    }

    let [compilers, explainers] = [(); 2].map(|()| Arc::new(Semaphore::new(1)));
    let policies =
        Arc::new(Policies { library, store, changing: Arc::default(), compilers, explainers });
    let deciding = rollout.state().deciding();
    tracing::info!(policy = %deciding, digest = deciding.digest, "deciding");
    Ok((rollout, policies))
}

fn load(library: &Library, state: State, stock: Option<&PolicyId>) -> Result<Rollout, Failure> {
    let mut modules: Vec<(PolicyId, Arc<Deferred>)> = Vec::new();
    let mut untrusted = BTreeMap::new();
    for id in state.policies().chain(stock) {
        if modules.iter().all(|(known, _)| known != id) {
            modules.push((id.clone(), library.restore(id)?));
            if let Some(why) = library.why_untrusted(&id.digest)? {
                tracing::warn!(policy = %id, "a stored policy is no longer trusted: {why}");
                untrusted.insert(id.digest.clone(), why.to_string());
            }
        }
    }
    let loaded = modules.iter().cloned().map(|(id, module)| Policy { id, module });
    let last_resort = loaded.clone().find(|policy| Some(&policy.id) == stock);
    let mut rollout = Rollout::resume(state, loaded.collect(), last_resort);
    rollout.store_decisions_first();
    rollout.distrust(untrusted, UNIX_EPOCH.elapsed().unwrap_or_default());
    modules.retain(|(id, _)| rollout.why_untrusted(id).is_none());
    compile(&modules, rollout.state(), stock)?;
    Ok(rollout)
}

/// Compiles only what decides, so that offers resume soon. The rest follow in the background.
fn compile(
    modules: &[(PolicyId, Arc<Deferred>)],
    state: &State,
    stock: Option<&PolicyId>,
) -> Result<(), Failure> {
    let compile = |id: &PolicyId| Some(modules.iter().find(|(known, _)| known == id)?.1.get());
    let arms = state.experiment.iter().flat_map(|experiment| [&experiment.a, &experiment.b]);
    for refusal in arms.chain([state.deciding()]).filter_map(|id| compile(id)?.err()) {
        // With the last resort, offers go on, and an operator can replace the policy.
        if !matches!(stock.and_then(compile), Some(Ok(_))) {
            return Err(refusal.clone().into());
        }
    }
    let named = modules.iter().map(|(id, module)| (id.to_string(), Arc::downgrade(module)));
    tokio::spawn(deferred::compile_all(named.collect(), deferred::FIRST_PAUSE));
    Ok(())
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
