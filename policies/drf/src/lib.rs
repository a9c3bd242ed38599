//! Dominant resource fairness, exactly as Mesos 1.11 allocates.

use proffer_sdk::prelude::*;

/// The link with no opinion, since every chain ends in these rules.
#[derive(Default, serde::Deserialize)]
pub struct Drf;

impl Policy for Drf {
    fn is_link(&self) -> bool {
        true
    }
}

proffer_sdk::export!(Drf);
