//! The real agent, driven by a mock master.

mod commands;
mod endpoints;
mod executors;
mod fetching;
mod flags;
mod mock_master;
mod proxies;
mod recovery;
mod supervisors;
mod work_dir;
