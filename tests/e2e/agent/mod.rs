//! The real agent, driven by a mock master.

mod commands;
mod endpoints;
mod executors;
mod fetching;
mod mock_master;
mod recovery;
mod work_dir;
