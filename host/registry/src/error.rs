//! What can go wrong with a registry, each with its cure.

use std::time::Duration;

use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;

/// A module was not pushed or pulled.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum RegistryError {
    #[error(
        "write oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:DIGEST, with the repository in lower case"
    )]
    Reference,
    #[error("a module is pushed to a tag: write oci://HOST/REPOSITORY:TAG")]
    PushToDigest,
    #[error("cannot use Docker's stored login: {0}")]
    Login(String),
    #[error(
        "the registry wants a login, or has no such repository: run `docker login` for its host"
    )]
    NoLogin,
    #[error(
        "the registry refuses the login of {0:?}: check its rights, or run `docker login` again"
    )]
    Refused(String),
    #[error("the registry has no such module: check the repository and the tag")]
    NotFound,
    #[error(
        "cannot reach the registry: {0}. Beyond loopback it must speak HTTPS, with an issuer that \
         this machine or SSL_CERT_FILE trusts"
    )]
    Unreachable(String),
    #[error(
        "it holds {0}, and not one layer of application/wasm: push it with `proffer policy push`"
    )]
    NotWasm(String),
    #[error("the module is over the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the module did not arrive as its digest promises: {0}")]
    Download(std::io::Error),
    #[error("the registry took longer than {0:?}")]
    Late(Duration),
    #[error("the registry failed: {0:.500}")]
    Other(String),
}

impl RegistryError {
    pub(crate) fn of(error: OciDistributionError, auth: &RegistryAuth) -> Self {
        use OciDistributionError as Oci;
        let refused = || match auth {
            RegistryAuth::Basic(user, _) => Self::Refused(user.clone()),
            _ => Self::NoLogin,
        };
        match &error {
            Oci::UnauthorizedError { .. }
            | Oci::AuthenticationFailure(_)
            | Oci::ServerError { code: 401 | 403, .. } => refused(),
            Oci::ImageManifestNotFoundError(_) | Oci::ServerError { code: 404, .. } => {
                Self::NotFound
            }
            Oci::RegistryError { envelope, .. } => match envelope.errors.first().map(|it| &it.code)
            {
                Some(OciErrorCode::Unauthorized | OciErrorCode::Denied) => refused(),
                Some(OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown) => Self::NotFound,
                _ => Self::Other(error.to_string().trim_end().into()),
            },
            Oci::RequestError(cause) if cause.is_connect() || cause.is_timeout() => {
                Self::Unreachable(proffer_client::root_cause(cause))
            }
            _ => Self::Other(error.to_string().trim_end().into()),
        }
    }
}
