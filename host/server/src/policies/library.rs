//! The modules that a master has, stock and stored, by name and by digest. Everything here blocks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::UNIX_EPOCH;

use axum::http::StatusCode;
use proffer_rollout::{LoadedPolicy, PolicyId};
use proffer_runtime::{
    Compiled, Manifest, Runtime, SandboxedChain, Settings, digest, nearest, parse_chain,
};

use super::deferred::Deferred;
use super::{PolicyOptions, exempt, records};
use crate::giving_way;
use crate::http::json_error::JsonError;
use crate::policies::documents::{Choice, Module};
use crate::policies::signing::{SignatureError, TrustedKeys};
use crate::store::Store;

/// How many modules may be uploaded and not removed.
const MAX_MODULES: usize = 256;

/// How much of a digest names a module.
const SHORTEST_DIGEST: usize = 8;

pub(super) struct Library {
    runtime: Runtime,
    store: Store,
    trusted_keys: TrustedKeys,
    /// Digests that need no signature, beside those whose records say so.
    exempt: Vec<String>,
    stock: Vec<(Module, &'static [u8])>,
    stored: Mutex<BTreeMap<String, Module>>,
}

/// A module that is ready to run, and to be stored.
pub(super) struct Loaded {
    pub module: Module,
    pub compiled: Compiled,
    wasm: Vec<u8>,
}

impl Library {
    pub fn open(options: &PolicyOptions, store: Store) -> Result<Self, JsonError> {
        let read = |wasm| Module::read(wasm).map(|module| Module { exempt: true, ..module });
        let stock = options.stock.iter().map(|&(_, wasm)| Ok((read(wasm)?, wasm)));
        let stored = records::read_modules(&store)?.into_iter().map(|it| (it.digest.clone(), it));
        Ok(Self {
            runtime: options.runtime.clone(),
            trusted_keys: options.trusted_keys.clone(),
            exempt: exempt::digests(options, &store)?,
            stock: stock.collect::<Result<_, JsonError>>()?,
            stored: Mutex::new(stored.collect()),
            store,
        })
    }

    /// The stock modules, then the others from the newest. A name means the first that has it, so
    /// no upload can pass for a stock policy.
    pub fn list(&self) -> Vec<Module> {
        let mut stored = self.stored().clone();
        let as_stock = |(module, _): &(Module, _)| Module {
            stock: true,
            ..stored.remove(&module.digest).unwrap_or_else(|| module.clone())
        };
        let mut all: Vec<_> = self.stock.iter().map(as_stock).collect();
        let mut others: Vec<_> = stored.into_values().collect();
        others.sort_by(|a, b| b.stored.unwrap_or(0.0).total_cmp(&a.stored.unwrap_or(0.0)));
        all.append(&mut others);
        all
    }

    pub fn find(&self, name: &str) -> Result<Module, JsonError> {
        let all = self.list();
        if let Some(named) = all.iter().find(|module| module.manifest.name == name) {
            return Ok(named.clone());
        }
        let digits = name.strip_prefix("sha256:").unwrap_or(name).to_ascii_lowercase();
        let matching: Vec<_> =
            all.iter().filter(|module| module.digest.starts_with(&digits)).collect();
        let hint = match matching[..] {
            [module] if digits.len() >= SHORTEST_DIGEST => return Ok(module.clone()),
            [_, ..] => format!(
                "for a digest, give at least {SHORTEST_DIGEST} digits, and enough to tell it apart"
            ),
            [] => match nearest(name, all.iter().map(|module| module.manifest.name.as_str())) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "`proffer policy list` shows those that there are".into(),
            },
        };
        Err(JsonError::new(StatusCode::NOT_FOUND, format!("there is no policy `{name}`; {hint}")))
    }

    /// Compiles a module that an operator names. What was stored before a key was trusted, or
    /// signed by one that no longer is, is refused like an upload.
    pub fn load(&self, name: &str) -> Result<Loaded, JsonError> {
        let module = self.find(name)?;
        self.compile(self.wasm(&module.digest)?, module)
    }

    /// Compiles each link of a chain, checks its settings, and plays the trial rounds.
    pub fn admit(&self, choice: &Choice) -> Result<(Vec<Loaded>, LoadedPolicy), JsonError> {
        let is_digest =
            |name: &str| name.strip_prefix("sha256:").is_some_and(|it| !it.contains([':', '+']));
        let links = parse_chain(&choice.policy, |name| is_digest(name) || self.find(name).is_ok())?;
        let load = |(name, settings)| Ok((self.load(name)?, settings));
        admit(links.into_iter().map(load).collect::<Result<_, JsonError>>()?, &choice.settings)
    }

    /// Compiles an upload.
    pub fn receive(&self, wasm: Vec<u8>, signature: Option<String>) -> Result<Loaded, JsonError> {
        let module = Module::read(&wasm)?;
        let stock = self.stock_wasm(&module.digest).is_some();
        let exempt = stock || self.stored().get(&module.digest).is_some_and(|it| it.exempt);
        self.compile(wasm, Module { signature, stock, exempt, ..module })
    }

    /// Compiles a module that the master was started with, which needs no signature.
    pub fn receive_trusted(&self, wasm: Vec<u8>) -> Result<Loaded, JsonError> {
        let module = Module { exempt: true, ..Module::read(&wasm)? };
        Ok(Loaded { module, compiled: self.runtime.load(&wasm)?, wasm })
    }

    /// Why a stored module would be refused under the keys that are trusted now, if it would.
    pub fn why_untrusted(&self, digest: &str) -> Result<Option<SignatureError>, JsonError> {
        Ok(self.verify(&self.wasm(digest)?, &self.find(&format!("sha256:{digest}"))?).err())
    }

