//! The master under a virtual clock, driven by its real calls.

mod agents;
mod frameworks;
mod gangs;
mod gpus;
mod json;
mod labels;
mod limits;
mod local_owners;
mod maintenance;
mod operations;
mod operators;
mod pauses;
mod preemption;
mod quota;
mod reports;
mod rounds;
mod scripts;
mod seeded;
#[allow(dead_code)]
#[path = "../../../runtime/tests/sandbox/specimens.rs"]
mod specimens;
mod stock_policies;
mod tasks;
mod totals;
mod volumes;
