//! The running master: the engine around the state machine, its HTTP APIs and its store.
//!
//! A master listens for its whole life. It serves a cluster only during a *term* of
//! leadership, which starts from the store and shares nothing with any earlier term.

mod api;
mod cluster;
mod dashboard;
pub mod election;
mod engine;
mod http;
mod metrics;
mod policies;
mod server;
pub mod store;
mod term;
mod threads;

pub use api::legacy::{Legacy, TaskQuery};
pub use election::lifecycle::Election;
pub use engine::recorder::Recorder;
pub use http::json_error::JsonError;
pub use policies::{PolicyOptions, documents, identify, signing};
pub use server::{Error, Options, run};
use threads::{blocking, giving_way};
