//! The work directory.
//!
//! ```text
//! meta/                         closed to other users: the lock, the store, the supervisors' files
//! slaves/A/frameworks/F/executors/E/runs/R    a sandbox, where Mesos has it
//! volumes/roles/ROLE/ID         a persistent volume, where Mesos has it
//! lib/libmesos.so               for Java executors
//! cache/UID/                    what one user's tasks have downloaded
//! images/                       closed to other users: unpacked images, and containers' own files
//! trash/                        what is being deleted
//! ```

mod gc;
mod libmesos;
pub mod output;
pub mod reading;
mod sandbox;
mod space;
mod store;
mod volumes;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use nix::unistd::User;

use gc::SANDBOX_DEPTH;
pub use libmesos::write_libmesos;
pub use sandbox::Sandbox;
pub use space::space_used;
pub use store::Store;

use crate::Error;
use crate::state::Launch;

/// An agent that was killed a moment ago may not have let go of the lock yet.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// A work directory that no other agent can open while this lives.
pub struct WorkDir {
    root: PathBuf,
    _lock: File,
}

impl WorkDir {
    pub fn open(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::at(path))?;
        let root = path.canonicalize().map_err(Error::at(path))?;
        root.to_str().ok_or(io::Error::other("its name is not UTF-8")).map_err(Error::at(path))?;
        for private in ["meta/processes", "images/containers", "trash"].map(|name| root.join(name))
        {
            let made = DirBuilder::new().recursive(true).mode(0o700).create(&private);
            made.map_err(Error::at(&private))?;
        }
        // One that was restored from a backup may be open to all, who could then hold its locks.
        let meta = root.join("meta");
        if let Err(error) = fs::set_permissions(&meta, fs::Permissions::from_mode(0o700)) {
            tracing::warn!("cannot close {} to other users: {error}", meta.display());
        }
        let lock = File::create(root.join("meta/lock")).map_err(Error::at(path))?;
        let started = Instant::now();
        while let Err(failure) = lock.try_lock() {
            match failure {
                TryLockError::Error(cause) => return Err(Error::at(path)(cause)),
                _ if started.elapsed() > LOCK_PATIENCE => return Err(Error::InUse(root)),
                _ => std::thread::sleep(Duration::from_millis(50)),
            }
        }
        let work_dir = WorkDir { root, _lock: lock };
        // As in Mesos, a restart is the way to have a file that has changed downloaded again.
        let cache = work_dir.root.join("cache");
        work_dir.discard(&cache).map_err(Error::at(&cache))?;
        Ok(work_dir)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn processes(&self) -> PathBuf {
        self.root.join("meta/processes")
    }

    /// Holds what a command that runs from an image writes outside its sandbox.
    pub fn container(&self, process: &str) -> PathBuf {
        self.root.join("images/containers").join(process)
    }

    /// Says whether there was one, which is now in the trash.
    pub fn discard_container(&self, process: &str) -> bool {
        let path = self.container(process);
        path.exists() && self.discard(&path).is_ok()
    }

    /// Whether an agent has run tasks or kept volumes here.
    fn was_used(&self) -> bool {
        ["slaves", "volumes"].iter().any(|name| self.root.join(name).exists())
    }

    /// Makes the sandbox of a process, with its volumes, and gives its path.
    pub fn make_sandbox(&self, launch: &Launch, owner: Option<&User>) -> io::Result<PathBuf> {
        let executor = &launch.executor;
        let mut path = PathBuf::from(&executor.sandbox);
        let top = self.top()?;
        let mut sandbox = top.directory(&path, None)?;
        top.symlink(&path.with_file_name("latest"), executor.run.as_ref(), None)?;
        if let Some(task) = &launch.nested {
            self.mount(&sandbox, &executor.info.resources, owner)?;
            path.extend(["tasks", &task.value]);
            sandbox = top.directory(&path, None)?;
        }
        sandbox.make_private(owner)?;
        self.mount(&sandbox, &launch.resources, owner)?;
        Ok(self.root.join(path))
    }

    /// Makes the directory in which a user's downloads are kept, and gives its path.
    pub fn make_cache(&self, owner: Option<&User>) -> io::Result<PathBuf> {
        let user = owner.map_or_else(nix::unistd::geteuid, |owner| owner.uid);
        let path = Path::new("cache").join(user.to_string());
        let cache = self.top()?.directory(&path, None)?;
        cache.make_private(owner)?;
        cache.restrict(0o700)?;
        Ok(self.root.join(path))
    }

    /// Opens a sandbox by its path within the work directory.
    pub fn sandbox(&self, path: &str) -> io::Result<Sandbox> {
        self.top()?.directory(path.as_ref(), None)
    }

    /// Starts the time for which an ended sandbox is kept.
    pub fn retire(&self, sandbox: &str) {
        let _ = File::open(self.root.join(sandbox)).map(|d| d.set_modified(SystemTime::now()));
    }

    fn top(&self) -> io::Result<Sandbox> {
        File::open(&self.root).map(Sandbox::from)
    }

    /// Takes a directory away at once, however large. [`Self::empty_trash`] deletes it.
    fn discard(&self, path: &Path) -> io::Result<()> {
        match fs::rename(path, self.root.join("trash").join(uuid::Uuid::new_v4().to_string())) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            // The operator has mounted another disk here.
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => fs::remove_dir_all(path),
            result => result,
        }
    }
}
