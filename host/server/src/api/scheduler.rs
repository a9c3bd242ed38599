//! `POST /api/v1/scheduler`.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use proffer_access::{Caller, LocalUser, Tenant};
use proffer_client::scheduler::RESUMES;
use proffer_master::{Confinement, framework_key, validate_call};
use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::v1;

use super::events;
use super::request::Posted;
use crate::blocking;
use crate::http::text_error::{TextError, status};
use crate::term::Term;

const STREAM_ID: &str = "mesos-stream-id";

/// How long the answer to a TEARDOWN waits for the store. The framework has ended either way.
const TEARDOWN_WAIT: Duration = Duration::from_secs(10);

pub(crate) async fn call(
    term: Term,
    caller: Caller,
    Posted { mut call, headers, .. }: Posted<Call>,
) -> Result<Response, TextError> {
    let origin = Origin {
        stream_id: headers.text(STREAM_ID).map(str::to_owned),
        principal: caller.principal().map(str::to_owned),
        confinement: caller
            .tenant()
            .cloned()
            .map(|Tenant { roles, users }| Confinement { roles, users }),
    };
    if call.r#type() != call::Type::Subscribe {
        let ending = call.framework_id.as_ref().filter(|_| call.r#type() == call::Type::Teardown);
        let ending = ending.map(|id| framework_key(&id.value));
        let user = caller.local_user();
        let handled = term.engine.call(move |master, now| {
            user.map_or(Ok(()), |user| master.check_local_caller(&call, user.uid))?;
            master.handle_call(*call, origin.caller(), now)
        });
        let answer = status(handled.await??);
        if let Some(key) = ending {
            let _ = tokio::time::timeout(TEARDOWN_WAIT, term.engine.written(&key)).await;
        }
        return Ok(answer.into_response());
    }

    validate_call(&call)?;
    if call.subscribe.as_ref().is_some_and(|it| it.framework_info.principal.is_some()) {
        caller.require_identity()?;
    }
    if let Some((subscribe, user)) = call.subscribe.as_mut().zip(caller.local_user()) {
        subscribe.framework_info.local_owner = Some(blocking(move || describe(user)).await);
    }
    let encoding = headers.accepted_encoding()?;
    let resumed = headers.text(RESUMES).and_then(|id| uuid::Uuid::try_parse(id).ok());
    let stream_id = resumed.unwrap_or_else(uuid::Uuid::new_v4).to_string();
    let subscribing = term.engine.connect(move |master, connection, now| {
        if let Some(id) = call.framework_id.as_ref().filter(|_| resumed.is_some()) {
            master.check_resumable(id, &stream_id)?;
        }
        master.handle_subscribe(connection, stream_id.clone(), *call, origin.caller(), now)?;
        Ok(stream_id)
    });
    let (inbox, stream_id) = subscribing.await?;
    Ok(([(STREAM_ID, stream_id)], events::respond(encoding, None, inbox)).into_response())
}

fn describe(user: LocalUser) -> v1::LocalOwner {
    v1::LocalOwner { uid: user.uid, name: user.name(), is_operator: user.controls_this_process() }
}

/// Who calls, in a form that can be sent to the engine.
struct Origin {
    stream_id: Option<String>,
    principal: Option<String>,
    confinement: Option<Confinement>,
}

impl Origin {
    fn caller(&self) -> proffer_master::Caller<'_> {
        let (stream_id, principal) = (self.stream_id.as_deref(), self.principal.as_deref());
        proffer_master::Caller { stream_id, principal, confinement: self.confinement.as_ref() }
    }
}
