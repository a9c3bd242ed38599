//! Fetches a command's URIs into its sandbox. This runs as the task's user, with only its rights.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reqwest::Url;

use super::cache::Cache;
use super::download::Downloader;
use super::{Uri, archive};
use crate::disk::Sandbox;

pub(super) fn fetch(
    uri: &Uri,
    sandbox: &Sandbox,
    downloader: Option<&Downloader>,
    cache: Option<&Cache>,
) -> io::Result<()> {
    let source = Source::parse(&uri.value)?;
    let attempt = || {
        let name = uri.output_file.clone().unwrap_or_else(|| source.file_name());
        let create =
            |mode| sandbox.create(name.as_ref(), if uri.executable { 0o755 } else { mode });
        let unpacks = uri.extract && !uri.executable && archive::is_packed(&name);
        let copy = |mut original: File, mode| {
            let mut file = create(mode)?;
            io::copy(&mut original, &mut file).map(|_| file)
        };
        let download = |url, file: &mut File| {
            downloader.ok_or(io::ErrorKind::Unsupported)?.download(url, file)
        };
        let mut file = match (&source, cache) {
            (Source::File(path), _) => {
                let original = File::open(path)?;
                let mode = original.metadata()?.permissions().mode();
                copy(original, mode)?
            }
            (Source::Web(url), None) => {
                let mut file = create(0o644)?;
                download(url, &mut file).map(|()| file)?
            }
            (Source::Web(url), Some(cache)) => {
                let kept = cache.open(url.as_str(), |file| download(url, file))?;
                // As in Mesos, the sandbox gets the contents of a cached archive, and no copy of it.
                if unpacks { kept } else { copy(kept, 0o644)? }
            }
        };
        file.rewind()?;
        if unpacks { archive::unpack(&name, &file, sandbox) } else { Ok(()) }
    };
    attempt().map_err(|error| io::Error::other(format!("cannot fetch {source}: {error}")))
}

/// Whether fetching `uri` takes a [`Downloader`].
pub(super) fn is_download(uri: &Uri) -> bool {
    matches!(Source::parse(&uri.value), Ok(Source::Web(_)))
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
