//! Who sent a request, and what they may do.

use std::fmt;
use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// Something that a principal may be allowed to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    /// See the cluster's state, and files in sandboxes.
    Read,
    /// Subscribe as a framework, and so run commands on agents.
    Framework,
    /// Join as an agent.
    Agent,
    /// Change the policy, weights, quota and the like. Includes [`Right::Read`].
    Operate,
}

impl Right {
    pub(crate) const ALL: [Right; 4] =
        [Right::Read, Right::Framework, Right::Agent, Right::Operate];

    /// As the credentials file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Right::Read => "read",
            Right::Framework => "framework",
            Right::Agent => "agent",
            Right::Operate => "operate",
        }
    }
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// The sender of a request. A handler takes it as an argument.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) identity: Identity,
    pub(crate) rights: Arc<[Right]>,
}

#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// The server has no credentials.
    Unasked,
    Anonymous,
    /// Sent a credential that is not in the file.
    Unrecognised,
    Principal(Arc<str>),
}

impl Caller {
    /// The name that the caller proved. There is none on a server without credentials.
    pub fn principal(&self) -> Option<&str> {
        match &self.identity {
            Identity::Principal(name) => Some(name),
            Identity::Unasked | Identity::Anonymous | Identity::Unrecognised => None,
        }
    }

    /// Fails if the server has credentials and the caller has proved none.
    pub fn require_identity(&self) -> Result<(), Denied> {
        match self.identity {
            Identity::Unasked | Identity::Principal(_) => Ok(()),
            Identity::Anonymous | Identity::Unrecognised => Err(Denied::UnprovedPrincipal),
        }
    }

    /// Succeeds if the caller has `right`.
    pub fn require(&self, right: Right) -> Result<(), Denied> {
        let has = |right| self.rights.contains(&right);
        if has(right) || (right == Right::Read && has(Right::Operate)) {
            return Ok(());
        }
        Err(match &self.identity {
            Identity::Unasked | Identity::Anonymous => Denied::NoCredential,
            Identity::Unrecognised => Denied::WrongCredential,
            Identity::Principal(name) => Denied::NoRight { principal: name.to_string(), right },
        })
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Denied;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Denied> {
        parts.extensions.get().cloned().ok_or(Denied::NoGate)
    }
}

/// Why a request is turned away.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Denied {
    #[error("this needs a principal and its secret, sent with HTTP Basic authentication")]
    NoCredential,
    #[error("the principal or its secret is wrong")]
    WrongCredential,
    #[error("a principal is named without its secret: send both with HTTP Basic, or name none")]
    UnprovedPrincipal,
    #[error(
        "principal {principal:?} lacks the right `{right}`: \
         add it to that principal's \"rights\" in the --credentials file"
    )]
    NoRight { principal: String, right: Right },
    #[error("a page from another site may not change anything here")]
    CrossSite,
    #[error(
        "this server does not know itself as {0:?}: \
         use its IP address, or start it with --allowed-host and that name"
    )]
    UnknownHost(String),
    #[error("this route is served without access control")]
    NoGate,
}

impl Denied {
    /// The HTTP status to answer with.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::NoCredential | Self::WrongCredential | Self::UnprovedPrincipal => {
                StatusCode::UNAUTHORIZED
            }
            Self::NoRight { .. } | Self::CrossSite | Self::UnknownHost(_) => StatusCode::FORBIDDEN,
            Self::NoGate => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl IntoResponse for Denied {
    fn into_response(self) -> Response {
        let body = Json(serde_json::json!({ "error": self.to_string() }));
        let mut response = (self.status(), body).into_response();
        if self.status() == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Basic realm=\"proffer\"");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response
    }
}
