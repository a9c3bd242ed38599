//! The policies that a term starts with.

use std::sync::Arc;

use proffer_master::rollout::{Policy, PolicyId, Rollout};
use proffer_runtime::{Runtime, Settings};

use crate::Error;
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
}

pub(crate) fn restore(options: &PolicyOptions, _store: &Store) -> Result<Rollout, Error> {
    let admit = |wasm: &[u8], settings: &Settings| {
        let policy = options.runtime.admit(wasm, settings).map_err(Error::Policy)?;
        let id = PolicyId {
            name: policy.manifest().name.clone(),
            version: policy.manifest().version.clone(),
            digest: policy.digest().to_owned(),
            settings: policy
                .checked_settings()
                .iter()
                .map(|(k, v)| (k.clone(), v.clone()))
                .collect(),
        };
        Ok::<_, Error>(Policy { id, module: Arc::new(policy) })
    };
    let drf = options.stock.iter().find(|(name, _)| *name == "drf");
    let drf = drf.map(|(_, wasm)| admit(wasm, &Settings::default())).transpose()?;
    Ok(Rollout::new(admit(&options.initial, &options.settings)?, drf))
}
