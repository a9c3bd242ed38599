//! The names and sizes that a module and the host agree on.

/// The module name of every import.
pub(crate) const MODULE: &str = "proffer";

pub(crate) const BEGIN: &str = "proffer_begin";
pub(crate) const FILTER: &str = "proffer_filter";
pub(crate) const DESCRIBE: &str = "proffer_describe";
/// In the order of [`Ranked`](proffer_allocator::guest::Ranked).
pub(crate) const RANKS: [&str; 3] =
    ["proffer_rank_agents", "proffer_rank_roles", "proffer_rank_frameworks"];

pub(crate) const PAGE: usize = 64 << 10;
