//! How a command is stopped, and how it ended.
//!
//! Supervisors of earlier releases read and write these, so they may only gain optional fields.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Ordered,
    TimedOut,
    /// The agent was away for too long.
    Abandoned,
    /// The supervisor left no report.
    Vanished,
}
