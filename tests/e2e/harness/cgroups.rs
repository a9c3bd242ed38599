//! A cgroup for one agent to make its own below, so that the machine's stay as they were.

use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub struct CgroupRoot {
    pub name: String,
    /// One in each hierarchy.
    directories: Vec<PathBuf>,
}

impl CgroupRoot {
    /// `None` where the tests may make no cgroup.
    pub fn new() -> Option<Self> {
        let (top, name) =
            (Path::new("/sys/fs/cgroup"), format!("proffer-test-{}", uuid::Uuid::new_v4()));
        let mut hierarchies = vec![top.to_owned()];
        if !top.join("cgroup.controllers").exists() {
            hierarchies = fs::read_dir(top).ok()?.flatten().map(|entry| entry.path()).collect();
            hierarchies.retain(|it| {
                !it.is_symlink() && !it.ends_with("systemd") && !it.ends_with("unified")
            });
        }
        let root =
            CgroupRoot { directories: hierarchies.iter().map(|it| it.join(&name)).collect(), name };
        let is_made = root.directories.iter().all(|directory| fs::create_dir(directory).is_ok());
        (is_made && !root.directories.is_empty()).then_some(root)
    }

    /// Those that the agent has made and not removed.
    pub fn children(&self) -> Vec<PathBuf> {
        let entries = self.directories.iter().flat_map(fs::read_dir).flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
    }
}

impl Drop for CgroupRoot {
    fn drop(&mut self) {
        super::wait_until("the test's cgroups to be empty", || {
            for child in self.children() {
                let pids = fs::read_to_string(child.join("cgroup.procs")).unwrap_or_default();
                let pids = pids.lines().filter_map(|pid| pid.parse().ok());
                pids.for_each(|pid| _ = kill(Pid::from_raw(pid), Signal::SIGKILL));
                let _ = fs::remove_dir(child);
            }
            self.directories
                .retain(|directory| fs::remove_dir(directory).is_err() && directory.exists());
            self.directories.is_empty()
        });
    }
}
