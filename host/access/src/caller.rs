//! Who sent a request, and what they may do.

use std::fmt;
use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::LocalUser;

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
    pub(crate) tenant: Option<Tenant>,
}

/// What a principal is confined to. It also has no output but that of its own frameworks.
#[derive(Clone, Debug)]
pub struct Tenant {
    /// Its frameworks may take these roles and those below them. `None` allows any.
    pub roles: Option<Arc<[String]>>,
    /// Its tasks may run as these users. `None` allows any.
    pub users: Option<Arc<[String]>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Identity {
    /// The server has no credentials, and lets everyone do everything.
    Unasked,
    /// The server has no credentials, and this user owns the caller's socket.
    Local(LocalUser),
    /// The server has no credentials, and a proxy passed the request on for someone.
    Forwarded,
    /// The server has no credentials, and no process of this machine holds the caller's socket.
    Ownerless,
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
            _ => None,
        }
    }

    /// What the caller is confined to, if anything.
    pub fn tenant(&self) -> Option<&Tenant> {
        self.tenant.as_ref()
    }

    /// The owner of the caller's socket, on a server that tells its callers apart by that.
    pub fn local_user(&self) -> Option<LocalUser> {
        match self.identity {
            Identity::Local(user) => Some(user),
            _ => None,
        }
    }

    /// The one user whose files the caller may read, or `None` if it may read everyone's.
    pub fn confined_to(&self) -> Result<Option<LocalUser>, Denied> {
        match self.identity {
            Identity::Forwarded => Err(Denied::Forwarded),
            Identity::Ownerless => Err(Denied::Ownerless),
            _ if self.tenant.is_some() => Err(Denied::Tenant),
            _ => Ok(self.local_user().filter(|user| !user.controls_this_process())),
        }
    }

    /// Fails if the server has credentials and the caller has proved none.
    pub fn require_identity(&self) -> Result<(), Denied> {
        match self.identity {
            Identity::Anonymous | Identity::Unrecognised => Err(Denied::UnprovedPrincipal),
            _ => Ok(()),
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
            Identity::Local(user) => Denied::OtherUser(*user),
            Identity::Forwarded => Denied::Forwarded,
            Identity::Ownerless => Denied::Ownerless,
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
    #[error(
        "the user {0} may not change this cluster or join it as an agent: only root and the \
         master's user ({own}) may. Act as one of them, or start the master with --credentials",
        own = LocalUser::current()
    )]
    OtherUser(LocalUser),
    #[error(
        "a forwarded request may only read state, since nothing says who sent it: \
         connect directly or through a tunnel of your own, or start this server with --credentials"
    )]
    Forwarded,
    #[error(
        "this connection may only read state, since no user of this machine holds its other end: \
         connect from this machine and wait for the answer, or start this server with --credentials"
    )]
    Ownerless,
    #[error(
        "this principal is confined to the output of its own frameworks, \
         which it reads through the master, as `proffer logs` does"
    )]
    Tenant,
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
            Self::NoGate => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::FORBIDDEN,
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
