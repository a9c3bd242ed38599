//! How much of the disk a directory takes.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use walkdir::WalkDir;

/// In bytes, as `du` counts: a file with several names counts once, and no link is followed.
pub fn space_used(directory: &Path) -> u64 {
    let mut seen = HashSet::new();
    let entries = WalkDir::new(directory).follow_root_links(false).same_file_system(true);
    let entries = entries.into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    let counted = entries.filter(|it| it.is_dir() || it.nlink() == 1 || seen.insert(it.ino()));
    counted.map(|it| it.blocks() * 512).sum()
}
