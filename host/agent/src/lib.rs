//! The agent: runs tasks and executors on Linux, and keeps their sandboxes and volumes.
//!
//! - `state` decides. It has no I/O and no clock: inputs change it and leave effects behind.
//! - `engine` stores what changed and only then carries out the effects, so that after a crash
//!   nothing has happened that the store does not know of.
//! - `process` runs each command under a supervisor, which outlives the agent and holds the command
//!   to its limits. `usage` measures what they all use.
//! - `disk` is the work directory, `link` the connection to the master, and `http` the endpoints.

mod config;
mod disk;
mod engine;
mod error;
mod http;
mod link;
mod machine;
mod process;
mod sandbox_reads;
mod service;
// Public so that seeded runs can drive it beside a master.
#[doc(hidden)]
pub mod state;
mod usage;

pub use config::{Config, Enforcement, HostPath};
pub use disk::write_libmesos;
pub use error::Error;
pub use process::{HELPER_COMMAND, run_helper};
pub use service::{Exit, run};
pub use state::{EXIT_CODE_LABEL, SIGNAL_LABEL};
