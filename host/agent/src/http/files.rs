//! `/files/*`: reading sandboxes.
//!
//! A path is a sandbox's real one, or the same from `/frameworks/` on, followed by a path within.
//! A caller who is a local user gets only what that user owns.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::IntoResponse;
use nix::unistd::{Group, User};
use proffer_access::{Caller, LocalUser};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::TextError;
use crate::disk::SANDBOX_DEPTH;
use crate::engine::Agent;

/// The most bytes that one `/files/read` gives.
const MAX_READ: u64 = 1 << 20;

#[derive(serde::Deserialize)]
pub struct Part {
    path: PathBuf,
    offset: Option<i64>,
    length: Option<i64>,
}

/// Lists the caller's sandboxes, each under its real path and its short one.
pub async fn debug(
    State(agent): State<Arc<Agent>>,
    caller: Caller,
) -> Result<Json<BTreeMap<PathBuf, PathBuf>>, TextError> {
    let (reader, mut paths) = (confinement(&caller)?, BTreeMap::new());
    for sandbox in
        agent.read(|state| Vec::from_iter(state.listed_executors().map(|e| e.sandbox.clone())))
    {
        let real = agent.host.work_dir.root().join(&sandbox);
        if reader.is_some_and(|reader| !owns(reader, &real)) {
            continue;
        }
        let short = Path::new("/").join(PathBuf::from_iter(Path::new(&sandbox).iter().skip(2)));
        paths.entry(short.with_file_name("latest")).or_insert_with(|| real.clone());
        paths.insert(real.clone(), real);
    }
    Ok(Json(paths))
}

pub async fn browse(
    State(agent): State<Arc<Agent>>,
    caller: Caller,
    Query(part): Query<Part>,
) -> Result<Json<Vec<Value>>, TextError> {
    let found = Found::locate(&agent, &caller, &part.path)?;
    if !found.metadata.is_dir() {
        return Ok(Json(Vec::new()));
    }
    let entries = fs::read_dir(found.path()).map_err(failed)?.flatten();
    let entries = entries.filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?)));
    let sorted = BTreeMap::from_iter(entries).into_iter();
    Ok(Json(sorted.map(|(name, metadata)| describe(&part.path.join(name), &metadata)).collect()))
}

/// Without an offset, gives only the file's size, as the offset from which to follow it.
pub async fn read(
    State(agent): State<Arc<Agent>>,
    caller: Caller,
    Query(part): Query<Part>,
) -> Result<Json<Value>, TextError> {
    let (mut file, size) = Found::locate(&agent, &caller, &part.path)?.open()?;
    let offset = number(part.offset, "offset")?.unwrap_or(size).min(size);
    let length =
        number(part.length, "length")?.unwrap_or(MAX_READ).min(MAX_READ).min(size - offset);
    let mut data = Vec::new();
    file.seek(SeekFrom::Start(offset)).map_err(failed)?;
    Read::take(file, length).read_to_end(&mut data).map_err(failed)?;
    Ok(Json(json!({"offset": offset, "data": String::from_utf8_lossy(&data)})))
}

/// Gives the exact bytes, from `offset` on if there is one.
pub async fn download(
    State(agent): State<Arc<Agent>>,
    caller: Caller,
    Query(part): Query<Part>,
) -> Result<impl IntoResponse, TextError> {
    let (mut file, size) = Found::locate(&agent, &caller, &part.path)?.open()?;
    let offset = number(part.offset, "offset")?.unwrap_or(0).min(size);
    file.seek(SeekFrom::Start(offset)).map_err(failed)?;
    let name =
        proffer_client::segment(&part.path.file_name().unwrap_or_default().to_string_lossy());
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (CONTENT_LENGTH, (size - offset).to_string()),
    ];
    let bytes = tokio::fs::File::from_std(file).take(size - offset);
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(bytes, 64 << 10))))
}

/// Something in a sandbox, held so that a task cannot swap it after it has been checked.
struct Found {
    handle: File,
    metadata: Metadata,
}

impl Found {
    fn locate(agent: &Agent, caller: &Caller, asked: &Path) -> Result<Found, TextError> {
        let reader = confinement(caller)?;
        let (sandbox, rest) = Found::split(agent, asked).ok_or_else(missing)?;
        match reader {
            Some(reader) => Found::find_for(reader, &sandbox, &rest),
            None => Found::find(&sandbox, &rest).ok_or_else(missing),
        }
    }

