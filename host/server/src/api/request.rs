//! What the calls of the v1 APIs share: one method, two encodings, a limit on size.

use axum::extract::{FromRequest, Request};
use axum::http::header::{ACCEPT, ALLOW, AsHeaderName, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use proffer_mesos::{Encoding, MAX_CALL_BYTES, Message};

use crate::blocking;
use crate::http::body;
use crate::http::text_error::TextError;

/// A larger body takes long enough to decode to hold up other connections.
const MAX_DECODED_IN_PLACE: usize = 64 << 10;

/// A decoded call.
pub(crate) struct Posted<M> {
    /// Boxed, or each future on its way would be copied with room for it.
    pub call: Box<M>,
    pub headers: Headers,
    encoding: Encoding,
    body: Bytes,
}

impl<M: Message + 'static> Posted<M> {
    /// Fails if the body holds something that decoding has passed over.
    pub async fn refuse_unknown_fields(&self) -> Result<(), TextError> {
        let (encoding, body) = (self.encoding, self.body.clone());
        Ok(blocking(move || encoding.refuse_unknown_fields::<M>(&body)).await?)
    }
}

pub(crate) struct Headers(pub HeaderMap);

impl Headers {
    /// A value that is not ASCII reads as empty, which no caller takes for valid.
    pub fn text(&self, name: impl AsHeaderName) -> Option<&str> {
        self.0.get(name).map(|value| value.to_str().unwrap_or_default())
    }

    pub fn accepted_encoding(&self) -> Result<Encoding, TextError> {
        Ok(Encoding::from_accept(self.text(ACCEPT))?)
    }
}

impl<S: Sync, M: Message + 'static> FromRequest<S> for Posted<M> {
    type Rejection = Response;

    async fn from_request(request: Request, _: &S) -> Result<Self, Response> {
        if request.method() != Method::POST {
            let message = format!(
                "405 Method Not Allowed. Expecting one of {{ 'POST' }}, but received '{}'.",
                request.method()
            );
            let refusal = TextError::new(StatusCode::METHOD_NOT_ALLOWED, message);
            return Err(([(ALLOW, "POST")], refusal).into_response());
        }
        decode(request).await.map_err(IntoResponse::into_response)
    }
}

async fn decode<M: Message + 'static>(request: Request) -> Result<Posted<M>, TextError> {
    let (head, body) = request.into_parts();
    let headers = Headers(head.headers);
    let body = body::read(body, MAX_CALL_BYTES).await?;
    let encoding = Encoding::from_content_type(headers.text(CONTENT_TYPE))?;
    let is_small = body.len() <= MAX_DECODED_IN_PLACE;
    let decode = move || (encoding.decode(&body).map(Box::new), body);
    let (call, body) = if is_small { decode() } else { blocking(decode).await };
    Ok(Posted { call: call?, headers, encoding, body })
}
