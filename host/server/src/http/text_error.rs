//! A request that fails, answered in plain text as Mesos does.

use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use proffer_mesos::{DecodeError, MediaTypeError};

use crate::engine::Stopped;
use crate::store::StoreError;

/// A change may have been stored. After a 503, it was not.
pub(crate) const UNCONFIRMED: StatusCode = StatusCode::GATEWAY_TIMEOUT;

#[derive(Debug)]
pub(crate) struct TextError {
    pub status: StatusCode,
    pub message: String,
    /// Nothing was done, and the same request may succeed in a moment.
    retry: bool,
}

impl TextError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        TextError { status, message: message.to_string(), retry: false }
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn no_leader() -> Self {
        TextError {
            retry: true,
            ..Self::unavailable("No leader elected, or ZooKeeper cannot confirm one")
        }
    }
}

/// The status that the master or the codec gives as a number.
pub(crate) fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

impl IntoResponse for TextError {
    fn into_response(self) -> Response {
        let mut response = (self.status, self.message).into_response();
        if self.retry {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

impl From<proffer_master::RefusedCall> for TextError {
    fn from(refusal: proffer_master::RefusedCall) -> Self {
        Self::new(status(refusal.status), refusal.message)
    }
}

impl From<proffer_access::Denied> for TextError {
    fn from(denied: proffer_access::Denied) -> Self {
        Self::new(denied.status(), denied)
    }
}

impl From<MediaTypeError> for TextError {
    fn from(error: MediaTypeError) -> Self {
        Self::new(status(error.status()), error)
    }
}

impl From<DecodeError> for TextError {
    fn from(error: DecodeError) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl From<&StoreError> for TextError {
    fn from(error: &StoreError) -> Self {
        match error {
            StoreError::Unconfirmed(_) => Self::new(UNCONFIRMED, error),
            _ => Self::unavailable(error),
        }
    }
}

impl From<Stopped> for TextError {
    fn from(stopped: Stopped) -> Self {
        Self::unavailable(stopped)
    }
}
