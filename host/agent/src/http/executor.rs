//! `POST /api/v1/executor`.
//!
//! Executor libraries send no credential, so the kernel vouches for them: a call counts only if
//! its connection is held by a process that descends from the supervisor of the executor it names.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use axum::body::{Body, Bytes};
use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::IncomingStream;
use proffer_access::LocalSocket;
use proffer_mesos::executor::{Call, call};
use proffer_mesos::{Encoding, MediaTypeError, recordio};
use tokio::net::TcpListener;

use super::TextError;
use crate::engine::Agent;
use crate::process::procfs;
use crate::state::{CallError, Kind};

/// The other end of one connection.
#[derive(Clone)]
pub struct Peer {
    socket: Option<LocalSocket>,
    /// The run that it has been found to belong to.
    run: Arc<OnceLock<String>>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let _ = stream.io().set_nodelay(true);
        Peer { socket: LocalSocket::peer_of(stream.io()), run: Arc::default() }
    }
}

impl Peer {
    async fn belongs_to(&self, agent: &Agent, run: &str) -> bool {
        if let Some(known) = self.run.get() {
            return known == run;
        }
        let Some((socket, supervisor)) = self.socket.zip(agent.supervisor_of(run).await) else {
            return false;
        };
        let check = move || procfs::holds_socket(supervisor, socket.inode);
        tokio::task::spawn_blocking(check).await.unwrap_or(false)
            && self.run.get_or_init(|| run.to_owned()) == run
    }
}

pub async fn call(
    State(agent): State<Arc<Agent>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, TextError> {
    let (call, run) = read(&agent, &headers, &body)?;
    if !peer.belongs_to(&agent, &run).await {
        return Err(refuse(CallError::Impostor));
    }
    if call.r#type() == call::Type::Message && !agent.has_room_for(body.len()) {
        let why = "The master has yet to take this agent's earlier messages: try again";
        return Err((StatusCode::TOO_MANY_REQUESTS, why.into()));
    }
    if call.r#type() != call::Type::Subscribe {
        agent.apply(|state| state.handle_call(&run, call)).map_err(refuse)?;
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    let encoding = Encoding::from_accept(header(&headers, ACCEPT)).map_err(bad_media_type)?;
    let missing = || refuse(CallError::Invalid("Expecting 'subscribe' to be present"));
    let mut events = agent.subscribe(&run, call.subscribe.ok_or_else(missing)?);
    let records = futures_util::stream::poll_fn(move |context| {
        let frame = |event| Ok::<_, Infallible>(recordio::frame(&encoding.encode(&event)));
        events.poll_recv(context).map(|event| event.map(frame))
    });
    Ok(([(CONTENT_TYPE, encoding.media_type())], Body::from_stream(records)).into_response())
}

/// No executor is told the agent's public address, so whoever calls there is none.
pub async fn misdirected(
    State(agent): State<Arc<Agent>>,
    headers: HeaderMap,
    body: Bytes,
) -> TextError {
    read(&agent, &headers, &body).err().unwrap_or_else(|| refuse(CallError::Impostor))
}

/// The call, and the run of the executor that it names.
fn read(agent: &Agent, headers: &HeaderMap, body: &[u8]) -> Result<(Call, String), TextError> {
    let encoding = Encoding::from_content_type(header(headers, CONTENT_TYPE));
    let call = encoding.map_err(bad_media_type)?.decode::<Call>(body);
    let call = call.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let run = agent.read(|state| {
        let executor = state.find_executor(&call.framework_id, &call.executor_id)?;
        (executor.kind() == Kind::Custom).then(|| executor.run.clone())
    });
    Ok((call, run.ok_or_else(|| refuse(CallError::Unknown))?))
}

fn header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn bad_media_type(error: MediaTypeError) -> TextError {
    (StatusCode::from_u16(error.status()).unwrap_or(StatusCode::BAD_REQUEST), error.to_string())
}

fn refuse(error: CallError) -> TextError {
    let status = match error {
        CallError::Invalid(_) | CallError::Unknown => StatusCode::BAD_REQUEST,
        CallError::NotSubscribed | CallError::Impostor | CallError::ForeignTask => {
            StatusCode::FORBIDDEN
        }
        CallError::Backlog => StatusCode::TOO_MANY_REQUESTS,
    };
    (status, error.to_string())
}
