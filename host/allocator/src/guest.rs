//! What the planner needs of a sandbox. The allocator lays out the records; the runtime runs code.

use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

pub use proffer_sdk::abi::Ranked;
use proffer_sdk::abi::Span;
pub use proffer_sdk::guest::Host;

/// The most links in a chain.
pub const MAX_LINKS: usize = 8;

/// A policy's code together with its settings.
pub trait Module: Send + Sync {
    /// A fresh instance of each link, for one round. There is at least one.
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault>;

    /// Says whether [`Self::instantiate`] would answer at once. If not, the compiling that it would
    /// wait for is started on another thread.
    fn prepare(&self) -> bool {
        true
    }

    /// Whether it must be given every agent from the start, because it cannot ask for them.
    fn needs_all_agents(&self) -> bool {
        false
    }
}

/// One module of a chain, for one round.
pub struct Link<'a> {
    /// The module's name.
    pub name: &'a str,
    /// Its settings, as a JSON object.
    pub settings: &'a [u8],
    /// Its instance.
    pub guest: Box<dyn Guest + 'a>,
}

impl<'a> Link<'a> {
    /// The same link, with something that stands between the planner and its instance.
    pub fn wrap<G: Guest + 'a>(self, wrap: impl FnOnce(Box<dyn Guest + 'a>) -> G) -> Self {
        Self { guest: Box::new(wrap(self.guest)), ..self }
    }
}

/// Policies that decide together, the first with the first word.
#[derive(Clone, Debug)]
pub struct Chain<M = Arc<dyn Module>>(pub Vec<M>);

impl<M: Deref<Target: Module> + Send + Sync> Module for Chain<M> {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let mut links = Vec::with_capacity(self.0.len());
        for module in &self.0 {
            links.append(&mut module.instantiate()?);
        }
        Ok(links)
    }

    fn prepare(&self) -> bool {
        self.0.iter().filter(|module| !module.prepare()).count() == 0
    }

    fn needs_all_agents(&self) -> bool {
        self.0.iter().any(|module| module.needs_all_agents())
    }
}

/// One instance of a module. After any `Err` it is not called again.
pub trait Guest {
    /// Adds at least `bytes` of zeroed memory at the end, which the module's own allocator does not
    /// know of, and returns its address, which is not zero and is a multiple of 8.
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault>;

    /// The whole linear memory.
    fn memory(&mut self) -> &mut [u8];

    /// Calls `proffer_begin`, and gives the [bits](Ranked::bit) of the hooks that the module does not
    /// export. `records` counts the agents, roles and frameworks that are listed, so that the budget
    /// can grow with them.
    fn begin(&mut self, round: u32, records: usize, host: Rc<dyn Host>) -> Result<u32, Fault>;

    /// The next call is about this many more bytes of data than is usual, and earns the fuel to
    /// read them.
    fn allow_reading(&mut self, bytes: u64);

    /// Calls one of the `proffer_rank_*` or `proffer_classify_*` exports.
    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault>;

    /// Calls `proffer_filter`, and returns its answer unchecked.
    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault>;

    /// Calls `proffer_remember`, about a plan that lists this many offers and agents.
    fn remember(&mut self, plan: u32, items: u32) -> Result<(), Fault>;

    /// The round has been planned before, so what the policy logs would be a repeat.
    fn mute(&mut self) {}

    /// The fuel that the instance has used so far.
    fn fuel_used(&self) -> u64;
}

/// Why a round has no plan. Texts are bounded and free of control characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It looped, or did too much work.
    #[error("it ran out of fuel: look for an endless loop, or do less work in each hook")]
    OutOfFuel,
    /// It had fuel left, but took too much of the processor's time.
    #[error("it missed its deadline")]
    Deadline,
    /// It gave a plan, but used far more fuel for it than a policy needs.
    #[error(
        "it is slow: it used {fuel} fuel for {questions} questions, and a round of that size may \
         use {allowed}. Do less work in each hook"
    )]
    #[allow(missing_docs)]
    Slow { fuel: u64, questions: u64, allowed: u64 },
    /// It asked for more memory than a module may have.
    #[error("it asked for more than its {0} MiB of memory")]
    OutOfMemory(u32),
    /// It panicked or refused its settings, in its own words.
    #[error("{0}")]
    Failed(String),
    /// WebAssembly stopped it: a bad pointer, a full stack, `unreachable`.
    #[error("it trapped: {0}")]
    Trap(String),
    /// It answered something that makes no sense.
    #[error("it gave a bad answer: {0}")]
    BadAnswer(String),
    /// It called `need_all_agents`. The planner starts again, so callers never see this.
    #[error("it asked for all agents although it had them")]
    NeedsAllAgents,
    /// The host could not make an instance, which is not the policy's fault.
    #[error("the host could not run it: {0}")]
    Host(String),
    /// The plan is no longer wanted.
    #[error("the round was cancelled")]
    Cancelled,
}

impl Fault {
    /// The [`kind`](Self::kind) of a fault that says nothing about the policy.
    pub const HOST: &str = "host";

    /// The [`kind`](Self::kind) of the one fault that does not cost a round its plan.
    pub const SLOW: &str = "slow";

    /// Every value of [`Self::kind`].
    pub const KINDS: [&str; 8] =
        ["fuel", "deadline", Self::SLOW, "memory", "panic", "trap", "answer", Self::HOST];

    /// A short, fixed name, for metrics and JSON.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::OutOfFuel => "fuel",
            Self::Deadline => "deadline",
            Self::Slow { .. } => Self::SLOW,
            Self::OutOfMemory(_) => "memory",
            Self::Failed(_) => "panic",
            Self::Trap(_) => "trap",
            Self::BadAnswer(_) | Self::NeedsAllAgents => "answer",
            Self::Host(_) | Self::Cancelled => Self::HOST,
        }
    }
}

/// The most bytes of a module's text that the host keeps.
pub const MAX_TEXT: usize = 512;

/// A module's text made safe to log and print: cut short, and with spaces for what is unprintable.
pub fn sanitize_guest_text(text: &[u8]) -> String {
    let kept = String::from_utf8_lossy(&text[..text.len().min(MAX_TEXT)]);
    kept.replace(crate::text::is_unprintable, " ")
}
