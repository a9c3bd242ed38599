//! Read-only windows on the records that the host keeps in the module's memory.

/// Reads one field of a record, or zero where an older host's record ends before it.
macro_rules! field {
    ($record:expr, $type:ident . $field:ident) => {
        $record.field(std::mem::offset_of!(crate::abi::$type, $field), |r: &crate::abi::$type| {
            r.$field
        })
    };
}

/// A view of a field that holds amounts.
macro_rules! amounts {
    ($record:expr, $type:ident . $field:ident) => {
        $record.amounts(std::mem::offset_of!(crate::abi::$type, $field))
    };
}

mod agent;
mod calendar;
mod framework;
mod history;
mod labels;
mod offer;
mod plan;
pub(crate) mod record;
mod resources;
mod role;
mod round;
mod spread;
mod table;
mod task;

pub use agent::{Agent, Maintenance, Measured};
pub use calendar::{Calendar, Weekday};
pub use framework::{Capability, Framework};
pub use history::{HalfLife, Usage};
pub use labels::Labels;
pub use offer::Offer;
pub use plan::Plan;
pub use resources::{Minimums, Resources};
pub use role::Role;
pub use round::{Round, Stage};
pub use spread::{Count, Spread};
pub use table::Table;
pub use task::Task;