    /// Reads a policy that was admitted before, and refuses one that needs a later release.
    pub fn restore(&self, id: &PolicyId) -> Result<Arc<Deferred>, JsonError> {
        let mut links = Vec::new();
        for link in id.modules() {
            let wasm = self.wasm(&link.digest)?;
            Manifest::read(&wasm)?;
            links.push((wasm, Settings::from(link.settings.clone())));
        }
        let runtime = self.runtime.clone();
        Ok(Deferred::new(move || {
            let links = links.iter().map(|(wasm, settings)| runtime.restore(wasm, settings));
            links.collect::<Result<Vec<_>, _>>().map(SandboxedChain::of)
        }))
    }

    /// Stores an upload, which then is the newest of its name.
    pub fn add(&self, loaded: &Loaded, by: Option<String>) -> Result<Module, JsonError> {
        let stored = self.stored();
        if stored.len() >= MAX_MODULES && !stored.contains_key(&loaded.module.digest) {
            let message = format!(
                "this master stores at most {MAX_MODULES} modules: make room with `proffer policy remove`"
            );
            return Err(JsonError::new(StatusCode::CONFLICT, message));
        }
        drop(stored);
        self.put(&Module { by, ..loaded.module.clone() }, &loaded.wasm)
    }

    /// Stores a module that is about to be used, so that no upgrade can change what a rollback
    /// restores.
    pub fn keep(&self, loaded: &Loaded) -> Result<(), JsonError> {
        self.keep_wasm(&loaded.module, &loaded.wasm)
    }

    /// Keeps the last resort, and gives its id.
    pub fn keep_stock(&self, name: &str) -> Result<Option<PolicyId>, JsonError> {
        let Some((module, wasm)) = self.stock.iter().find(|it| it.0.manifest.name == name) else {
            return Ok(None);
        };
        self.keep_wasm(module, wasm)?;
        Ok(Some(id_of(&module.manifest, &module.digest, &Settings::default())))
    }

    pub fn remove(&self, digest: &str) -> Result<(), JsonError> {
        self.store.write(records::delete_module(digest))?;
        self.stored().remove(digest);
        Ok(())
    }

    fn keep_wasm(&self, module: &Module, wasm: &[u8]) -> Result<(), JsonError> {
        let is_stored = self.stored().contains_key(&module.digest);
        if is_stored { Ok(()) } else { self.put(module, wasm).map(drop) }
    }

    fn put(&self, module: &Module, wasm: &[u8]) -> Result<Module, JsonError> {
        let stored = Some(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
        // What is stock today may not be in the next release.
        let record = Module { stored, stock: false, ..module.clone() };
        self.store.write(records::put_module(&record, wasm.to_vec()))?;
        self.stored().insert(record.digest.clone(), record);
        Ok(Module { stored, ..module.clone() })
    }

    fn compile(&self, wasm: Vec<u8>, module: Module) -> Result<Loaded, JsonError> {
        self.verify(&wasm, &module)?;
        Ok(Loaded { compiled: giving_way(|| self.runtime.load(&wasm))?, module, wasm })
    }

    fn verify(&self, wasm: &[u8], module: &Module) -> Result<(), SignatureError> {
        if module.stock || module.exempt || self.exempt.contains(&module.digest) {
            return Ok(());
        }
        self.trusted_keys.verify(wasm, module.signature.as_deref())
    }

    pub fn wasm(&self, wanted: &str) -> Result<Vec<u8>, JsonError> {
        if let Some(wasm) = self.stock_wasm(wanted) {
            return Ok(wasm.to_vec());
        }
        records::read_wasm(&self.store, wanted)?.filter(|wasm| digest(wasm) == wanted).ok_or_else(
            || {
                let message =
                    format!("the store is damaged: module {wanted} is missing or has changed");
                JsonError::new(StatusCode::INTERNAL_SERVER_ERROR, message)
            },
        )
    }

    fn stock_wasm(&self, digest: &str) -> Option<&'static [u8]> {
        self.stock.iter().find(|(module, _)| module.digest == digest).map(|(_, wasm)| *wasm)
    }

    fn stored(&self) -> MutexGuard<'_, BTreeMap<String, Module>> {
        self.stored.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Checks the settings and plays the trial rounds. Also gives the modules back, to be stored.
pub(super) fn admit(
    links: Vec<(Loaded, Settings)>,
    set: &Settings,
) -> Result<(Vec<Loaded>, LoadedPolicy), JsonError> {
    let compiled = links.iter().map(|(link, settings)| (link.compiled.clone(), settings.clone()));
    let policy = identify(SandboxedChain::admit(compiled.collect(), set)?);
    Ok((links.into_iter().map(|(link, _)| link).collect(), policy))
}

/// A chain with the id that a master would know it by.
pub fn identify(chain: SandboxedChain) -> LoadedPolicy {
    let links = chain.links().map(|it| id_of(it.manifest(), it.digest(), it.checked_settings()));
    LoadedPolicy { id: PolicyId::chain(links.collect()), module: Arc::new(chain) }
}

impl Module {
    /// What a module says of itself. Nothing is compiled or run.
    pub fn read(wasm: &[u8]) -> Result<Self, proffer_runtime::AdmissionError> {
        Ok(Self {
            manifest: Manifest::read(wasm)?,
            digest: digest(wasm),
            size: wasm.len(),
            stock: false,
            exempt: false,
            stored: None,
            by: None,
            signature: None,
        })
    }
}

fn id_of(manifest: &Manifest, digest: &str, settings: &Settings) -> PolicyId {
    PolicyId {
        name: manifest.name.clone(),
        version: manifest.version.clone(),
        digest: digest.into(),
        settings: (**settings).clone().into_iter().collect(),
        ..PolicyId::default()
    }
}
