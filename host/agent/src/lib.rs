//! Runs tasks and executors, and keeps their sandboxes and volumes.
