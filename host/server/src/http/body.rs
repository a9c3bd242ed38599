//! Reads a request's body, within limits of size and time.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use futures_util::StreamExt;

use crate::http::text_error::TextError;

const MAX_WAIT: Duration = Duration::from_secs(60);

pub(crate) async fn read(body: Body, limit: usize) -> Result<Bytes, TextError> {
    proffer_client::running_timeout(MAX_WAIT, collect(body, limit)).await.unwrap_or_else(|_| {
        let message = format!("The request's body did not arrive within {MAX_WAIT:?}");
        Err(TextError::new(StatusCode::REQUEST_TIMEOUT, message))
    })
}

async fn collect(body: Body, limit: usize) -> Result<Bytes, TextError> {
    let too_large = || {
        let message = format!("The request's body is over the limit of {} MiB", limit >> 20);
        TextError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut all) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| TextError::new(StatusCode::BAD_REQUEST, error))?;
        if all.len() + chunk.len() > limit {
            return Err(too_large());
        }
        all.extend_from_slice(&chunk);
    }
    Ok(all.into())
}

#[cfg(test)]
mod tests {
    use futures_util::stream;

    use super::*;

    #[tokio::test]
    async fn a_body_of_unstated_length_is_cut_off_at_the_limit() {
        let chunks = || stream::repeat_with(|| Ok::<_, std::io::Error>(vec![0; 1024]));
        let whole = read(Body::from_stream(chunks().take(4)), 4096).await;
        assert_eq!(whole.unwrap().len(), 4096);
        let endless = read(Body::from_stream(chunks()), 4096).await;
        assert_eq!(endless.unwrap_err().status, StatusCode::PAYLOAD_TOO_LARGE);
    }
}
