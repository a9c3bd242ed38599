//! Fifteen things that users reported of Mesos's allocation, each played through the real master
//! and the sandboxed stock modules on a virtual clock. The scenarios' numbers are ours.

mod filters;
mod framework;
mod no_offers;
mod placement;
pub mod reconfiguration;
mod starvation;
mod world;

use framework::{FOREVER, Framework};
use world::World;
