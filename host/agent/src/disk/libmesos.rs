//! Writes out the library that Java frameworks and executors load.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Puts `libmesos.so` in a directory of this user's, where everyone can read it and nobody else can
/// change it. A JVM that has loaded an earlier one keeps that.
pub fn write_libmesos(directory: &Path, library: &[u8]) -> io::Result<PathBuf> {
    if library.is_empty() {
        return Err(io::Error::other("this build of Proffer has none, as it is linked statically"));
    }
    match DirBuilder::new().mode(0o755).create(directory) {
        // The umask may have taken some of that.
        Ok(()) => fs::set_permissions(directory, Permissions::from_mode(0o755))?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error),
    }
    let is_own = |path: &Path| {
        let found = path.symlink_metadata();
        found.is_ok_and(|it| it.uid() == nix::unistd::geteuid().as_raw() && it.mode() & 0o022 == 0)
    };
    if !is_own(directory) {
        return Err(io::Error::other("it is a link, or another user could change what is in it"));
    }
    let path = std::path::absolute(directory.join("libmesos.so"))?;
    if !is_own(&path) || fs::read(&path)? != library {
        let mut new = tempfile::NamedTempFile::new_in(directory)?;
        new.write_all(library)?;
        new.as_file().set_permissions(Permissions::from_mode(0o444))?;
        new.persist(&path)?;
    }
    Ok(path)
}
