//! The master's end of an agent's link.

use std::io;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::response::{IntoResponse, Response};
use bytes::BytesMut;
use futures_util::{Stream, StreamExt, TryStreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use proffer_client::running_timeout;
use proffer_master::{Connection, Output};
use proffer_mesos::link::{self, ToMaster};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::codec::{Encoder, FramedRead};

use crate::engine::{Inbox, MAX_STALL};
use crate::http::text_error::TextError;
use crate::term::Term;

/// How long an agent may take to register. From then on the master's pings watch it.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// Most frames are small, and there are thousands of links.
const BUFFER_BYTES: usize = 1024;

pub(crate) async fn upgrade(term: Term, mut request: Request) -> Response {
    let headers = [(CONNECTION, "upgrade"), (UPGRADE, link::PROTOCOL)];
    let asked = request.headers().get(UPGRADE).and_then(|value| value.to_str().ok());
    if let Err(mismatch) = link::check_upgrade(asked) {
        return (headers, TextError::new(StatusCode::UPGRADE_REQUIRED, mismatch)).into_response();
    }
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        match serve(upgrade, &term).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::warn!("closing an agent's link after a bad frame: {error}");
            }
            Err(error) => tracing::debug!("an agent's link broke: {error}"),
            Ok(()) => {}
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}

async fn serve(upgrade: OnUpgrade, term: &Term) -> io::Result<()> {
    let (reader, writer) = tokio::io::split(TokioIo::new(upgrade.await.map_err(io::Error::other)?));
    let frames = FramedRead::with_capacity(reader, link::MasterCodec::default(), BUFFER_BYTES);
    // Boxed, or the task of every link would keep room for several of the largest frame.
    let mut frames = frames.map_ok(Box::new);
    let Some(first) = running_timeout(MAX_SILENCE, frames.next()).await?.transpose()? else {
        return Ok(());
    };
    let registering = term.engine.connect(|master, connection, now| {
        master.handle_agent_message(connection, *first, now);
        Ok(())
    });
    let Ok((inbox, ())) = registering.await else { return Ok(()) };
    let ended = tokio::select! {
        ended = receive(frames, inbox.connection(), term) => ended,
        ended = send(writer, &inbox) => ended,
    };
    term.sandboxes.abandon(inbox.connection());
    ended
}

async fn receive(
    mut frames: impl Stream<Item = io::Result<Box<ToMaster>>> + Unpin,
    connection: Connection,
    term: &Term,
) -> io::Result<()> {
    while let Some(frame) = frames.next().await.transpose()? {
        if let Some(link::to_master::Message::SandboxAnswer(answer)) = frame.message {
            term.sandboxes.deliver(connection, answer);
            continue;
        }
        let queued = term
            .engine
            .send(move |master, now| master.handle_agent_message(connection, *frame, now));
        queued.await.map_err(io::Error::other)?;
    }
    Ok(())
}

async fn send(mut writer: impl AsyncWrite + Unpin, inbox: &Inbox) -> io::Result<()> {
    while let Some(burst) = inbox.burst().await {
        let bytes = encode(burst)?;
        let write = async {
            writer.write_all(&bytes).await?;
            writer.flush().await
        };
        running_timeout(MAX_STALL, write).await??;
    }
    Ok(())
}

fn encode(burst: Vec<Output>) -> io::Result<BytesMut> {
    let mut bytes = BytesMut::with_capacity(BUFFER_BYTES);
    for output in burst {
        if let Output::Agent { message, .. } = output {
            link::MasterCodec::default().encode(*message, &mut bytes)?;
        }
    }
    Ok(bytes)
}
