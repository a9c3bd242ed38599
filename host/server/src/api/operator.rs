//! `POST /api/v1`.

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use proffer_access::{Caller, Right};
use proffer_master::Reply;
use proffer_mesos::operator::{Call, call};
use proffer_mesos::{Encoding, recordio, v1};

use super::request::Posted;
use super::{endpoints, events};
use crate::blocking;
use crate::engine::Stopped;
use crate::http::text_error::{TextError, status};
use crate::term::Term;

pub(crate) async fn call(
    term: Term,
    caller: Caller,
    posted: Posted<Call>,
) -> Result<Response, TextError> {
    let encoding = posted.headers.accepted_encoding()?;
    let principal = caller.principal().map(str::to_owned);
    if only_reads(posted.call.r#type()) {
        return answer(term, posted.call, principal, encoding).await;
    }
    caller.require(Right::Operate)?;
    posted.refuse_unknown_fields().await?;
    // In a task of its own, so that a client's hanging up cannot leave a stored change unapplied.
    let change = tokio::spawn(async move {
        let _alone = term.changing.lock().await;
        answer(term.clone(), posted.call, principal, encoding).await
    });
    change.await.map_err(|_| Stopped)?
}

fn only_reads(kind: call::Type) -> bool {
    matches!(kind, call::Type::Unknown | call::Type::Subscribe)
        || kind.as_str_name().starts_with("GET_")
}

async fn answer(
    term: Term,
    call: Box<Call>,
    principal: Option<String>,
    encoding: Encoding,
) -> Result<Response, TextError> {
    match term
        .engine
        .call(move |master, now| master.prepare(*call, principal.as_deref(), now))
        .await??
    {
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
        Reply::Change(prepared) => {
            let is_stored = !prepared.changes().is_empty();
            term.journal.commit(prepared.changes().to_vec()).await?;
            match term.engine.call(|master, now| master.apply(prepared, now)).await {
                // The next term starts from the store.
                Err(Stopped) if is_stored => Ok(StatusCode::ACCEPTED.into_response()),
                applied => Ok(status(applied??).into_response()),
            }
        }
    }
}
