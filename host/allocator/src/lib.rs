//! Resources, roles, quota, decline filters and the round. No I/O, no clock, no wasmtime.

pub mod guest;
