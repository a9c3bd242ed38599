//! Dominant resource fairness, exactly as Mesos 1.11 allocates.

use proffer_sdk::prelude::*;

/// Leaves every hook at its default.
#[derive(Default, serde::Deserialize)]
pub struct Drf;

impl Policy for Drf {}

proffer_sdk::export!(Drf);
