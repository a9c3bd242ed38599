//! The running master: the engine around the state machine, its HTTP APIs and its store.
//!
//! A master listens for its whole life. It serves a cluster only during a *term* of
//! leadership, which starts from the store and shares nothing with any earlier term.

mod api;
mod change;
mod cluster;
pub mod cluster_file;
mod dashboard;
pub mod election;
mod engine;
mod http;
mod metrics;
mod policies;
mod server;
pub mod store;
mod tasks;
mod term;
mod threads;

pub use api::legacy::{Legacy, TaskQuery};
pub use cluster::documents as cluster_documents;
pub use cluster::listing::{
    AgentRow, FrameworkRow, Page, ReservationRow, RoleRow, TaskRow, VolumeRow,
};
pub use election::lifecycle::Election;
pub use engine::recorder::Recorder;
pub use http::json_error::JsonError;
pub use policies::{PolicyOptions, documents, identify, signing};
pub use server::{Error, Options, run};
pub use tasks::documents as task_documents;
use threads::{blocking, giving_way};
