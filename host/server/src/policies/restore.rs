//! Builds a term's rollout from the store.

use std::sync::{Arc, OnceLock};
use std::time::UNIX_EPOCH;

use proffer_allocator::guest::{Fault, Guest, Module};
use proffer_master::rollout::{Policy, PolicyId, Rollout, State};
use proffer_runtime::{Settings, digest};
use tokio::sync::Semaphore;

use super::{Library, Policies, PolicyOptions, records};
use crate::failure::Failure;
use crate::giving_way;
use crate::store::Store;

/// The policy of last resort.
const STOCK: &str = "drf";

/// Compiles only what may decide at once, so that offers resume soon. The rest follows on another
/// thread, and operators' changes wait for it.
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
    let arms = state.experiment.iter().flat_map(|experiment| [&experiment.a, &experiment.b]);
    let urgent: Vec<_> = arms.chain([&state.active]).collect();
    let mut later = Vec::new();
    let mut load = |id: &PolicyId| -> Result<_, Failure> {
        let module = Arc::new(Deferred::default());
        match urgent.contains(&id) {
            true => module.compile(&library, id)?,
            false => later.push((id.clone(), module.clone())),
        }
        Ok(Policy { id: id.clone(), module })
    };
    let stock = library.keep_stock(STOCK)?.as_ref().map(&mut load).transpose()?;
    let loaded = state.policies().map(load).collect::<Result<_, _>>()?;

    let [compilers, explainers] = [(); 2].map(|()| Arc::new(Semaphore::new(1)));
    let policies =
        Arc::new(Policies { library, store, changing: Arc::default(), compilers, explainers });
    let (turn, shared) = (policies.changing.clone().blocking_lock_owned(), policies.clone());
    tokio::task::spawn_blocking(move || {
        for (id, module) in later {
            if let Err(error) = giving_way(|| module.compile(&shared.library, &id)) {
                tracing::error!(policy = %id, "cannot load a stored policy: {error}");
            }
        }
        drop(turn);
    });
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

/// A module that may still be compiling.
#[derive(Default)]
struct Deferred(OnceLock<proffer_runtime::Policy>);

impl Deferred {
    fn compile(&self, library: &Library, id: &PolicyId) -> Result<(), Failure> {
        library.restore(id).map(|policy| drop(self.0.set(policy)))
    }
}

impl Module for Deferred {
    fn settings(&self) -> &[u8] {
        self.0.get().map_or(&[], Module::settings)
    }

    fn instantiate(&self) -> Result<Box<dyn Guest + '_>, Fault> {
        self.0
            .get()
            .ok_or_else(|| Fault::Host("its module has not been compiled".into()))?
            .instantiate()
    }
}
