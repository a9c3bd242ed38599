//! The master under a virtual clock, driven by its real calls.

mod agents;
mod cluster;
mod frameworks;
mod invariants;
mod operators;
mod rounds;
mod scripts;
mod tasks;
mod volumes;
