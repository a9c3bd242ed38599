//! The names and sizes that a module and the host agree on.

/// The module name of every import.
pub(crate) const MODULE: &str = "proffer";

pub(crate) const BEGIN: &str = "proffer_begin";
pub(crate) const FILTER: &str = "proffer_filter";
pub(crate) const DESCRIBE: &str = "proffer_describe";
pub(crate) const REMEMBER: &str = "proffer_remember";
/// In the order of [`Ranked`](proffer_allocator::guest::Ranked). Only the first three are required.
pub(crate) const RANKS: [&str; 8] = [
    "proffer_rank_agents",
    "proffer_rank_roles",
    "proffer_rank_frameworks",
    "proffer_rank_placements",
    "proffer_classify_agents",
    "proffer_classify_frameworks",
    "proffer_claim",
    "proffer_rank_victims",
];

pub(crate) const PAGE: usize = 64 << 10;
