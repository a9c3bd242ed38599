//! The JSON of the routes about one task. Times are seconds since the epoch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TaskRow;

/// All that the master knows of a task.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskDetails {
    /// As in the table of tasks.
    #[serde(flatten)]
    pub row: TaskRow,
    /// Whom it runs as. Empty for the agent's own user.
    pub user: String,
    /// Absent for a command task.
    pub executor_id: Option<String>,
    /// Each as `KEY=VALUE`.
    pub labels: Vec<String>,
    /// The first 512 bytes of its command or its executor's. Absent unless the caller may see it.
    pub command: Option<String>,
    /// Oldest first.
    pub statuses: Vec<TaskStatus>,
    /// Whether its state is final.
    pub has_ended: bool,
    /// Whether the master lets the caller read its sandbox.
    pub may_read_output: bool,
    /// Whether the caller may kill it.
    pub may_kill: bool,
}

/// One update of a task.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct TaskStatus {
    pub state: String,
    pub at: Option<f64>,
    pub reason: Option<String>,
    pub source: Option<String>,
    pub message: Option<String>,
}

/// Kills a task, as its framework could.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    /// An id or a name, since task ids differ only within a framework.
    pub framework: Option<String>,
    /// The time from SIGTERM to SIGKILL, in place of the task's own.
    pub grace_seconds: Option<f64>,
}

/// A directory of a sandbox.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Directory {
    /// The first 2,000, by name.
    pub entries: Vec<DirectoryEntry>,
    /// How many there are.
    pub count: u64,
}

/// Something in a directory.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct DirectoryEntry {
    pub name: String,
    /// `file`, `directory`, `link` or `other`.
    pub kind: String,
    /// In bytes.
    pub size: u64,
    pub modified: i64,
}

/// The header that says where in a file the bytes of an answer begin.
pub const OFFSET_HEADER: &str = "proffer-offset";

/// The header that gives the file's size.
pub const SIZE_HEADER: &str = "proffer-size";
