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

pub use contend::Election;
pub use failure::Failure;
pub use policies::PolicyOptions;
pub use record::Recorder;
pub use server::{Error, Options, run};

/// Runs what would hold up one of the network's threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
