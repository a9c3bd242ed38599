//! The master's HTTP APIs and its store.

pub mod election;
pub mod store;
