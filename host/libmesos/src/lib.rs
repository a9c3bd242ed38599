//! The native methods of Mesos's Java bindings, on the drivers of `proffer-client`.
//!
//! The bindings' messages are the v1 messages on the wire, so they cross as bytes. Nothing here names
//! protobuf's own classes, which each framework shades in its own way.

mod executor;
mod java;
mod natives;
mod scheduler;

use std::io::Write;

/// Tells the user. Frameworks show little of what they are told, so this goes to standard error.
fn say(message: impl std::fmt::Display) {
    let line = proffer_allocator::text::printable(&message.to_string()).into_owned();
    let _ = writeln!(std::io::stderr(), "proffer: {line}");
}
