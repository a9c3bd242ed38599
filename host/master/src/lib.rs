//! The master as a state machine: frameworks, agents, offers and tasks, with no I/O and no clock.
//!
//! A driver, which is the live server or the simulator, repeats three steps:
//!
//! 1. Pass on what happened, with [`Master::handle_subscribe`], [`Master::handle_call`],
//!    [`Master::handle_agent_message`], [`Master::handle_disconnect`], and [`Master::prepare`]
//!    followed by [`Master::apply`]. If the driver was held up, [`Master::handle_pause`] comes first.
//! 2. Call [`Master::handle_timeout`] if [`Master::next_deadline`] has come. Rounds run only
//!    there, so all that was passed on before shares one round.
//! 3. Carry out each [`Output`] from [`Master::poll_output`], in order.
//!
//! The same inputs give the same outputs. To read the state, take a [`Snapshot`].

mod agents;
mod config;
mod conversion;
mod counters;
mod durable;
mod executors;
pub mod explain;
mod frameworks;
mod history;
mod limits;
mod master;
mod offers;
mod operations;
mod operator;
mod output;
mod packed;
mod pauses;
pub mod recording;
mod refusal;
pub mod resources;
mod role;
pub mod rollout;
mod rounds;
mod scheduler;
pub mod script;
mod snapshot;
mod table;
mod tasks;
mod timers;
mod usage;

pub use agents::AgentAddress;
pub use config::{Config, Rounds, master_info};
pub use counters::Counters;
pub use durable::{Change, Record, framework_key};
pub use limits::{Limits, Total, Totals};
pub use master::Master;
pub use offers::{Offer, offers_event};
pub use operator::{Prepared, Query, Reply};
pub use output::{Connection, Observation, Output};
pub use proffer_allocator::Time;
pub use refusal::Refusal;
pub use role::validate as validate_role;
pub use rollout::Rollout;
pub use scheduler::{Caller, validate_call};
pub use snapshot::{Document, Snapshot, TaskQuery, listing, version};
pub use tasks::Task;
pub use usage::UsageSaver;