    /// The real path of a sandbox, and the path within it.
    fn split(agent: &Agent, asked: &Path) -> Option<(PathBuf, PathBuf)> {
        let agents = agent.host.work_dir.root().join("slaves");
        let within = match asked.strip_prefix(&agents) {
            Ok(within) => within.to_owned(),
            Err(_) => {
                let id = agent.read(|state| state.records().identity.info.id.clone())?;
                Path::new(&id.value).join(asked.strip_prefix("/").unwrap_or(asked))
            }
        };
        let names: Vec<_> = within.components().collect();
        let (sandbox, rest) = names.split_at_checked(SANDBOX_DEPTH)?;
        sandbox.iter().all(|name| matches!(name, Component::Normal(_))).then_some(())?;
        let sandbox = agents.join(PathBuf::from_iter(sandbox)).canonicalize().ok()?;
        sandbox.starts_with(&agents).then(|| (sandbox, PathBuf::from_iter(rest)))
    }

    fn find_for(reader: LocalUser, sandbox: &Path, path: &Path) -> Result<Found, TextError> {
        let foreign = || {
            let text = format!(
                "This belongs to another user than {reader}: \
                 read it as that user or as root, or start the agent with --credentials"
            );
            (StatusCode::FORBIDDEN, text)
        };
        let found = match Vec::from_iter(path.components())[..] {
            _ if owns(reader, sandbox) => Found::find(sandbox, path),
            // The agent keeps the sandbox of a group, and each task has its own within.
            [tasks, Component::Normal(task), ref rest @ ..]
                if tasks.as_os_str() == "tasks"
                    && owns(reader, &sandbox.join(tasks).join(task)) =>
            {
                Found::find(&sandbox.join(tasks).join(task), &PathBuf::from_iter(rest))
            }
            _ => return Err(foreign()),
        };
        let found = found.ok_or_else(missing)?;
        // A task can move or link a file into its sandbox that it cannot read itself.
        let is_public = found.metadata.mode() & nix::libc::S_IROTH != 0;
        if is_public || found.metadata.uid() == reader.uid { Ok(found) } else { Err(foreign()) }
    }

    fn find(sandbox: &Path, path: &Path) -> Option<Found> {
        // O_PATH opens nothing, so a link to a device or a pipe has no effect.
        let mut options = File::options();
        let options = options.read(true).custom_flags(nix::libc::O_PATH);
        let handle = options.open(sandbox.join(path)).ok()?;
        let found = Found { metadata: handle.metadata().ok()?, handle };
        let real = fs::read_link(found.path()).ok()?;
        real.starts_with(sandbox).then_some(found)
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    /// The file and its size.
    fn open(self) -> Result<(File, u64), TextError> {
        if !self.metadata.is_file() {
            return Err((StatusCode::BAD_REQUEST, "Only a regular file can be read".into()));
        }
        Ok((File::open(self.path()).map_err(failed)?, self.metadata.len()))
    }
}

fn confinement(caller: &Caller) -> Result<Option<LocalUser>, TextError> {
    caller.confined_to().map_err(|denied| (denied.status(), denied.to_string()))
}

fn owns(user: LocalUser, directory: &Path) -> bool {
    directory.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user.uid)
}

fn describe(path: &Path, metadata: &Metadata) -> Value {
    let kind = match metadata.file_type() {
        kind if kind.is_dir() => 'd',
        kind if kind.is_symlink() => 'l',
        _ => '-',
    };
    let shown = |(bit, letter): (usize, char)| {
        if metadata.mode() & (0o400_u32 >> bit) == 0 { '-' } else { letter }
    };
    let mode = String::from_iter([kind].into_iter().chain("rwxrwxrwx".char_indices().map(shown)));
    let user = User::from_uid(metadata.uid().into()).ok().flatten().map(|user| user.name);
    let group = Group::from_gid(metadata.gid().into()).ok().flatten().map(|group| group.name);
    json!({
        "path": path.to_string_lossy(),
        "mode": mode,
        "nlink": metadata.nlink(),
        "size": metadata.len(),
        "mtime": metadata.mtime(),
        "uid": user.unwrap_or_else(|| metadata.uid().to_string()),
        "gid": group.unwrap_or_else(|| metadata.gid().to_string()),
    })
}

/// Clients send -1 for a number that they leave open.
fn number(given: Option<i64>, name: &str) -> Result<Option<u64>, TextError> {
    let negative = |_| (StatusCode::BAD_REQUEST, format!("Negative {name} provided"));
    given.filter(|number| *number != -1).map(u64::try_from).transpose().map_err(negative)
}

fn missing() -> TextError {
    (StatusCode::NOT_FOUND, "No such file in a sandbox".into())
}

fn failed(error: io::Error) -> TextError {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot read the file: {error}"))
}
