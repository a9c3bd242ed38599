//! The modules that a master has, stock and stored, by name and by digest. Everything here blocks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::UNIX_EPOCH;

use axum::http::StatusCode;
use proffer_registry::{Artifact, Reference};
use proffer_rollout::{LoadedPolicy, PolicyId};
use proffer_runtime::{
    Compiled, MAX_MODULE_BYTES, Manifest, Runtime, SandboxedChain, Settings, digest, nearest,
    parse_chain,
};

use super::deferred::Deferred;
use super::{PolicyOptions, exempt, records};
use crate::giving_way;
use crate::http::json_error::JsonError;
use crate::policies::documents::{Choice, Module};
use crate::policies::signing::{SignatureError, TrustedKeys};
use crate::store::{Batch, Store};

/// How many modules may be uploaded and not removed.
const MAX_MODULES: usize = 256;

/// How much of a digest names a module.
const SHORTEST_DIGEST: usize = 8;

pub(crate) struct Library {
    runtime: Runtime,
    store: Store,
    trusted_keys: TrustedKeys,
    /// Digests that need no signature, beside those whose records say so.
    exempt: Vec<String>,
    stock: Vec<(Module, &'static [u8])>,
    stored: Mutex<BTreeMap<String, Module>>,
}

/// A module that is ready to run, and to be stored.
pub(crate) struct Loaded {
    pub module: Module,
    pub compiled: Compiled,
    /// It has come from outside, and so replaces any record of the same digest.
    pub is_upload: bool,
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

    /// The same, or pulls what `name` refers to in a registry, with this process's own logins.
    pub fn load_or_pull(&self, name: &str) -> Result<Loaded, JsonError> {
        if !name.starts_with(proffer_registry::SCHEME) {
            return self.load(name);
        }
        let pulled = name.parse().and_then(|it| proffer_registry::pull(&it, MAX_MODULE_BYTES));
        let failed = |error| {
            JsonError::new(StatusCode::UNPROCESSABLE_ENTITY, format!("cannot pull {name}: {error}"))
        };
        let (artifact, source) = pulled.map_err(failed)?;
        self.receive(artifact, Some(source.to_string()))
    }

    /// Compiles each link of a chain, checks its settings, and plays the trial rounds.
    pub fn admit(&self, choice: &Choice) -> Result<(Vec<Loaded>, LoadedPolicy), JsonError> {
        let is_digest =
            |name: &str| name.strip_prefix("sha256:").is_some_and(|it| !it.contains([':', '+']));
        let is_policy = |name: &str| {
            is_digest(name) || name.parse::<Reference>().is_ok() || self.find(name).is_ok()
        };
        let links = parse_chain(&choice.policy, is_policy)?;
        let load = |(name, settings)| Ok((self.load_or_pull(name)?, settings));
        admit(links.into_iter().map(load).collect::<Result<_, JsonError>>()?, &choice.settings)
    }

    /// Like [`Self::admit`], for the very modules and settings of a policy, less `unset` and with `set`.
    pub fn admit_again(
        &self,
        id: &PolicyId,
        set: &Settings,
        unset: &[String],
    ) -> Result<(Vec<Loaded>, LoadedPolicy), JsonError> {
        let mut links = id.modules().to_vec();
        for key in unset {
            let holds = |(position, link): (usize, &PolicyId)| {
                let names =
                    [String::new(), format!("{}.", position + 1), format!("{}.", link.name)];
                let mut bare = names.iter().filter_map(|prefix| key.strip_prefix(prefix));
                bare.find(|bare| link.settings.contains_key(*bare)).map(|bare| (position, bare))
            };
            match Vec::from_iter(links.iter().enumerate().filter_map(holds))[..] {
                [(position, bare)] => drop(links[position].settings.remove(bare)),
                [] => return Err(JsonError::bad_request(format!("`{key}` is not set in {id}"))),
                _ => {
                    return Err(JsonError::bad_request(format!(
                        "several links have `{key}` set: name one, as in 1.KEY"
                    )));
                }
            }
        }
        let load = |link: PolicyId| {
            let name = format!("sha256:{}", link.digest);
            let removed =
                format!("the module of {} has been removed: activate its file instead", link.name);
            self.find(&name).map_err(|_| JsonError::new(StatusCode::GONE, removed))?;
            Ok((self.load(&name)?, Settings::from(link.settings)))
        };
        let (modules, mut policy) =
            admit(links.into_iter().map(load).collect::<Result<_, JsonError>>()?, set)?;
        (policy.id.on_fault, policy.id.allow_preemption) = (id.on_fault, id.allow_preemption);
        Ok((modules, policy))
    }

