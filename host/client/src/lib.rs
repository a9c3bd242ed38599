//! Finds the leading master and talks to it, for the agent and every command.
//!
//! A framework in Rust can use [`driver::SchedulerDriver`] and [`driver::ExecutorDriver`].

mod client;
pub mod driver;
mod error;
mod events;
mod master_url;
pub mod scheduler;
mod timeout;
pub mod zookeeper;

pub use client::{
    Client, Options, credential_from_environment, install_crypto, segment, successful,
};
pub use error::{Error, root_cause};
pub use events::Events;
pub use master_url::{MasterUrl, UrlError};
pub use proffer_access::{Credential, Secret};
pub use reqwest::{Method, StatusCode};
pub use timeout::running_timeout;
