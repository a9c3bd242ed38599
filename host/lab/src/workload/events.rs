//! What happens to a cluster during a workload.

use std::sync::Arc;

use proffer_allocator::data::Table;
pub(crate) use proffer_master::recording::Role;

/// Agents are named by a host name, or by `ATTRIBUTE:VALUE`.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Lose(String),
    Return(String),
    Table(String, Arc<Table>),
    Role(String, Role),
}
