//! Writing inside a directory whose contents someone else controls.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, User, fchown, linkat, symlinkat, unlinkat};

/// An open directory. No path given to it leads outside: it follows no link and no `..`.
pub struct Sandbox(File);

impl From<File> for Sandbox {
    fn from(directory: File) -> Self {
        Sandbox(directory)
    }
}

impl Sandbox {
    /// Opens a directory within, and first makes what is missing of it, for `owner`.
    pub fn directory(&self, path: &Path, owner: Option<&User>) -> io::Result<Sandbox> {
        self.descend(&names(path)?, owner).map_err(blame(path))
    }

    /// Makes a file, in place of any file or link that was there.
    pub fn create(&self, path: &Path, mode: u32) -> io::Result<File> {
        let (parent, name) = self.vacate(path)?;
        let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL;
        parent.open(name, flags, mode & 0o777).map_err(blame(path))
    }

    /// Opens a file to add to it.
    pub fn append_to(&self, name: &str) -> io::Result<File> {
        // Without the last flag, a pipe by that name would block.
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_APPEND | OFlag::O_NONBLOCK;
        self.open(name.as_ref(), flags, 0o644).map_err(blame(name.as_ref()))
    }

    /// Gives a file of this directory another name, in place of any that had it.
    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(nix::fcntl::renameat(&self.0, from, &self.0, to)?)
    }

    /// A path that leads to this very directory, for as long as it is open.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    /// Makes a symbolic link. It may replace another, but nothing else.
    pub fn symlink(&self, path: &Path, target: &Path, owner: Option<&User>) -> io::Result<()> {
        let (parent, name) = self.parent(path, owner)?;
        match readlinkat(&parent.0, name) {
            Ok(existing) if existing == target => return Ok(()),
            Ok(_) => unlinkat(&parent.0, name, UnlinkatFlags::NoRemoveDir).map_err(blame(path))?,
            Err(_) => {}
        }
        symlinkat(target, &parent.0, name).map_err(blame(path))
    }

    /// Gives a second name to a file within.
    pub fn hard_link(&self, path: &Path, original: &Path) -> io::Result<()> {
        let (source, original) = self.parent(original, None)?;
        let (parent, name) = self.vacate(path)?;
        linkat(&source.0, original, &parent.0, name, AtFlags::empty()).map_err(blame(path))
    }

    /// Hands this directory to its user, and closes it to the rest.
    pub fn make_private(&self, owner: Option<&User>) -> io::Result<()> {
        nix::sys::stat::fchmod(&self.0, Mode::from_bits_truncate(0o750))?;
        Ok(self.give_to(owner)?)
    }

    /// Takes from other users the rights to this directory that `mode` lacks. Its owner keeps all,
    /// so that it can be filled and deleted.
    pub fn restrict(&self, mode: u32) -> io::Result<()> {
        let kept = self.0.metadata()?.permissions().mode() & (mode | 0o7700);
        self.0.set_permissions(PermissionsExt::from_mode(kept))
    }

    /// Without an owner, the directory stays with the user that it has.
    pub fn give_to(&self, owner: Option<&User>) -> nix::Result<()> {
        owner.map_or(Ok(()), |user| fchown(&self.0, Some(user.uid), Some(user.gid)))
    }

    fn vacate<'a>(&self, path: &'a Path) -> io::Result<(Sandbox, &'a OsStr)> {
        let (parent, name) = self.parent(path, None)?;
        match unlinkat(&parent.0, name, UnlinkatFlags::NoRemoveDir) {
            Ok(()) | Err(Errno::ENOENT) => Ok((parent, name)),
            Err(errno) => Err(blame(path)(errno)),
        }
    }

    fn parent<'a>(&self, path: &'a Path, owner: Option<&User>) -> io::Result<(Sandbox, &'a OsStr)> {
        let mut names = names(path)?;
        let name =
            names.pop().ok_or_else(|| io::Error::other(format!("{path:?} names no file")))?;
        Ok((self.descend(&names, owner).map_err(blame(path))?, name))
    }

    fn descend(&self, names: &[&OsStr], owner: Option<&User>) -> nix::Result<Sandbox> {
        let start = Sandbox(self.open(".".as_ref(), OFlag::O_DIRECTORY, 0)?);
        names.iter().try_fold(start, |parent, &name| {
            let is_new = match mkdirat(&parent.0, name, Mode::from_bits_truncate(0o755)) {
                Err(Errno::EEXIST) => false,
                made => made.map(|()| true)?,
            };
            let child = Sandbox(parent.open(name, OFlag::O_DIRECTORY, 0)?);
            child.give_to(owner.filter(|_| is_new))?;
            Ok(child)
        })
    }

    fn open(&self, name: &OsStr, flags: OFlag, mode: u32) -> nix::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        openat(&self.0, name, flags, Mode::from_bits_truncate(mode)).map(File::from)
    }
}

fn names(path: &Path) -> io::Result<Vec<&OsStr>> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| match part {
            Component::Normal(name) => Ok(name),
            _ => Err(io::Error::other(format!("{path:?} leads outside the sandbox"))),
        })
        .collect()
}

fn blame(path: &Path) -> impl Fn(Errno) -> io::Error {
    move |errno| {
        io::Error::other(match errno {
            Errno::ENOTDIR | Errno::ELOOP => {
                format!(
                    "{path:?} passes through a link or a file, and may lead outside the sandbox"
                )
            }
            _ => format!("cannot make {path:?}: {}", errno.desc()),
        })
    }
}
