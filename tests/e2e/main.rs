//! End-to-end tests: the real binary, on loopback, with real clients. A module per topic.

mod agent;
mod check;
#[allow(missing_docs)]
pub mod harness;
mod master;
mod reports;
mod sandbox;
mod scripts;
mod wire;
mod zookeeper_store;
