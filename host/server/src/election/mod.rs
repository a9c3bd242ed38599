//! Which of several masters leads.

mod lease;

pub use lease::Lease;
