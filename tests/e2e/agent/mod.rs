//! The real agent, driven by a mock master.

mod checks;
mod commands;
mod endpoints;
mod executors;
mod fetching;
mod flags;
mod images;
mod limits;
mod mock_master;
mod proxies;
mod recovery;
mod supervisors;
mod work_dir;
