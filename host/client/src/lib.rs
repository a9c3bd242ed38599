//! Finds the leading master and talks to it, for the agent and every command.

mod client;
mod error;
mod master_url;
pub mod scheduler;
mod timeout;
pub mod zookeeper;

pub use client::{Client, Options, install_crypto, segment, successful};
pub use error::{Error, tls_problem};
pub use master_url::{MasterUrl, UrlError};
pub use proffer_access::{Credential, Secret};
pub use reqwest::{Method, StatusCode};
pub use timeout::running_timeout;
