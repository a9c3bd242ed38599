//! Resources, roles, quota, decline filters and the allocation round.
