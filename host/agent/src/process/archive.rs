//! Unpacks a fetched archive. As in Mesos, its name says whether to, and its content says how.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;

use crate::disk::Sandbox;

const ARCHIVE_ENDINGS: [&str; 8] =
    [".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz", ".zip"];

/// A server may compress what is compressed already, but a file can also decompress to itself.
const MAX_LAYERS: usize = 4;

const TAR_BLOCK: usize = 512;

/// Whether a file of this name is one to [`unpack`].
pub fn is_packed(name: &str) -> bool {
    ARCHIVE_ENDINGS.into_iter().chain([".gz"]).any(|it| name.to_ascii_lowercase().ends_with(it))
}

/// Unpacks into the top of the sandbox, wherever `name` is.
pub fn unpack(name: &str, file: &File, sandbox: &Sandbox) -> io::Result<()> {
    let is = |ending: &str| name.to_ascii_lowercase().ends_with(ending);
    if ARCHIVE_ENDINGS.into_iter().any(is) {
        match find_tar(file)? {
            Some(tar) => unpack_tar(tar, sandbox),
            None => unpack_zip(file, sandbox),
        }
    } else {
        let stem = Path::new(name).file_stem().unwrap_or_default();
        let mut plain = sandbox.create(stem.as_ref(), 0o644)?;
        io::copy(&mut MultiGzDecoder::new(file), &mut plain).map(drop)
    }
}

/// The tar archive that a file is, or decompresses to.
fn find_tar(file: &File) -> io::Result<Option<impl Read>> {
    let mut rest: Box<dyn Read> = Box::new(BufReader::new(file));
    for _ in 0..=MAX_LAYERS {
        let mut head = Vec::new();
        rest.by_ref().take(TAR_BLOCK as u64).read_to_end(&mut head)?;
        let whole = Cursor::new(head.clone()).chain(rest);
        rest = match head[..] {
            // This comes first, since a tar starts with a file's name, which can be anything.
            _ if starts_tar(&head) => return Ok(Some(whole)),
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
            [b'B', b'Z', b'h', ..] => Box::new(MultiBzDecoder::new(whole)),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(XzReader::new(whole, true)),
            _ => break,
        };
    }
    Ok(None)
}

/// The oldest kind of tar has no magic number, but every kind has a checksum.
fn starts_tar(head: &[u8]) -> bool {
    let is_header = || {
        let mut header = tar::Header::from_byte_slice(head).clone();
        let stated = header.cksum().ok();
        header.set_cksum();
        stated == header.cksum().ok()
    };
    let is_empty_archive = head.iter().all(|byte| *byte == 0);
    is_empty_archive || head.len() == TAR_BLOCK && is_header()
}

fn unpack_tar(archive: impl Read, sandbox: &Sandbox) -> io::Result<()> {
    use tar::EntryType;
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Directory => {
                sandbox.directory(&path, None)?.restrict(entry.header().mode()?)?;
            }
            EntryType::Symlink => sandbox.symlink(&path, &target, None)?,
            EntryType::Link => sandbox.hard_link(&path, &target)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = sandbox.create(&path, entry.header().mode()?)?;
                io::copy(&mut entry, &mut file)?;
                let age = Duration::from_secs(entry.header().mtime().unwrap_or_default());
                std::time::UNIX_EPOCH.checked_add(age).map(|t| file.set_modified(t)).transpose()?;
            }
            // Devices, pipes and headers that describe the archive.
            _ => {}
        }
    }
    Ok(())
}

fn unpack_zip(archive: &File, sandbox: &Sandbox) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(archive).map_err(|error| {
        let cure = "to keep it as it is, set 'extract' to false";
        io::Error::other(format!("it is no tar or zip archive, or is damaged ({error}): {cure}"))
    })?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let path = PathBuf::from(entry.name()?.as_ref());
        if entry.is_dir() {
            sandbox.directory(&path, None)?.restrict(entry.unix_mode().unwrap_or(0o755))?;
        } else if entry.is_symlink() {
            let target = io::read_to_string((&mut entry).take(nix::libc::PATH_MAX as u64))?;
            sandbox.symlink(&path, Path::new(&target), None)?;
        } else {
            let mut file = sandbox.create(&path, entry.unix_mode().unwrap_or(0o644))?;
            io::copy(&mut entry, &mut file)?;
        }
    }
    Ok(())
}
