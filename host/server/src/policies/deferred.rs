//! A stored policy that a new term may start without, and compiles in its own time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use proffer_allocator::guest::{Fault, Link, Module};
use proffer_runtime::{AdmissionError, SandboxedChain};

use crate::{blocking, giving_way};

/// The pause before the first retry. It doubles, since a try can take the compiler for minutes.
pub(super) const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

type Compile = dyn Fn() -> Result<SandboxedChain, AdmissionError> + Send + Sync;

pub(super) struct Deferred {
    this: Weak<Self>,
    compile: Box<Compile>,
    /// Whether some thread is making the first try, or has made it.
    is_started: AtomicBool,
    first_try: OnceLock<Result<SandboxedChain, AdmissionError>>,
    retried: OnceLock<SandboxedChain>,
}

impl Deferred {
    pub fn new(
        compile: impl Fn() -> Result<SandboxedChain, AdmissionError> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let compile = Box::new(compile);
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            compile,
            is_started: AtomicBool::new(false),
            first_try: OnceLock::new(),
            retried: OnceLock::new(),
        })
    }

    /// Makes the first try, or waits for it. Nothing waits for a later one.
    fn get(&self) -> Result<&SandboxedChain, &AdmissionError> {
        let first_try = match self.is_started.swap(true, Ordering::Relaxed) {
            true => self.first_try.wait(),
            false => self.first_try.get_or_init(&self.compile),
        };
        first_try.as_ref().or_else(|refusal| self.retried.get().ok_or(refusal))
    }

    fn try_once_more(&self) -> Result<(), AdmissionError> {
        match self.first_try.get() {
            Some(Err(_)) => (self.compile)().map(|policy| drop(self.retried.set(policy))),
            _ => self.get().map(drop).map_err(AdmissionError::clone),
        }
    }
}

impl Module for Deferred {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let uncompiled = |refusal| Fault::Host(format!("its module is not compiled: {refusal}"));
        self.get().map_err(uncompiled)?.instantiate()
    }

    fn prepare(&self) -> bool {
        if !self.is_started.swap(true, Ordering::Relaxed) {
            let this = self.this.clone();
            let compile =
                move || this.upgrade().map(|it| _ = it.first_try.get_or_init(&it.compile));
            if let Err(error) = proffer_runtime::thread("compiler").spawn(compile) {
                let _ = self.first_try.set(Err(AdmissionError::Host(error.to_string())));
            }
        }
        self.first_try.get().is_some()
    }
}

/// Compiles each named module at a low priority, until it succeeds or is no longer in use.
pub(super) async fn compile_all(mut modules: Vec<(String, Weak<Deferred>)>, mut pause: Duration) {
    while !modules.is_empty() {
        for (policy, weak) in std::mem::take(&mut modules) {
            let Some(module) = weak.upgrade() else { continue };
            if let Err(error) = blocking(move || giving_way(|| module.try_once_more())).await {
                tracing::error!(policy, "cannot compile a stored policy, and will retry: {error}");
                modules.push((policy, weak));
            }
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use proffer_runtime::{Compiler, Runtime, Settings};

    use super::*;

    /// Also gives the count of tries.
    fn failing(failures: usize) -> (Arc<Deferred>, Arc<AtomicUsize>) {
        let tries = Arc::new(AtomicUsize::new(0));
        let counted = tries.clone();
        let module = Deferred::new(move || {
            if counted.fetch_add(1, Ordering::SeqCst) < failures {
                return Err(AdmissionError::Host("no memory".into()));
            }
            let wasm = std::fs::read("../../policies/prebuilt/drf.wasm").unwrap();
            let link = Runtime::new(Compiler::InProcess).restore(&wasm, &Settings::default());
            link.map(|link| SandboxedChain::of([link]))
        });
        (module, tries)
    }

    fn compile(module: &Arc<Deferred>) -> impl Future<Output = ()> + use<> {
        compile_all(vec![("drf".into(), Arc::downgrade(module))], Duration::ZERO)
    }

    #[tokio::test]
    async fn a_failed_compile_is_retried_but_not_by_a_round() {
        let (module, tries) = failing(3);
        for _ in 0..2 {
            let fault = module.instantiate().err().unwrap();
            assert_eq!(fault, Fault::Host("its module is not compiled: no memory".into()));
        }
        assert_eq!(tries.load(Ordering::SeqCst), 1);
        compile(&module).await;
        assert!(module.instantiate().is_ok());
        assert_eq!(tries.load(Ordering::SeqCst), 4);
    }

    #[test]
    fn preparing_starts_the_compile_and_does_not_wait_for_it() {
        let (release, held) = std::sync::mpsc::channel::<()>();
        let held = std::sync::Mutex::new(held);
        let module = Deferred::new(move || {
            let _ = held.lock().unwrap().recv();
            Err(AdmissionError::Host("no memory".into()))
        });
        assert!(!module.prepare() && !module.prepare());
        drop(release);
        assert!(module.instantiate().is_err() && module.prepare());
    }

    #[tokio::test]
    async fn retries_end_when_the_module_is_no_longer_in_use() {
        let (module, tries) = failing(usize::MAX);
        let compiling = tokio::spawn(compile(&module));
        while tries.load(Ordering::SeqCst) < 2 {
            tokio::task::yield_now().await;
        }
        drop(module);
        tokio::time::timeout(Duration::from_mins(1), compiling).await.unwrap().unwrap();
    }
}
