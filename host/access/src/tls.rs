//! A server's certificate and key.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

/// What a [`Listener`](crate::Listener) needs to speak HTTPS. Clones share a
/// [reload](Self::reload).
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor, Arc<Files>);

/// A certificate's files, and what they held when they were last fit for use.
#[derive(Debug)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
    current: RwLock<Arc<CertifiedKey>>,
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.current.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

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
        let current = read_pair(certificate, key)?.into();
        let files = Arc::new(Files { certificate: certificate.into(), key: key.into(), current });
        let config = rustls::ServerConfig::builder_with_provider(crypto_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|cause| unusable(cause, certificate, key))?
            .with_no_client_auth()
            .with_cert_resolver(files.clone());
        Ok(Tls(Arc::new(config).into(), files))
    }

    /// Reads both files again, for new connections. After an error, the earlier pair stays in use.
    pub fn reload(&self) -> Result<(), TlsError> {
        let Files { certificate, key, current } = &*self.1;
        let pair = read_pair(certificate, key)?;
        *current.write().unwrap_or_else(PoisonError::into_inner) = pair;
        Ok(())
    }

    /// Reads one or more certificates.
    pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
            .map_err(|error| pem_error(error, path, "certificate"))
    }
}

fn read_pair(certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>, TlsError> {
    let chain = Tls::read_certificates(certificate)?;
    let private_key = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| pem_error(error, key, "unencrypted private key"))?;
    let pair = CertifiedKey::from_der(chain, private_key, &crypto_provider());
    pair.map(Arc::new).map_err(|cause| unusable(cause, certificate, key))
}

fn unusable(cause: rustls::Error, certificate: &Path, key: &Path) -> TlsError {
    TlsError::Unusable { certificate: certificate.into(), key: key.into(), cause }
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
