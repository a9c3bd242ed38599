//! The flags that say who may connect to a master or an agent.

use std::path::PathBuf;

use proffer_access::{Credentials, ListenOptions, Tls};

use crate::signals;

#[derive(clap::Args)]
#[group(id = "listen")]
#[command(next_help_heading = "Access")]
pub struct Args {
    /// Admit only the principals in this file, with the rights that it gives them
    #[arg(long, alias = "http-credentials", value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Let anyone who can connect do anything, as any user, also from beyond loopback
    #[arg(long, conflicts_with = "credentials")]
    allow_unauthenticated: bool,
    /// Speak only HTTPS, with the chain of certificates in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A further DNS name under which browsers reach this server
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    allowed_host: Vec<String>,
}

impl Args {
    pub fn options(&self) -> anyhow::Result<ListenOptions> {
        let tls = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        Ok(ListenOptions {
            credentials: self.credentials.as_deref().map(Credentials::read).transpose()?,
            tls: tls.map(|(certificate, key)| Tls::read(certificate, key)).transpose()?,
            allow_unauthenticated: self.allow_unauthenticated,
            hosts: self.allowed_host.clone(),
        })
    }
}

/// Reads the files of these flags again.
pub fn reload(options: &ListenOptions) {
    if let Some(credentials) = &options.credentials {
        signals::report("--credentials", credentials.reload());
    }
    if let Some(tls) = &options.tls {
        signals::report("--tls-cert and --tls-key", tls.reload());
    }
}
