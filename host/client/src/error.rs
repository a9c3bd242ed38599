//! What can go wrong on the way to a master, each with its cure.

use std::error::Error as _;

use reqwest::{StatusCode, Url};

/// A request did not get the answer that it wanted.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("cannot use the CA file: {0}")]
    CaFile(String),
    #[error("set both PROFFER_PRINCIPAL and PROFFER_SECRET, or neither")]
    HalfACredential,
    #[error("cannot set up an HTTP client: {0}")]
    Setup(String),
    #[error("cannot reach a master at {master}: {cause}. Start one, or correct its address")]
    Unreachable { master: String, cause: String },
    #[error(
        "cannot speak TLS with {master}: {cause}. \
         Check that it has --tls-cert for this name, and give its issuer with --ca-file"
    )]
    Tls { master: String, cause: String },
    #[error("{master} did not answer in HTTP. If it has --tls-cert, use https:// or --ca-file")]
    NotHttp { master: String },
    #[error("the connection to {master} broke before it answered: {cause}")]
    Broken { master: String, cause: String },
    #[error("lost the events of {master}: {cause}")]
    Stream { master: String, cause: String },
    #[error("{master} lost the lead before it answered: see whether the request took effect")]
    Replaced { master: String },
    #[error("cannot ask ZooKeeper at {url} for the leader: {cause}. Check that it is running")]
    ZooKeeper { url: String, cause: zookeeper_client::Error },
    #[error("no master leads at {0}. Start one with that URL as its --zk")]
    NoLeader(String),
    #[error("{master} redirects to {location:?}, {problem}")]
    Redirect { master: String, location: String, problem: &'static str },
    #[error(
        "{master} wants a credential: \
         give --credential FILE, or set PROFFER_PRINCIPAL and PROFFER_SECRET"
    )]
    NoCredential { master: String },
    #[error("{master} does not accept the credential of {principal:?}: check it and its secret")]
    Unauthorized { master: String, principal: String },
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    #[error("cannot understand the answer from {url}: {cause}. Is it a master of this release?")]
    Answer { url: String, cause: serde_json::Error },
}

impl Error {
    /// Whether the same request may succeed later, with nothing changed on this side.
    pub fn is_transient(&self) -> bool {
        use Error::*;
        match self {
            Unreachable { .. } | Broken { .. } | Replaced { .. } => true,
            Stream { .. } | ZooKeeper { .. } | NoLeader(_) => true,
            // Standbys can point at each other for a moment during an election.
            Redirect { .. } => true,
            Refused { status, .. } => status.is_server_error(),
            _ => false,
        }
    }

    /// The status that the master answered with, if it did.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Error::Refused { status, .. } => Some(*status),
            Error::NoCredential { .. } | Error::Unauthorized { .. } => {
                Some(StatusCode::UNAUTHORIZED)
            }
            _ => None,
        }
    }

    pub(crate) fn transport(url: &Url, error: &reqwest::Error) -> Self {
        let (master, cause) = (name(url), root_cause(error));
        let mut causes = std::iter::successors(error.source(), |&cause| inner(cause));
        if causes.clone().any(|cause| cause.is::<rustls::Error>()) {
            Error::Tls { master, cause }
        } else if error.is_connect() {
            Error::Unreachable { master, cause }
        } else if causes.any(|cause| cause.downcast_ref().is_some_and(hyper::Error::is_parse)) {
            Error::NotHttp { master }
        } else {
            Error::Broken { master, cause }
        }
    }
}

/// A URL's server, for messages.
pub(crate) fn name(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub type Cause = dyn std::error::Error + 'static;

/// An I/O error's `source` skips the error that it wraps.
fn inner(error: &Cause) -> Option<&Cause> {
    match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as &Cause),
        None => error.source(),
    }
}

/// The text of the last error in a chain of causes.
pub fn root_cause(error: &Cause) -> String {
    inner(error).map_or_else(|| error.to_string(), root_cause)
}
