//! The HTTP side of Mesos's APIs, and of the link to agents.

pub(crate) mod agent_link;
pub(crate) mod endpoints;
mod events;
pub(crate) mod legacy;
pub(crate) mod older_changes;
pub(crate) mod operator;
mod request;
pub(crate) mod scheduler;
pub(crate) mod unsupported;
