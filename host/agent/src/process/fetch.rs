//! Fetches a command's URIs into its sandbox. This runs as the task's user, with only its rights.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use reqwest::Url;

use super::download::Downloader;
use super::{Uri, archive};
use crate::disk::Sandbox;

pub(super) fn fetch(
    uri: &Uri,
    sandbox: &Sandbox,
    downloader: Option<&Downloader>,
) -> io::Result<()> {
    let source = Source::parse(&uri.value)?;
    let attempt = || {
        let name = uri.output_file.clone().unwrap_or_else(|| source.file_name());
        let create =
            |mode| sandbox.create(name.as_ref(), if uri.executable { 0o755 } else { mode });
        let mut file;
        match &source {
            Source::File(path) => {
                let mut original = File::open(path)?;
                file = create(original.metadata()?.permissions().mode())?;
                io::copy(&mut original, &mut file)?;
            }
            Source::Web(url) => {
                file = create(0o644)?;
                downloader.ok_or(io::ErrorKind::Unsupported)?.download(url, &mut file)?;
            }
        }
        file.rewind()?;
        if uri.extract && !uri.executable { archive::unpack(&name, &file, sandbox) } else { Ok(()) }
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
