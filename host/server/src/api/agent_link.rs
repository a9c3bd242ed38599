//! The master's end of an agent's link.

use std::io;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use proffer_client::running_timeout;
use proffer_master::{Connection, Output};
use proffer_mesos::link::{self, ToAgent, ToMaster};
use tokio_util::codec::Framed;

use crate::engine::{Engine, Inbox, MAX_STALL};
use crate::http::text_error::TextError;
use crate::term::Term;

/// How long an agent may take to register. From then on the master's pings watch it.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// Most frames are small, and there are thousands of links.
const BUFFER_BYTES: usize = 2048;

pub(crate) async fn upgrade(term: Term, mut request: Request) -> Response {
    let headers = [(CONNECTION, "upgrade"), (UPGRADE, link::PROTOCOL)];
    let asked = request.headers().get(UPGRADE).and_then(|value| value.to_str().ok());
    if let Err(mismatch) = link::check_upgrade(asked) {
        return (headers, TextError::new(StatusCode::UPGRADE_REQUIRED, mismatch)).into_response();
    }
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        match serve(upgrade, &term.engine).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::warn!("closing an agent's link after a bad frame: {error}");
            }
            Err(error) => tracing::debug!("an agent's link broke: {error}"),
            Ok(()) => {}
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

async fn serve(upgrade: OnUpgrade, engine: &Engine) -> io::Result<()> {
    let socket = TokioIo::new(upgrade.await.map_err(io::Error::other)?);
    let mut frames = Framed::with_capacity(socket, link::MasterCodec::default(), BUFFER_BYTES);
    let Some(first) = running_timeout(MAX_SILENCE, frames.next()).await?.transpose()? else {
        return Ok(());
    };
    let registering = engine.connect(|master, connection, now| {
        master.handle_agent_message(connection, first, now);
        Ok(())
    });
    let Ok((inbox, ())) = registering.await else { return Ok(()) };
    let (outgoing, incoming) = frames.split();
    tokio::select! {
        ended = receive(incoming, inbox.connection(), engine) => ended,
        ended = send(outgoing, &inbox) => ended,
    }
}

async fn receive(
    mut frames: impl Stream<Item = io::Result<ToMaster>> + Unpin,
    connection: Connection,
    engine: &Engine,
) -> io::Result<()> {
    while let Some(frame) = frames.next().await.transpose()? {
        let queued =
            engine.send(move |master, now| master.handle_agent_message(connection, frame, now));
        queued.await.map_err(io::Error::other)?;
    }
    Ok(())
}

async fn send(
    mut frames: impl Sink<ToAgent, Error = io::Error> + Unpin,
    inbox: &Inbox,
) -> io::Result<()> {
    while let Some(burst) = inbox.burst().await {
        let write = async {
            for output in burst {
                if let Output::Agent { message, .. } = output {
                    frames.feed(*message).await?;
                }
            }
            frames.flush().await
        };
        running_timeout(MAX_STALL, write).await??;
    }
    Ok(())
}
