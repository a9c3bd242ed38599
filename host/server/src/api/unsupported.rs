//! Names what Mesos serves and Proffer does not.

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};

use crate::http::json_error::JsonError;
use crate::http::text_error::TextError;

/// Answers a request that matches no route.
pub(crate) async fn refuse(uri: Uri) -> Response {
    match uri.path().split('/').nth(1).unwrap_or_default() {
        "proffer" => {
            let cure = "there is no such route: /proffer/v1/openapi.json lists them";
            JsonError::new(StatusCode::NOT_FOUND, cure).into_response()
        }
        first_segment => refusal(first_segment).into_response(),
    }
}

fn refusal(first_segment: &str) -> TextError {
    match first_segment {
        // The driver posts each message to a path named after its protobuf type.
        message if message.starts_with("mesos.") => {
            let refusal = not_implemented(
                "Mesos's own libmesos or agent: set MESOS_NATIVE_JAVA_LIBRARY to what \
                 `proffer libmesos` prints, or use the v1 HTTP API. Agents are `proffer agent`",
            );
            // The driver shows its user no reply.
            tracing::warn!(?message, "{}", refusal.message);
            refusal
        }
        _ => TextError::new(StatusCode::NOT_FOUND, "404 Not Found."),
    }
}

fn not_implemented(what: &str) -> TextError {
    TextError::new(StatusCode::NOT_IMPLEMENTED, format!("Proffer does not support {what}"))
}
