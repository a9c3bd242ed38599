//! The flags of everything that talks to a master.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use proffer_client::{Client, Credential, Options, credential_from_environment};

use crate::signals;

#[derive(clap::Args, Clone)]
#[group(id = "connect")]
#[command(next_help_heading = "Reaching the master")]
pub struct Args {
    /// HOST:PORT, an http:// or https:// URL, or zk://HOSTS/PATH
    // Parsed later, because clap's messages would repeat a password in it.
    #[arg(long, env = "PROFFER_MASTER", hide_env_values = true, default_value = "127.0.0.1:5050")]
    master: String,
    /// A file with a principal and its secret [or set PROFFER_PRINCIPAL and PROFFER_SECRET]
    #[arg(long, env = "PROFFER_CREDENTIAL", value_name = "FILE")]
    credential: Option<PathBuf>,
    /// Speak TLS, and trust only the issuers in this PEM file
    #[arg(long, env = "PROFFER_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Args {
    pub fn client(&self) -> anyhow::Result<Client> {
        let master = self.master.parse().context("cannot use --master")?;
        let credential = match &self.credential {
            Some(path) => Some(Credential::read(path)?),
            None => credential_from_environment()?,
        };
        Ok(Client::new(Options { master, credential, ca_file: self.ca_file.clone(), tls: false })?)
    }

    /// Reads the files of these flags again, for the later requests of `client`.
    pub fn reload(&self, client: &Client) {
        if self.credential.is_some() || self.ca_file.is_some() {
            let reloaded = self.client().map(|fresh| client.take_access_from(&fresh));
            signals::report("--credential and --ca-file", reloaded);
        }
    }
}

/// Runs a command's requests to their end.
pub fn block_on<T>(requests: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(requests)
}

/// Runs a command that fails only by an error.
pub fn succeed(requests: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    block_on(requests).map(|()| ExitCode::SUCCESS)
}
