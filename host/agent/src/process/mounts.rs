//! A command's own view of the file system. Its mounts are in a namespace that ends with it.
//!
//! Each source is opened before it is checked, and mounted by its descriptor, so that no task can put
//! a link in its place in between.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{getegid, geteuid};
use serde::{Deserialize, Serialize};

use super::Spec;
use crate::HostPath;
use crate::disk::Sandbox;

const NONE: Option<&str> = None;

#[derive(Clone, Serialize, Deserialize)]
pub struct Mount {
    pub source: Source,
    /// An absolute path, or one within the sandbox.
    pub target: PathBuf,
    pub is_read_only: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Source {
    /// A path that the agent has chosen.
    Own(PathBuf),
    /// A path that a framework has, and the directories that it must lie in.
    Host(PathBuf, Vec<HostPath>),
    /// A directory within a sandbox, which is made if it is missing.
    Within { sandbox: PathBuf, path: PathBuf },
}

/// Something that stays the same for as long as it is open.
pub struct Held(File);

impl Held {
    fn open(path: &Path) -> io::Result<Self> {
        let opened = File::options().read(true).custom_flags(nix::libc::O_PATH).open(path);
        opened
            .map(Held)
            .map_err(|error| io::Error::other(format!("cannot mount {path:?}: {error}")))
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

impl Mount {
    pub fn open_source(&self, spec: &Spec) -> io::Result<Held> {
        match &self.source {
            Source::Own(path) => Held::open(path),
            Source::Within { sandbox, path } => directory_in(sandbox, path, spec),
            Source::Host(path, allowed) => {
                let allows = |real: &Path| {
                    allowed.iter().any(|it| {
                        real.starts_with(&it.path) && (it.is_writable || self.is_read_only)
                    })
                };
                let refusal = || {
                    let mode = if self.is_read_only { "" } else { ":rw" };
                    io::Error::other(format!(
                        "this agent does not let containers mount {path:?} so: start it with \
                         --allow-host-path {}{mode}",
                        path.display()
                    ))
                };
                // Whether a path exists is told only where it may be mounted.
                let held = Held::open(path)
                    .map_err(|error| if allows(path) { error } else { refusal() })?;
                if allows(&fs::read_link(held.path())?) { Ok(held) } else { Err(refusal()) }
            }
        }
    }
}

fn directory_in(sandbox: &Path, path: &Path, spec: &Spec) -> io::Result<Held> {
    let directory =
        Sandbox::from(File::open(sandbox)?).directory(path, spec.find_user()?.as_ref())?;
    Held::open(&directory.path())
}

/// For a command without an image, which otherwise sees the host's files.
pub fn apply_on_host(spec: &Spec) -> io::Result<()> {
    if spec.mounts.is_empty() {
        return Ok(());
    }
    enter_namespace(false)?;
    for it in &spec.mounts {
        let source = it.open_source(spec)?;
        // Before the mount this leads to what it covers, and afterwards to the mount itself.
        let target = || match it.target.is_absolute() {
            true if matches!(it.source, Source::Own(_)) => Held::open(&it.target),
            // This process is still root, and would believe an `/etc` that a framework had chosen.
            true => Err(io::Error::other(format!(
                "without an image, a volume must lie within the sandbox: make {:?} relative",
                it.target
            ))),
            false if source.0.metadata()?.is_dir() => directory_in(&spec.sandbox, &it.target, spec),
            false => Err(io::Error::other(format!(
                "without an image, {:?} must be a directory",
                it.target
            ))),
        };
        bind(&source, &target()?.path())?;
        restrict(&target()?.path(), it.is_read_only)?;
    }
    Ok(())
}

/// An ordinary user needs a user namespace for it, in which it is root or stays itself.
pub fn enter_namespace(as_root: bool) -> io::Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    let enter = || {
        if uid.is_root() {
            unshare(CloneFlags::CLONE_NEWNS)?;
        } else {
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
            let inside = |id: u32| format!("{} {id} 1", if as_root { 0 } else { id });
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", inside(uid.as_raw()))?;
            fs::write("/proc/self/gid_map", inside(gid.as_raw()))?;
        }
        Ok(mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?)
    };
    enter().map_err(|error: io::Error| {
        io::Error::other(format!(
            "an image, a container's volume or a read-only volume needs a mount namespace, which this \
             agent may not make ({error}): run it as root, or allow user namespaces"
        ))
    })
}

/// Leaves out whatever is mounted below the source, which a read-only mount would not protect.
pub fn bind(source: &Held, target: &Path) -> io::Result<()> {
    mount(Some(&source.path()), target, NONE, MsFlags::MS_BIND, NONE).map_err(|error| {
        io::Error::other(format!(
            "cannot mount {:?}: {error}",
            fs::read_link(source.path()).unwrap_or_default()
        ))
    })
}

pub fn restrict(target: &Path, is_read_only: bool) -> io::Result<()> {
    if !is_read_only {
        return Ok(());
    }
    // A user namespace may not drop any of these.
    let kept = [
        (FsFlags::ST_NOSUID, MsFlags::MS_NOSUID),
        (FsFlags::ST_NODEV, MsFlags::MS_NODEV),
        (FsFlags::ST_NOEXEC, MsFlags::MS_NOEXEC),
    ];
    let present = statvfs(target)?.flags();
    let kept: MsFlags =
        kept.into_iter().filter(|it| present.contains(it.0)).map(|it| it.1).collect();
    let flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY | kept;
    Ok(mount(NONE, target, NONE, flags, NONE)?)
}
