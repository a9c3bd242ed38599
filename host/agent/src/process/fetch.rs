//! Fetches a command's URIs into its sandbox. This runs as the task's user, with only its rights.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::read::MultiGzDecoder;
use reqwest::Url;

use super::Uri;
use crate::disk::Sandbox;

/// How long a server may stay silent.
const STALL_LIMIT: Duration = Duration::from_secs(60);

/// Archives that Mesos would unpack. Leaving one packed would fail later, and less clearly.
const UNSUPPORTED: [&str; 4] = [".tar.bz2", ".tbz2", ".tar.xz", ".txz"];

pub(super) fn fetch(uri: &Uri, sandbox: &Sandbox) -> io::Result<()> {
    let source = Source::parse(&uri.value)?;
    let attempt = || {
        let name = uri.output_file.clone().unwrap_or_else(|| source.file_name());
        let mut file =
            sandbox.create(Path::new(&name), if uri.executable { 0o755 } else { 0o644 })?;
        source.copy_to(&mut file)?;
        file.rewind()?;
        if uri.extract && !uri.executable { unpack(&name, file, sandbox) } else { Ok(()) }
    };
    attempt().map_err(|error| io::Error::other(format!("cannot fetch {source}: {error}")))
}

enum Source {
    File(PathBuf),
    Web(Url),
}

impl Source {
    fn parse(uri: &str) -> io::Result<Source> {
        if uri.starts_with('/') {
            return Ok(Source::File(uri.into()));
        }
        let url = Url::parse(uri).ok();
        let scheme = url.as_ref().map_or("relative", Url::scheme).to_owned();
        let source = match scheme.as_str() {
            "http" | "https" => url.map(Source::Web),
            "file" => url.and_then(|url| url.to_file_path().ok()).map(Source::File),
            _ => None,
        };
        let known = "give an absolute path, or a file:///, http:// or https:// URI";
        source.ok_or_else(|| io::Error::other(format!("cannot fetch this {scheme} URI: {known}")))
    }

    fn file_name(&self) -> String {
        let path = match self {
            Source::File(path) => path,
            Source::Web(url) => Path::new(url.path()),
        };
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn copy_to(&self, file: &mut File) -> io::Result<()> {
        match self {
            Source::File(path) => io::copy(&mut File::open(path)?, file).map(drop),
            Source::Web(url) => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                runtime.block_on(download(url, file))
            }
        }
    }
}

/// Leaves out a URL's password and query, which may be secret.
impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Source::File(path) => path.display().fmt(f),
            Source::Web(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
        }
    }
}

async fn download(url: &Url, file: &mut File) -> io::Result<()> {
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
        io::Error::other(causes.last().map(ToString::to_string).unwrap_or_default())
    };
    proffer_client::install_crypto();
    let client = reqwest::Client::builder().connect_timeout(STALL_LIMIT).read_timeout(STALL_LIMIT);
    let response = client.build().map_err(failed)?.get(url.clone()).send().await;
    let mut response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        file.write_all(&chunk)?;
    }
    Ok(())
}

fn unpack(name: &str, file: File, sandbox: &Sandbox) -> io::Result<()> {
    let is = |ending: &str| name.to_ascii_lowercase().ends_with(ending);
    if is(".tar.gz") || is(".tgz") {
        unpack_tar(MultiGzDecoder::new(file), sandbox)
    } else if is(".tar") {
        unpack_tar(file, sandbox)
    } else if is(".zip") {
        unpack_zip(file, sandbox)
    } else if is(".gz") {
        let mut plain = sandbox.create(&Path::new(name).with_extension(""), 0o644)?;
        io::copy(&mut MultiGzDecoder::new(file), &mut plain).map(drop)
    } else if let Some(ending) = UNSUPPORTED.into_iter().find(|ending| is(ending)) {
        let cure = "set 'extract' to false and unpack it in the command";
        Err(io::Error::other(format!("Proffer does not unpack {ending} archives: {cure}")))
    } else {
        Ok(())
    }
}

fn unpack_tar(archive: impl Read, sandbox: &Sandbox) -> io::Result<()> {
    use tar::EntryType;
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            EntryType::Directory => drop(sandbox.directory(&path, None)?),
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

fn unpack_zip(archive: File, sandbox: &Sandbox) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(archive)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let path = PathBuf::from(entry.name()?.as_ref());
        if entry.is_dir() {
            sandbox.directory(&path, None)?;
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
