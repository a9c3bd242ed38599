//! A subscriber's events as a RecordIO stream.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use proffer_master::{Offer, Output, offers_event};
use proffer_mesos::{Encoding, operator, recordio, scheduler};

use crate::blocking;
use crate::engine::Inbox;

/// mesos-go refuses a longer record.
const MAX_RECORD_BYTES: usize = 4 << 20;

/// Rarely over [`MAX_RECORD_BYTES`], so that few are encoded twice.
const MAX_OFFERS_PER_EVENT: usize = 2048;

/// More offers take long enough to encode to hold up other connections.
const MAX_OFFERS_ENCODED_IN_PLACE: usize = 256;

/// The same in both APIs.
const JSON_HEARTBEAT: &[u8] = br#"{"type":"HEARTBEAT"}"#;

/// Streams `first`, and then whatever arrives in `inbox`.
pub(super) fn respond(encoding: Encoding, first: Option<Vec<u8>>, inbox: Inbox) -> Response {
    let rest = stream::unfold(inbox, move |inbox| async move {
        let burst = inbox.burst().await?;
        let records = match burst.iter().map(count_offers).sum() {
            ..=MAX_OFFERS_ENCODED_IN_PLACE => encode(encoding, &burst),
            _ => blocking(move || encode(encoding, &burst)).await,
        };
        Some((records, inbox))
    });
    let body = Body::from_stream(stream::iter(first).chain(rest).map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, encoding.media_type())], body).into_response()
}

fn count_offers(output: &Output) -> usize {
    if let Output::Offers { offers, .. } = output { offers.len() } else { 0 }
}

fn encode(encoding: Encoding, burst: &[Output]) -> Vec<u8> {
    let mut records = Vec::new();
    for output in burst {
        match output {
            Output::Offers { offers, .. } => offers
                .chunks(MAX_OFFERS_PER_EVENT)
                .for_each(|offers| encode_offers(encoding, offers, &mut records)),
            Output::Scheduler { event, .. } => {
                recordio::frame_into(&encoding.encode(&**event), &mut records);
            }
            Output::Operator { event, .. } => {
                recordio::frame_into(&encoding.encode(&**event), &mut records);
            }
            _ => {}
        }
    }
    // Clients that read JSON by lines see a record only once the next one begins.
    if encoding == Encoding::Json && burst.last().is_some_and(must_be_seen_at_once) {
        recordio::frame_into(JSON_HEARTBEAT, &mut records);
    }
    records
}

fn encode_offers(encoding: Encoding, offers: &[Offer], records: &mut Vec<u8>) {
    let event = encoding.encode(&offers_event(offers));
    if event.len() < MAX_RECORD_BYTES || offers.len() == 1 {
        return recordio::frame_into(&event, records);
    }
    let (first, second) = offers.split_at(offers.len() / 2);
    encode_offers(encoding, first, records);
    encode_offers(encoding, second, records);
}

/// An ERROR needs no beat either, because the stream ends after it.
fn must_be_seen_at_once(output: &Output) -> bool {
    use scheduler::event::Type::{Error, Heartbeat};
    match output {
        Output::Scheduler { event, .. } => !matches!(event.r#type(), Heartbeat | Error),
        Output::Operator { event, .. } => event.r#type() != operator::event::Type::Heartbeat,
        _ => true,
    }
}
