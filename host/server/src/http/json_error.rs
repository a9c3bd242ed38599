//! A request to one of our own routes that fails, answered as `{"error": "..."}`.

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use proffer_allocator::guest::Fault;
use proffer_rollout::ChangeError;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::engine::Stopped;
use crate::http::body;
use crate::http::text_error::{TextError, UNCONFIRMED};
use crate::policies::signing::SignatureError;
use crate::store::StoreError;

/// Room for the largest settings, twice.
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// Why a request to one of our own routes failed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct JsonError {
    status: StatusCode,
    message: String,
}

impl JsonError {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The same failure, after the name of what it is about.
    pub(crate) fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// Whether the change that failed may have been stored all the same.
    pub(crate) fn is_unconfirmed(&self) -> bool {
        self.status == UNCONFIRMED
    }
}

/// Why a request failed.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Problem {
    /// The cause and, where there is one, the cure.
    error: String,
}

impl IntoResponse for JsonError {
    fn into_response(self) -> Response {
        (self.status, Json(Problem { error: self.message })).into_response()
    }
}

impl From<TextError> for JsonError {
    fn from(TextError { status, message, .. }: TextError) -> Self {
        Self { status, message }
    }
}

impl From<JsonError> for TextError {
    fn from(JsonError { status, message }: JsonError) -> Self {
        Self::new(status, message)
    }
}

impl From<proffer_access::Denied> for JsonError {
    fn from(denied: proffer_access::Denied) -> Self {
        TextError::from(denied).into()
    }
}

impl From<proffer_master::RefusedCall> for JsonError {
    fn from(refusal: proffer_master::RefusedCall) -> Self {
        TextError::from(refusal).into()
    }
}

impl From<Stopped> for JsonError {
    fn from(stopped: Stopped) -> Self {
        TextError::from(stopped).into()
    }
}

impl From<StoreError> for JsonError {
    fn from(error: StoreError) -> Self {
        TextError::from(&error).into()
    }
}

impl From<SignatureError> for JsonError {
    fn from(error: SignatureError) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, error)
    }
}

impl From<proffer_runtime::AdmissionError> for JsonError {
    fn from(refusal: proffer_runtime::AdmissionError) -> Self {
        match refusal.is_hosts_fault() {
            true => Self::new(StatusCode::INTERNAL_SERVER_ERROR, refusal),
            false => Self::new(StatusCode::UNPROCESSABLE_ENTITY, refusal),
        }
    }
}

impl From<ChangeError> for JsonError {
    fn from(error: ChangeError) -> Self {
        let status = match error {
            ChangeError::Terms(_) | ChangeError::Goal(_) => StatusCode::BAD_REQUEST,
            ChangeError::NoTable(_) | ChangeError::NoRevision(_) => StatusCode::NOT_FOUND,
            ChangeError::FirstRound { ref fault, .. }
            | ChangeError::FailsOnTables { ref fault, .. }
                if fault.cause.kind() == Fault::HOST =>
            {
                StatusCode::SERVICE_UNAVAILABLE
            }
            ChangeError::FirstRound { .. } | ChangeError::FailsOnTables { .. } => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

/// The JSON body of a change, whose query string holds at most its message. An empty one is `{}`.
pub(crate) struct Document<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Document<T> {
    type Rejection = JsonError;

    async fn from_request(request: Request, _: &S) -> Result<Self, JsonError> {
        let (mut head, body) = request.into_parts();
        Parameters::<NoParameters>::from_request_parts(&mut head, &()).await?;
        let body = body::read(body, MAX_DOCUMENT_BYTES).await?;
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map(Self).map_err(
            |error| {
                JsonError::new(StatusCode::BAD_REQUEST, format!("cannot read the request: {error}"))
            },
        )
    }
}

/// A change refuses a parameter that it would otherwise ignore.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NoParameters {}

/// A query string, without the `message` that belongs to the change's [`Author`](crate::change::Author).
pub(crate) struct Parameters<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = JsonError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, JsonError> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let rest = Vec::from_iter(pairs.filter(|pair| !pair.starts_with("message="))).join("&");
        let uri = Uri::try_from(format!("/?{rest}")).map_err(JsonError::bad_request)?;
        let query = Query::try_from_uri(&uri);
        query.map(|Query(it)| Self(it)).map_err(|it| JsonError::new(it.status(), it.body_text()))
    }
}
