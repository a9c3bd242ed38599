//! The master as a state machine: frameworks, agents, offers and tasks, with no I/O and no clock.
//!
//! A driver, which is the live server or the simulator, repeats four steps:
//!
//! 1. Pass on what happened, with [`Master::handle_subscribe`], [`Master::handle_call`],
//!    [`Master::handle_agent_message`], [`Master::handle_disconnect`], and [`Master::prepare`]
//!    followed by [`Master::apply`]. If the driver was held up, [`Master::handle_pause`] comes first.
//! 2. Call [`Master::handle_timeout`] if [`Master::next_deadline`] has come.
//! 3. Take any round that is due from [`Master::poll_round`], have it planned, and give the plan to
//!    [`Master::commit`]. The master runs no policy, and goes on with the other steps meanwhile.
//! 4. Carry out each [`Output`] from [`Master::poll_output`], in order.
//!
//! The same inputs give the same outputs. To read the state, take a [`Snapshot`].

mod agents;
mod config;
mod conversion;
mod counters;
mod durable;
mod eviction;
mod executors;
mod frameworks;
mod gpus;
mod history;
mod limits;
pub mod lookup;
mod maintenance;
mod master;
mod offers;
mod operations;
mod operator;
mod output;
mod packed;
mod pauses;
mod preemption;
pub mod recording;
mod refusal;
pub mod resources;
mod role;
mod rounds;
mod scheduler;
pub mod snapshot;
mod table;
mod tasks;
mod timers;
mod usage;

pub use agents::{AgentAddress, AgentLabels};
pub use config::{Config, Rounds, master_info};
pub use counters::Counters;
pub use durable::{Change, Quota, Record, framework_key};
pub use executors::Executor;
pub use frameworks::{Confinement, DETACHED_LABEL, roles_of};
pub use limits::{Limits, Total, Totals};
pub use maintenance::{Drain, Machines};
pub use master::Master;
pub use offers::{Offer, Recipient, offers_event};
pub use operator::{ChangeKind, NewVolume, Prepared, Query, Reply};
pub use output::{Connection, Observation, Output};
pub use preemption::PreemptionBudget;
pub use proffer_allocator::Time;
pub use refusal::RefusedCall;
pub use role::validate as validate_role;
pub use scheduler::{Caller, validate_call};
pub use snapshot::Snapshot;
pub use tasks::Task;
pub use usage::UsageSaver;
