//! Files that one master holds at a time, and that no other user can keep from it.
//!
//! Whoever may open a file may lock it, even if only to read. So these are closed to others.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// Locks the empty file at `path`, which is made if need be. The lock ends with the process.
pub(crate) fn acquire(path: &Path) -> Result<File, TryLockError> {
    if !is_open_to_others(path) {
        return lock(path);
    }
    // Another user may have it open already, which a new mode would not undo. So it is replaced,
    // by the one master that holds the replacement.
    let replacement = path.with_added_extension("new");
    let held = lock(&replacement)?;
    let old = File::open(path).map_err(TryLockError::Error)?;
    if !is_open_to_others(path) {
        return Err(TryLockError::WouldBlock);
    }
    try_lock_against_writers(&old)?;
    fs::rename(&replacement, path).map_err(TryLockError::Error)?;
    Ok(held)
}

fn lock(path: &Path) -> Result<File, TryLockError> {
    let opened = OpenOptions::new().create(true).append(true).mode(0o600).open(path);
    let file = opened.map_err(TryLockError::Error)?;
    file.try_lock().map(|()| file)
}

fn is_open_to_others(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.permissions().mode() & 0o077 != 0)
}

/// Passes over a holder that can only read, since a master holds its file open to write.
fn try_lock_against_writers(file: &File) -> Result<(), TryLockError> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) if has_no_writer(file) => Ok(()),
        outcome => outcome,
    }
}

/// Linux grants a read lease only on a file that no process has open to write.
#[cfg(target_os = "linux")]
fn has_no_writer(file: &File) -> bool {
    use std::os::fd::AsRawFd;

    use nix::libc::{F_RDLCK, F_SETLEASE, F_UNLCK, c_int, fcntl};
    #[allow(unsafe_code)]
    // SAFETY: The descriptor is open, and this command touches no memory.
    let set_lease = |kind: c_int| unsafe { fcntl(file.as_raw_fd(), F_SETLEASE, kind) } == 0;
    set_lease(F_RDLCK) && set_lease(F_UNLCK)
}

#[cfg(not(target_os = "linux"))]
fn has_no_writer(_: &File) -> bool {
    false
}

/// Takes away what `path` allows to users outside its group.
pub(crate) fn close_to_others(path: &Path) -> io::Result<()> {
    match fs::metadata(path)?.permissions().mode() {
        mode if mode & 0o007 == 0 => Ok(()),
        mode => fs::set_permissions(path, fs::Permissions::from_mode(mode & !0o007)),
    }
}
