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
    let directory = std::path::absolute(directory)?;
    let (Some(parent), Some(name)) = (directory.parent(), directory.file_name()) else {
        return Err(io::Error::other("it must be a directory below another"));
    };
    // The path that is handed out has no link in it, which its owner could point elsewhere.
    let parent = parent.canonicalize()?;
    if let Some(open) = parent.ancestors().find(|ancestor| !keeps_its_entries(ancestor)) {
        let why = format!("another user could replace what is in {}", open.display());
        return Err(io::Error::other(why));
    }
    let directory = &parent.join(name);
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
    let path = directory.join("libmesos.so");
    if !is_own(&path) || fs::read(&path)? != library {
        let mut new = tempfile::NamedTempFile::new_in(directory)?;
        new.write_all(library)?;
        new.as_file().set_permissions(Permissions::from_mode(0o444))?;
        new.persist(&path)?;
    }
    Ok(path)
}

/// Whether only root and this user can rename this user's entries in a directory.
fn keeps_its_entries(directory: &Path) -> bool {
    let (user, group) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
    directory.metadata().is_ok_and(|it| {
        let others_write = if it.gid() == group { 0o002 } else { 0o022 };
        let is_sticky = it.mode() & 0o1000 != 0;
        [0, user].contains(&it.uid()) && (it.mode() & others_write == 0 || is_sticky)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_link_and_no_open_directory_may_lead_to_the_library() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str| write_libmesos(&root.path().join(path), b"library");
        assert_eq!(fs::read(write("own").unwrap()).unwrap(), b"library");
        std::os::unix::fs::symlink("own", root.path().join("link")).unwrap();
        assert!(write("link").is_err() && write("link/").is_err());
        fs::create_dir(root.path().join("open")).unwrap();
        for (mode, is_safe) in [(0o777, false), (0o1777, true)] {
            fs::set_permissions(root.path().join("open"), Permissions::from_mode(mode)).unwrap();
            assert_eq!(write("open/lib").is_ok(), is_safe);
        }
    }
}
