//! Admits a WebAssembly policy and runs its hooks within limits.
//!
//! A module's bytes become a [`Compiled`] through [`Runtime::load`], and that becomes a [`SandboxedPolicy`]
//! once it has [`Settings`]. The planner makes a fresh instance of a policy for each round.
//! `docs/sandbox.md` says what the sandbox promises, and `docs/abi.md` what a module must do.
//!
//! Loading and admitting block for as long as compiling takes, so keep them off the thread that
//! runs rounds.

mod chain;
mod compiler;
mod engine;
mod error;
mod fuel;
mod imports;
mod inspect;
mod instance;
mod interface;
pub mod limits;
mod log;
mod manifest;
mod memory;
mod policy;
mod runtime;
mod settings;
mod trial;

pub use chain::{SandboxedChain, parse_chain};
pub use compiler::{ChildCompiler, Compiler, compile_for_parent};
pub use engine::{STACK_SIZE, thread};
pub use error::{AdmissionError, nearest};
pub use limits::MAX_MODULE_BYTES;
pub use manifest::Manifest;
pub use policy::{Compiled, SandboxedPolicy};
pub use runtime::{Runtime, digest};
pub use settings::{Kind, Setting, Settings};
pub use trial::{Growth, Trial};
