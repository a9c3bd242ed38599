//! Write a Proffer offer policy in Rust.
//!
//! A policy is a struct whose fields are its settings. It overrides any of the hooks of
//! [`Policy`]; the rest behave as Mesos does.
//!
//! ```
//! use proffer_sdk::prelude::*;
//!
//! /// Offers an agent only while it has enough memory free.
//! #[derive(Default, serde::Deserialize)]
//! #[serde(default)]
//! struct NeedsMemory {
//!     min_mem: f64, // a policy's fields are its settings: --set min_mem=512
//! }
//!
//! impl Policy for NeedsMemory {
//!     fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
//!         if offer.resources().mem() < self.min_mem {
//!             return Verdict::skip("too little memory");
//!         }
//!         defaults::filter(round, offer)
//!     }
//! }
//!
//! proffer_sdk::export!(NeedsMemory);
//! ```
//!
//! A policy has no clock, files or entropy, and carries only its [`State`] from one round to the next.
//! What it needs to know is in the views: [`Round`], [`Agent`], [`Role`], [`Framework`], [`Offer`] and
//! the operator's [`Table`]s. The [`testing`] module builds them for `cargo test`.

// Lets `settings!` name this crate in its own tests.
#[cfg(test)]
extern crate self as proffer_sdk;

#[doc(hidden)]
pub mod abi;
mod claim;
mod class;
pub mod defaults;
pub mod expect;
#[doc(hidden)]
pub mod guest;
mod macros;
mod memo;
mod policy;
mod rank;
#[doc(hidden)]
#[cfg(not(target_arch = "wasm32"))]
pub mod source;
mod state;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod verdict;
mod views;

pub use claim::Claim;
pub use class::Class;
pub use memo::Memo;
pub use policy::{Policy, require};
pub use rank::Rank;
pub use state::{NextState, State};
pub use verdict::{Rule, Seconds, Verdict};
pub use views::{
    Agent, Calendar, Capability, Count, Framework, HalfLife, Labels, Maintenance, Measured,
    Minimums, Offer, Plan, Resources, Role, Round, Spread, Stage, Table, Task, Usage, Weekday,
};

/// Everything that a policy usually needs.
pub mod prelude {
    pub use std::time::Duration;

    pub use crate::{
        Agent, Capability, Framework, HalfLife, Memo, Offer, Policy, Rank, Resources, Role, Round,
        Stage, Verdict, defaults, require,
    };
}
