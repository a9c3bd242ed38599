//! Downloads over HTTP, with the proxies and certificates that the agent's environment names.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;
use std::{env, path};

use reqwest::header::LOCATION;
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Response, StatusCode, Url};

/// How long a server may stay silent.
const STALL_LIMIT: Duration = Duration::from_secs(60);

const MAX_REDIRECTS: usize = 10;

/// The variables of this process that a download heeds. A proxy's URL may hold a password, so
/// they are for helpers only, and never for a command.
pub fn environment() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(_, value)| !value.is_empty()).filter_map(|(name, value)| {
        let value = match &*name.to_str()?.to_ascii_lowercase() {
            // For curl a star covers every host, but for reqwest only those that have names.
            "no_proxy" if value == "*" => "*,0.0.0.0/0,::/0".into(),
            "http_proxy" | "https_proxy" | "all_proxy" | "no_proxy" => value,
            // Helpers have another working directory.
            "ssl_cert_file" | "ssl_cert_dir" => {
                env::join_paths(env::split_paths(&value).flat_map(path::absolute)).ok()?
            }
            _ => return None,
        };
        Some((name, value))
    })
}

pub struct Downloader(Client);

impl Downloader {
    /// Reads the trusted certificates.
    pub fn new() -> io::Result<Self> {
        proffer_client::install_crypto();
        let within_origin = |attempt: Attempt| match attempt.previous() {
            [first, ..] if first.origin() != attempt.url().origin() => attempt.stop(),
            _ => Policy::limited(MAX_REDIRECTS).redirect(attempt),
        };
        let client = Client::builder().connect_timeout(STALL_LIMIT).read_timeout(STALL_LIMIT);
        // Each download has a runtime of its own, which its connections must not outlive.
        let client = client.pool_max_idle_per_host(0).redirect(Policy::custom(within_origin));
        let client = client.build().map_err(|error| {
            let cure = "check the agent's SSL_CERT_FILE, or install the system's certificates";
            io::Error::other(format!("cannot fetch over HTTP: {}: {cure}", cause(error)))
        });
        client.map(Downloader)
    }

    pub fn download(&self, url: &Url, file: &mut File) -> io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut response = self.get(url.clone()).await?;
            while let Some(chunk) = response.chunk().await.map_err(cause)? {
                file.write_all(&chunk)?;
            }
            Ok(())
        })
    }

    /// Asks afresh at each new origin, where reqwest would go on without the proxy's login.
    async fn get(&self, mut url: Url) -> io::Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.0.get(url).send().await.map_err(cause)?;
            let location = response.headers().get(LOCATION);
            let next = location.and_then(|to| response.url().join(to.to_str().ok()?).ok());
            url = match (response.status(), next) {
                (StatusCode::OK, _) => return Ok(response),
                (status, Some(next)) if status.is_redirection() => next,
                (status, _) => return Err(io::Error::other(format!("the answer was {status}"))),
            };
        }
        Err(io::Error::other("too many redirects"))
    }
}

/// Leaves out the URL, which may hold a secret.
fn cause(error: reqwest::Error) -> io::Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    io::Error::other(causes.last().map(ToString::to_string).unwrap_or_default())
}
