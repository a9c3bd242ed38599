//! The master's HTTP APIs and its store.
