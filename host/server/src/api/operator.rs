//! `POST /api/v1`.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use proffer_access::Right;
use proffer_master::Reply;
use proffer_mesos::operator::{Call, call};
use proffer_mesos::{Encoding, recordio, v1};

use super::request::Posted;
use super::{endpoints, events};
use crate::blocking;
use crate::change::{Author, Change, Draft};
use crate::http::text_error::{TextError, status};
use crate::term::Term;

pub(crate) async fn call(
    term: Term,
    author: Author,
    posted: Posted<Call>,
) -> Result<Response, TextError> {
    let encoding = posted.headers.accepted_encoding()?;
    if only_reads(posted.call.r#type()) {
        return read(term, posted.call, encoding).await;
    }
    author.caller.require(Right::Operate)?;
    posted.refuse_unknown_fields().await?;
    change(&term, author, posted.call).await
}

/// Makes a call that changes something, for a caller who has the right to operate.
pub(super) async fn change(
    term: &Term,
    author: Author,
    call: Box<Call>,
) -> Result<Response, TextError> {
    let principal = author.caller.principal().map(str::to_owned);
    let act = move |draft: &mut Draft| {
        if let Reply::Change(prepared) =
            draft.master.prepare(*call, principal.as_deref(), draft.now)?
        {
            draft.add(prepared);
        }
        Ok(())
    };
    Ok(status(Change::default().make(term, author, act).await?.mesos_status).into_response())
}

fn only_reads(kind: call::Type) -> bool {
    matches!(kind, call::Type::Unknown | call::Type::Subscribe)
        || kind.as_str_name().starts_with("GET_")
}

async fn read(term: Term, call: Box<Call>, encoding: Encoding) -> Result<Response, TextError> {
    match term.engine.call(move |master, now| master.prepare(*call, None, now)).await?? {
        Reply::Read(query) => {
            let mut response = term.render(move |snapshot| snapshot.answer(query)).await?;
            if let Some(answer) = &mut response.get_metrics {
                let more = endpoints::process_metrics(Some(&term)).await?.into_iter();
                answer.metrics.extend(more.map(|(name, n)| v1::Metric { name, value: Some(n) }));
            }
            let body = blocking(move || encoding.encode(&response)).await;
            Ok(([(CONTENT_TYPE, encoding.media_type())], body).into_response())
        }
        Reply::Subscribe => {
            let subscribing = term.engine.connect(|master, connection, now| {
                Ok(master.handle_operator_subscribe(connection, now)?)
            });
            let (inbox, snapshot) = subscribing.await?;
            let first = blocking(move || recordio::frame(&encoding.encode(&snapshot.subscribed())));
            Ok(events::respond(encoding, Some(first.await), inbox))
        }
        Reply::Change(_) => Err(TextError::new(status(500), "A call that reads has made a change")),
    }
}
