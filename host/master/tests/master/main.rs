//! The master under a virtual clock, driven by its real calls.

mod agents;
mod cluster;
mod frameworks;
mod invariants;
mod limits;
mod local_owners;
mod operations;
mod operators;
mod pauses;
mod quota;
mod rounds;
mod scripts;
mod stock_policies;
mod tasks;
mod totals;
mod volumes;
