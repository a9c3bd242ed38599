//! What a command's supervisor is told, and what it tells of the command.
//!
//! Supervisors of earlier releases read and write these, so they may only gain optional fields.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A supervisor ignores an order that it cannot read.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Order {
    Stop(Stop),
    Resize { limits: super::Limits },
}

/// An order to end a command.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stop {
    /// Whether to send SIGTERM now.
    pub terminate: bool,
    /// The time until SIGKILL.
    pub grace: Duration,
}

/// How a command ended.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// As from `wait(2)`.
    pub wait_status: Option<i32>,
    /// Why it was stopped, if it did not end by itself.
    pub cause: Option<Cause>,
    /// Why it never ran.
    pub launch_error: Option<String>,
    /// The limit that it was killed for passing.
    pub excess: Option<Excess>,
}

/// More of something than a command may have.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Excess {
    /// In bytes, like the disk. The kernel does not say how much more was wanted.
    Memory {
        used: u64,
        limit: u64,
    },
    Disk {
        used: u64,
        limit: u64,
        volume: Option<String>,
    },
    Processes {
        used: u64,
        limit: u64,
    },
}

/// The latest that a health check has found.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// Counts the findings, so that an agent that has restarted knows which it has reported.
    pub number: u64,
    /// Why the check failed, if it did.
    pub problem: Option<String>,
}

/// The latest that a check has found.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    /// An exit code, an HTTP status, or whether a connection was made. `None` if it gave no result.
    pub result: Option<i32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Ordered,
    TimedOut,
    /// Its health check failed too many times in a row.
    Unhealthy,
    /// The agent was away for too long.
    Abandoned,
    /// The supervisor left no report.
    Vanished,
}
