//! The running master: the engine around the state machine, its HTTP APIs and its store.
//!
//! A master listens for its whole life. It serves a cluster only during a *term* of
//! leadership, which starts from the store and shares nothing with any earlier term.

mod api;
mod app;
mod body;
mod cluster;
mod contend;
mod dashboard;
pub mod documents;
pub mod election;
mod engine;
mod failure;
mod journal;
mod lock_file;
mod metrics;
mod openapi;
mod policies;
mod record;
mod refusal;
mod routes;
mod server;
pub mod signing;
pub mod store;
mod term;
mod threads;

pub use contend::Election;
pub use failure::Failure;
pub use policies::PolicyOptions;
pub use record::Recorder;
pub use server::{Error, Options, run};
use threads::{blocking, giving_way};
