//! A compiled module, and the policy that it becomes with its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::guest::{Fault, Link, Module};
use wasmtime::InstancePre;

use crate::imports::{self, State};
use crate::instance::Instance;
use crate::limits::DEADLINE;
use crate::log::Log;
use crate::{AdmissionError, Manifest, Setting, Settings, trial};

/// A module that has been checked and compiled. Cheap to clone.
#[derive(Clone)]
pub struct Compiled(Arc<Code>);

struct Code {
    module: InstancePre<State>,
    manifest: Manifest,
    digest: String,
    size: usize,
    declared: Option<Vec<Setting>>,
    log: Arc<Log>,
}

impl Compiled {
    pub(crate) fn new(
        module: &wasmtime::Module,
        manifest: Manifest,
        digest: String,
        size: usize,
    ) -> Result<Self, AdmissionError> {
        let module = imports::linker(module.engine())
            .and_then(|linker| linker.instantiate_pre(module))
            .map_err(|error| AdmissionError::Host(format!("cannot link the module: {error:#}")))?;
        let log = Log::new(&manifest.name);
        let mut instance = Instance::new(&module, log.clone(), DEADLINE)
            .map_err(|fault| AdmissionError::of(fault, AdmissionError::Start))?;
        let declared = instance
            .describe()
            .and_then(|json| json.map(Setting::parse_all).transpose())
            .map_err(|fault| AdmissionError::of(fault, AdmissionError::Describe))?;
        Ok(Self(Arc::new(Code { module, manifest, digest, size, declared, log })))
    }

    /// What the module says of itself.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// See [`digest`](crate::digest).
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    /// The size of the `.wasm` file in bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }

    pub(crate) fn native_size(&self) -> usize {
        let image = self.0.module.module().image_range();
        image.end.addr() - image.start.addr()
    }

    /// The settings that it has, unless it does not export `proffer_describe`.
    pub fn declared(&self) -> Option<&[Setting]> {
        self.0.declared.as_deref()
    }

    /// Checks the settings, gives each its declared type, and plays the trial rounds.
    pub fn admit(&self, settings: &Settings) -> Result<SandboxedPolicy, AdmissionError> {
        let policy = self.configure(settings)?;
        trial::run(&policy, &self.manifest().name).map(|_| policy)
    }

    /// Checks the settings, and gives each its declared type.
    pub(crate) fn configure(&self, settings: &Settings) -> Result<SandboxedPolicy, AdmissionError> {
        Ok(self.restore(&settings.checked(&self.manifest().name, self.declared())?))
    }

    /// A policy that was admitted before, from its [`SandboxedPolicy::checked_settings`]. Nothing is checked
    /// again, so that a stricter release cannot lock out what an earlier one stored.
    pub fn restore(&self, settings: &Settings) -> SandboxedPolicy {
        SandboxedPolicy {
            compiled: self.clone(),
            json: settings.to_json().into(),
            settings: Arc::new(settings.clone()),
            deadline: DEADLINE,
        }
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.manifest().name, self.digest())
    }
}

/// A module with its settings, ready to decide rounds. Cheap to clone.
#[derive(Clone, Debug)]
pub struct SandboxedPolicy {
    compiled: Compiled,
    settings: Arc<Settings>,
    json: Arc<str>,
    deadline: Duration,
}

impl SandboxedPolicy {
    /// Its module.
    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }

    /// What its module says of itself.
    pub fn manifest(&self) -> &Manifest {
        self.compiled.manifest()
    }

    /// The digest of its module.
    pub fn digest(&self) -> &str {
        self.compiled.digest()
    }

    /// Its settings, each with its declared type.
    pub fn checked_settings(&self) -> &Settings {
        &self.settings
    }

    /// The same policy with another limit on the time of a round than [`DEADLINE`].
    #[must_use]
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }
}

impl Module for SandboxedPolicy {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let code = &self.compiled.0;
        let guest = Box::new(Instance::new(&code.module, code.log.clone(), self.deadline)?);
        Ok(vec![Link { name: &code.manifest.name, settings: self.json.as_bytes(), guest }])
    }
}
