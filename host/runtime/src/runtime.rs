//! Loads modules, and remembers the last few by digest.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sha2::{Digest, Sha256};

use crate::{AdmissionError, Compiled, Compiler, Manifest, SandboxedPolicy, Settings, engine};

/// How many compiled modules are kept beyond those in use, and how much native code.
const CACHED_MODULES: usize = 32;
const CACHED_BYTES: usize = 256 << 20;

/// A module's identity: its SHA-256, in lowercase hexadecimal.
pub fn digest(wasm: &[u8]) -> String {
    hex::encode(Sha256::digest(wasm))
}

/// Admits policies. Clones share one cache.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    compiler: Compiler,
    /// By digest, a lock that is held while that module is compiled. No module waits for another.
    compiling: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    /// The most recently used first.
    cache: Mutex<VecDeque<Compiled>>,
}

impl Runtime {
    /// A runtime with nothing compiled yet.
    pub fn new(compiler: Compiler) -> Self {
        Self(Arc::new(Shared { compiler, compiling: Mutex::default(), cache: Mutex::default() }))
    }

    /// Checks a module's form, compiles it, and asks what settings it has.
    pub fn load(&self, wasm: &[u8]) -> Result<Compiled, AdmissionError> {
        let manifest = Manifest::read(wasm)?;
        let digest = digest(wasm);
        if let Some(compiled) = self.cached(&digest) {
            return Ok(compiled);
        }
        let turn = self.turn_to_compile(&digest);
        let _turn = lock(&turn);
        if let Some(compiled_meanwhile) = self.cached(&digest) {
            return Ok(compiled_meanwhile);
        }
        let module = self.0.compiler.compile(engine::shared()?, wasm)?;
        let compiled = Compiled::new(&module, manifest, digest, wasm.len())?;
        let mut cache = lock(&self.0.cache);
        cache.push_front(compiled.clone());
        cache.truncate(CACHED_MODULES);
        while cache.iter().map(Compiled::native_size).sum::<usize>() > CACHED_BYTES {
            cache.pop_back();
        }
        Ok(compiled)
    }

    /// [`load`](Self::load), then [`Compiled::admit`].
    pub fn admit(
        &self,
        wasm: &[u8],
        settings: &Settings,
    ) -> Result<SandboxedPolicy, AdmissionError> {
        self.load(wasm)?.admit(settings)
    }

    /// [`load`](Self::load), then [`Compiled::restore`].
    pub fn restore(
        &self,
        wasm: &[u8],
        settings: &Settings,
    ) -> Result<SandboxedPolicy, AdmissionError> {
        Ok(self.load(wasm)?.restore(settings))
    }

    fn turn_to_compile(&self, digest: &str) -> Arc<Mutex<()>> {
        let mut compiling = lock(&self.0.compiling);
        compiling.retain(|_, turn| Arc::strong_count(turn) > 1);
        compiling.entry(digest.into()).or_default().clone()
    }

    fn cached(&self, digest: &str) -> Option<Compiled> {
        let mut cache = lock(&self.0.cache);
        let position = cache.iter().position(|compiled| compiled.digest() == digest)?;
        let compiled = cache.remove(position)?;
        cache.push_front(compiled.clone());
        Some(compiled)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