    /// Compiles an upload.
    pub fn receive(
        &self,
        Artifact { wasm, signature }: Artifact,
        source: Option<String>,
    ) -> Result<Loaded, JsonError> {
        let module = Module::read(&wasm)?;
        let stock = self.stock_wasm(&module.digest).is_some();
        let exempt = stock || self.stored().get(&module.digest).is_some_and(|it| it.exempt);
        let loaded = self.compile(wasm, Module { signature, source, stock, exempt, ..module })?;
        Ok(Loaded { is_upload: true, ..loaded })
    }

    /// Compiles a module that the master was started with, which needs no signature.
    pub fn receive_trusted(&self, wasm: Vec<u8>) -> Result<Loaded, JsonError> {
        let module = Module { exempt: true, ..Module::read(&wasm)? };
        Ok(Loaded { module, compiled: self.runtime.load(&wasm)?, wasm, is_upload: false })
    }

    /// Why a stored module would be refused under the keys that are trusted now, if it would.
    pub fn why_untrusted(&self, digest: &str) -> Result<Option<SignatureError>, JsonError> {
        Ok(self.verify(&self.wasm(digest)?, &self.find(&format!("sha256:{digest}"))?).err())
    }

    /// Reads a policy that was admitted before, and refuses one that needs a later release.
    pub(super) fn restore(&self, id: &PolicyId) -> Result<Arc<Deferred>, JsonError> {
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

    /// The batch that stores the modules of a change, and their records for [`Self::update`]. An upload
    /// becomes the newest of its name. A stock module is stored too, so that no upgrade can change what
    /// a rollback restores.
    pub fn stage(&self, modules: Vec<Loaded>) -> Result<(Batch, Vec<Module>), JsonError> {
        let (stored, mut batch, mut staged) = (self.stored(), Batch::new(), Vec::new());
        let mut count = stored.len();
        for Loaded { module, is_upload, wasm, .. } in modules {
            let is_new = !stored.contains_key(&module.digest);
            count += usize::from(is_new);
            if is_upload && is_new && count > MAX_MODULES {
                let message = format!(
                    "this master stores at most {MAX_MODULES} modules: make room with `proffer policy remove`"
                );
                return Err(JsonError::new(StatusCode::CONFLICT, message));
            } else if is_upload || is_new {
                let record = module.into_record();
                batch = batch.extend(records::put_module(&record, wasm));
                staged.push(record);
            }
        }
        Ok((batch, staged))
    }

    /// The store now has these modules, and no longer has that one.
    pub fn update(&self, added: Vec<Module>, removed: Option<&str>) {
        let mut stored = self.stored();
        stored.extend(added.into_iter().map(|module| (module.digest.clone(), module)));
        removed.map(|digest| stored.remove(digest));
    }

    /// Stores a module that the master starts with.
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

    fn keep_wasm(&self, module: &Module, wasm: &[u8]) -> Result<(), JsonError> {
        if !self.stored().contains_key(&module.digest) {
            let record = module.clone().into_record();
            self.store.write(records::put_module(&record, wasm.to_vec()))?;
            self.update(vec![record], None);
        }
        Ok(())
    }

    fn compile(&self, wasm: Vec<u8>, module: Module) -> Result<Loaded, JsonError> {
        self.verify(&wasm, &module)?;
        Ok(Loaded {
            compiled: giving_way(|| self.runtime.load(&wasm))?,
            module,
            wasm,
            is_upload: false,
        })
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
pub(crate) fn admit(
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
            source: None,
        })
    }

    /// What is stock today may not be in the next release.
    fn into_record(self) -> Self {
        let stored = Some(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
        Self { stored, stock: false, ..self }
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
