//! Collecting old sandboxes. The fuller the disk, the sooner they go.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::statvfs::statvfs;

use super::WorkDir;

/// Even on a full disk, whoever ran a task has this long to read its output.
const SHORTEST_STAY: Duration = Duration::from_secs(60);

/// `slaves/A/frameworks/F/executors/E/runs/R` has this many parts after the first.
pub const SANDBOX_DEPTH: usize = 7;

impl WorkDir {
    /// The sandboxes that are old enough to go, if their executors have ended.
    pub fn old_sandboxes(&self, delay: Duration, headroom: f64) -> Vec<PathBuf> {
        let usage = statvfs(&self.root)
            .map_or(0.0, |disk| 1.0 - disk.blocks_free() as f64 / disk.blocks().max(1) as f64);
        let stay = stay(delay, headroom, usage);
        let mut level = vec![self.root.join("slaves")];
        for _ in 0..SANDBOX_DEPTH {
            level = level.iter().flat_map(|path| subdirectories(path)).collect();
        }
        let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        level.retain(|path| age(path).is_some_and(|age| age >= stay));
        level
    }

    /// Moves a sandbox to the trash, and removes the directories that held only it.
    pub fn collect(&self, sandbox: &Path) {
        if let Err(error) = self.discard(sandbox) {
            return tracing::warn!(?sandbox, %error, "cannot collect a sandbox");
        }
        let latest = sandbox.with_file_name("latest");
        if !latest.exists() {
            let _ = fs::remove_file(latest);
        }
        let _ = sandbox.ancestors().skip(1).take(SANDBOX_DEPTH - 1).try_for_each(fs::remove_dir);
    }

    pub fn empty_trash(&self) {
        for path in subdirectories(&self.root.join("trash")) {
            let removed = fs::remove_dir_all(&path).or_else(|_| {
                unlock(&path);
                fs::remove_dir_all(&path)
            });
            if let Err(error) = removed {
                tracing::warn!(?path, %error, "cannot delete an old sandbox or volume");
            }
        }
    }
}

fn stay(delay: Duration, headroom: f64, usage: f64) -> Duration {
    delay.mul_f64((1.0 - headroom - usage).clamp(0.0, 1.0)).max(SHORTEST_STAY.min(delay))
}

/// A task may leave directories read-only, as Go's module cache does. Only root can ignore that.
fn unlock(tree: &Path) {
    let mut waiting = vec![tree.to_owned()];
    while let Some(directory) = waiting.pop().filter(|_| !nix::unistd::geteuid().is_root()) {
        let _ = fs::set_permissions(&directory, fs::Permissions::from_mode(0o700));
        waiting.extend(subdirectories(&directory));
    }
}

/// Leaves out links.
fn subdirectories(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuller_disk_keeps_sandboxes_for_less_time() {
        let seconds = |usage| stay(Duration::from_secs(1000), 0.25, usage).as_secs();
        assert_eq!([0.0, 0.5, 0.75, 1.0].map(seconds), [750, 250, 60, 60]);
    }
}
