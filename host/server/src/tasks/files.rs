//! The routes that read a task's sandbox. The master decides who may, and asks the task's agent.

use std::io;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use futures_util::{StreamExt, stream};
use nix::libc;
use proffer_access::Caller;
use proffer_master::Connection;
use proffer_mesos::link::{ReadSandbox, read_sandbox, sandbox_answer};
use schemars::JsonSchema;
use serde::Deserialize;

use super::documents::{Directory, DirectoryEntry, OFFSET_HEADER, SIZE_HEADER};
use super::{find, rights};
use crate::http::json_error::{JsonError, Parameters};
use crate::http::openapi::Download;
use crate::term::Term;

const MAX_PATH_BYTES: usize = 4096;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Place {
    /// An id or a name, since task ids differ only within a framework.
    framework: Option<String>,
    /// Within the sandbox, such as `stdout`.
    #[serde(default)]
    path: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Part {
    /// Where to begin, in bytes. A negative one counts from the end.
    #[serde(default)]
    offset: i64,
    /// The most bytes to give. By default, up to the file's present end.
    length: Option<u64>,
}

pub(super) async fn list(
    term: Term,
    caller: Caller,
    Path(task): Path<String>,
    Parameters(place): Parameters<Place>,
) -> Result<Json<Directory>, JsonError> {
    let (link, read) = locate(&term, &caller, task, place).await?;
    let answer = term.sandboxes.read(&term.engine, link, read).await?;
    let entry = |sandbox_answer::Entry { name, mode, size, modified }| {
        let kind = match mode & libc::S_IFMT {
            libc::S_IFREG => "file",
            libc::S_IFDIR => "directory",
            libc::S_IFLNK => "link",
            _ => "other",
        };
        DirectoryEntry { name, kind: kind.into(), size, modified }
    };
    Ok(Json(Directory {
        count: answer.size(),
        entries: answer.entries.into_iter().map(entry).collect(),
    }))
}

/// The rest of a large file is fetched piece by piece, as the caller takes it.
pub(super) async fn read(
    term: Term,
    caller: Caller,
    Path(task): Path<String>,
    Parameters(place): Parameters<Place>,
    Parameters(Part { offset, length }): Parameters<Part>,
) -> Result<Download, JsonError> {
    let name = place.path.rsplit('/').next().unwrap_or_default().to_owned();
    let (link, read) = locate(&term, &caller, task, place).await?;
    let piece = move |offset, length| {
        let (term, read) = (
            term.clone(),
            ReadSandbox { part: Some(read_sandbox::Part { offset, length }), ..read.clone() },
        );
        async move { term.sandboxes.read(&term.engine, link, read).await }
    };
    let first = piece(offset, length.unwrap_or(u64::MAX)).await?;
    let (size, start, first) = (first.size(), first.offset(), first.data.unwrap_or_default());
    let end = size.min(start.saturating_add(length.unwrap_or(u64::MAX)));
    let rest = stream::try_unfold(start.saturating_add(first.len() as u64), move |at| {
        let next = (at < end).then(|| piece(at as i64, end - at));
        async move {
            let Some(next) = next else { return Ok(None) };
            let next = next.await.map_err(io::Error::other)?;
            // Output may be deleted while it is read. The caller learns that by asking again.
            let data = next.data.filter(|it| !it.is_empty() && next.offset == Some(at));
            let data = data.ok_or(io::ErrorKind::UnexpectedEof)?;
            let after = at + data.len() as u64;
            Ok::<_, io::Error>(Some((data, after)))
        }
    });
    let body = Body::from_stream(stream::once(async { Ok(first) }).chain(rest));
    Ok(Download { name, headers: vec![(OFFSET_HEADER, start), (SIZE_HEADER, size)], body })
}

async fn locate(
    term: &Term,
    caller: &Caller,
    task: String,
    Place { framework, path }: Place,
) -> Result<(Connection, ReadSandbox), JsonError> {
    if path.len() > MAX_PATH_BYTES {
        return Err(JsonError::bad_request(format!(
            "a path may have at most {MAX_PATH_BYTES} bytes"
        )));
    }
    let (task, framework) = find::task(term, caller, task, framework).await?;
    rights::check_output(caller, &framework)?;
    let container = task.statuses().find_map(|status| status.container_status?.container_id);
    let unstarted =
        || JsonError::new(StatusCode::NOT_FOUND, "the task has not started, so it has no sandbox");
    let read = ReadSandbox {
        framework_id: framework.id.clone().unwrap_or_default(),
        task_id: task.id.clone(),
        executor_id: task.details().executor_id,
        container_id: container.ok_or_else(unstarted)?,
        path,
        reader: caller.local_user().map(|user| user.uid),
        as_owner: Some(
            caller.local_user().is_none() && rights::check_every_output(caller).is_err(),
        ),
        ..ReadSandbox::default()
    };
    let find = term.engine.call(move |master, _| {
        (master.agent_link(&task.agent_id).map(|it| it.1), master.awaits_agents())
    });
    match find.await? {
        (Some(Some(link)), _) => Ok((link, read)),
        (None, false) => {
            Err(JsonError::new(StatusCode::GONE, "the task's agent has left the cluster"))
        }
        _ => Err(JsonError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the task's agent is away: try again when it has returned",
        )),
    }
}
