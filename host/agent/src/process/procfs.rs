//! Questions about processes that only `/proc` can answer.

use std::fs;
use std::path::Path;

use super::family::descendants;

/// Whether a descendant of `ancestor` holds the socket with this inode.
pub fn holds_socket(ancestor: u32, inode: u32) -> bool {
    let socket = format!("socket:[{inode}]");
    descendants(ancestor).into_iter().any(|process| {
        let open =
            fs::read_dir(format!("/proc/{}/fd", process.pid)).into_iter().flatten().flatten();
        let mut targets = open.filter_map(|entry| fs::read_link(entry.path()).ok());
        targets.any(|target| target == Path::new(&socket))
    })
}
