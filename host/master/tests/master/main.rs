//! The master under a virtual clock, driven by its real calls.

mod agents;
mod cluster;
mod frameworks;
mod invariants;
mod operations;
mod operators;
mod pauses;
mod rounds;
mod scripts;
mod tasks;
mod volumes;
