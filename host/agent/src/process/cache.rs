//! One user's downloads, kept for that user's later tasks.
//!
//! Each launcher looks after it by itself, with its user's rights. So no task can have the agent read
//! or delete a file for it, and none sees what another user has fetched.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Serialize, Deserialize)]
pub struct Cache {
    pub directory: PathBuf,
    /// In bytes.
    pub limit: u64,
}

impl Cache {
    /// What is kept for `url`, or else what `download` writes. Of several tasks that start at once,
    /// one downloads and the others wait for it.
    pub fn open(
        &self,
        url: &str,
        download: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<File> {
        let path = self.directory.join(hex::encode(Sha256::digest(url)));
        let lock = File::create(path.with_extension("lock"))?;
        lock.lock()?;
        if let Ok(kept) = File::open(&path) {
            kept.set_modified(SystemTime::now())?;
            return Ok(kept);
        }
        let mut new = tempfile::NamedTempFile::new_in(&self.directory)?;
        download(new.as_file_mut())?;
        new.rewind()?;
        if new.as_file().metadata()?.len() > self.limit {
            return Ok(new.into_file());
        }
        // The cache may have been emptied meanwhile, and the download is good all the same.
        let file = new.persist(path).unwrap_or_else(|failure| failure.file.into_file());
        self.evict();
        Ok(file)
    }

    /// Deletes what was used longest ago. Whoever has a file open can go on reading it.
    fn evict(&self) {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        // Locks and unfinished downloads have a dot in their names, and are in use.
        let entries = entries.filter(|it| !it.file_name().as_encoded_bytes().contains(&b'.'));
        let mut files =
            Vec::from_iter(entries.filter_map(|it| Some((it.path(), it.metadata().ok()?))));
        files.sort_by_key(|(_, file)| Reverse(file.modified().ok()));
        let mut bytes = 0;
        for (path, file) in files {
            bytes += file.len();
            if bytes > self.limit {
                let _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::Duration;

    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_way_and_what_is_too_large_or_broken_is_not_kept() {
        let directory = tempfile::tempdir().unwrap();
        let cache = Cache { directory: directory.path().into(), limit: 4 };
        let is_downloaded = |url: &str| {
            // File times are coarse, so each use ages all that came before.
            for file in
                fs::read_dir(&directory).unwrap().map(|it| File::open(it.unwrap().path()).unwrap())
            {
                let modified = file.metadata().unwrap().modified().unwrap();
                file.set_modified(modified - Duration::from_secs(1)).unwrap();
            }
            let mut is_downloaded = false;
            let file = cache
                .open(url, |file| file.write_all(url.as_bytes()).map(|()| is_downloaded = true));
            assert_eq!(io::read_to_string(file.unwrap()).unwrap(), url);
            is_downloaded
        };
        let broken =
            cache.open("aa", |file| file.write_all(b"a").and(Err(io::Error::other("cut"))));
        assert!(broken.is_err());
        let downloads =
            ["aa", "bb", "aa", "cc", "aa", "large", "large", "cc", "bb"].map(is_downloaded);
        assert_eq!(downloads, [true, true, false, true, false, true, true, false, true]);
        let kept = fs::read_dir(&directory).unwrap().map(|it| it.unwrap().path());
        assert_eq!(kept.filter(|it| it.extension().is_some_and(|it| it == "lock")).count(), 4);
    }
}
