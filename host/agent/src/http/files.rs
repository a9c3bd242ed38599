//! `/files/*`: reading sandboxes.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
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

use crate::disk::reading::{Found, TextError, failed, owns};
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
    let found = Found::locate(&agent, confinement(&caller)?, &part.path)?;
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
    let (mut file, size) = Found::locate(&agent, confinement(&caller)?, &part.path)?.open()?;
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
    let (mut file, size) = Found::locate(&agent, confinement(&caller)?, &part.path)?.open()?;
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

fn confinement(caller: &Caller) -> Result<Option<LocalUser>, TextError> {
    caller.confined_to().map_err(|denied| (denied.status(), denied.to_string()))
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
