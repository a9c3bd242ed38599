//! End-to-end tests: the real binary, on loopback, with real clients. A module per topic.

mod access;
mod administration;
mod agent;
mod authoring;
mod bench;
mod captures;
mod check;
mod clients;
mod compare;
mod crashes;
mod dashboard;
mod demo;
mod eviction;
mod failover;
#[allow(missing_docs)]
pub mod harness;
mod install;
mod interruptions;
mod libmesos;
mod links;
mod master;
mod observability;
mod quirks;
mod rollout;
mod run;
mod sandbox;
mod scripts;
mod shared_volume;
mod spark;
mod store_faults;
mod stored;
mod swaps;
mod wire;
mod zookeeper_faults;
mod zookeeper_store;
