//! A server's certificate and key.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// What a [`Listener`](crate::Listener) needs to speak HTTPS.
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor);

/// A certificate or key cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum TlsError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{path} holds no {expected} in PEM form")]
    NotPem { path: PathBuf, expected: &'static str },
    #[error("the key in {key} does not serve the certificate in {certificate}: {cause}")]
    Unusable { certificate: PathBuf, key: PathBuf, cause: rustls::Error },
}

impl Tls {
    /// Reads a chain of certificates, the server's own first, and its private key.
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        let chain = Self::read_certificates(certificate)?;
        let private_key = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| pem_error(error, key, "unencrypted private key"))?;
        let provider = Arc::new(crypto_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private_key))
            .map_err(|cause| TlsError::Unusable {
                certificate: certificate.into(),
                key: key.into(),
                cause,
            })?;
        Ok(Tls(Arc::new(config).into()))
    }

    /// Reads one or more certificates.
    pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
            .map_err(|error| pem_error(error, path, "certificate"))
    }
}

/// The cryptography of every server and client.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small to build")]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Drops the parser's message, which can quote a line of the key.
fn pem_error(error: pem::Error, path: &Path, expected: &'static str) -> TlsError {
    match error {
        pem::Error::Io(cause) => TlsError::Unreadable { path: path.into(), cause },
        _ => TlsError::NotPem { path: path.into(), expected },
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Tls(..)")
    }
}
