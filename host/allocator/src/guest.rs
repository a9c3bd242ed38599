//! What the planner needs of a sandbox. The allocator lays out the records; the runtime runs code.

use proffer_sdk::abi::Span;

/// A policy's module together with its settings.
pub trait Module: Send + Sync {
    /// The settings as a JSON object.
    fn settings(&self) -> &[u8];

    /// A fresh instance, for one round.
    fn instantiate(&self) -> Result<Box<dyn Guest + '_>, Fault>;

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

/// One instance of a module. After any `Err` it is not called again.
pub trait Guest {
    /// Adds at least `bytes` of zeroed memory that the module's own allocator does not know of, and
    /// returns its address, which is not zero and is a multiple of 8.
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault>;

    /// The whole linear memory.
    fn memory(&mut self) -> &mut [u8];

    /// Calls `proffer_begin`. `records` counts the agents, roles and frameworks that are listed, so
    /// that the budget can grow with them.
    fn begin(&mut self, round: u32, records: usize) -> Result<(), Fault>;

    /// The next call is about this many more bytes of data than is usual, and earns the fuel to
    /// read them.
    fn allow_reading(&mut self, bytes: u64);

    /// Calls one of the `proffer_rank_*` exports.
    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault>;

    /// Calls `proffer_filter`, and returns its answer unchecked.
    fn filter(&mut self, offers: Span, verdict: u32) -> Result<u32, Fault>;

    /// The round has been planned before, so what the policy logs would be a repeat.
    fn mute(&mut self) {}

    /// The fuel that the instance has used so far.
    fn fuel_used(&self) -> u64;
}

/// The three things that a policy puts in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ranked {
    Agents,
    Roles,
    Frameworks,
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
