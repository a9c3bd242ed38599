//! Answers the master's reads of a task's sandbox. The master bounds how many are under way.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use axum::http::StatusCode;
use proffer_access::LocalUser;
use proffer_mesos::link::{ReadSandbox, SandboxAnswer, read_sandbox, sandbox_answer};
use proffer_mesos::validate_id;

use crate::disk::output;
use crate::disk::reading::{Found, TextError, failed, missing};
use crate::engine::Agent;

/// An answer shares the link with every task's updates, so it is kept small.
const MAX_BYTES: u64 = 1 << 20;
const MAX_ENTRIES: usize = 2_000;

pub fn start(agent: Arc<Agent>, read: ReadSandbox) {
    let Some(link) = agent.link() else { return };
    tokio::task::spawn_blocking(move || {
        let (status, answer) = match answer(&agent, &read) {
            Ok(answer) => (StatusCode::OK, answer),
            Err((status, text)) => {
                (status, SandboxAnswer { problem: Some(text), ..<_>::default() })
            }
        };
        let answer =
            SandboxAnswer { request: read.request, status: status.as_u16().into(), ..answer };
        let _ = link.try_send(answer.into());
    });
}

fn answer(agent: &Agent, read: &ReadSandbox) -> Result<SandboxAnswer, TextError> {
    let sandbox = sandbox_of(read).ok_or_else(missing)?;
    let within = Path::new(&read.path);
    if !within.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
        return Err((
            StatusCode::BAD_REQUEST,
            "give a path within the sandbox, such as stdout".into(),
        ));
    }
    let reader = match read.as_owner() {
        true => Some(LocalUser { uid: Found::locate(agent, None, &sandbox)?.metadata.uid() }),
        false => read.reader.map(|uid| LocalUser { uid }).filter(|it| !it.controls_this_process()),
    };
    let found = Found::locate(agent, reader, &sandbox.join(within))?;
    match read.part {
        Some(part) if matches!(&*read.path, "stdout" | "stderr") => {
            let older = (1..=output::OLDER_FILES).filter_map(|number| {
                Found::locate(agent, reader, &sandbox.join(format!("{}.{number}", read.path))).ok()
            });
            read_output(found, older, part)
        }
        Some(part) => read_part(found, part),
        None => list(&found),
    }
}

fn sandbox_of(
    ReadSandbox { framework_id, task_id, executor_id, container_id, .. }: &ReadSandbox,
) -> Option<PathBuf> {
    let executor = executor_id.as_ref().map_or(&task_id.value, |id| &id.value);
    let run = &container_id.parent.as_deref().unwrap_or(container_id).value;
    let mut names = vec!["frameworks", &framework_id.value, "executors", executor, "runs", run];
    if container_id.parent.is_some() {
        names.extend(["tasks", &task_id.value]);
    }
    names.iter().all(|name| validate_id(name).is_ok()).then(|| PathBuf::from_iter(names))
}

fn read_part(found: Found, part: read_sandbox::Part) -> Result<SandboxAnswer, TextError> {
    let (file, size) = found.open()?;
    let offset = absolute(part.offset, size);
    let data = Some(read_at(file, offset, part.length.min(size - offset))?);
    Ok(SandboxAnswer { size: Some(size), offset: Some(offset), data, ..<_>::default() })
}

/// Reads a stream as if it were one file. What has been deleted of it is skipped.
fn read_output(
    latest: Found,
    older: impl Iterator<Item = Found>,
    part: read_sandbox::Part,
) -> Result<SandboxAnswer, TextError> {
    let (mut file, length) = latest.open()?;
    let (mut start, mut heading) = output::position(&file);
    let size = start + length.saturating_sub(heading);
    let wanted = absolute(part.offset, size);
    for (earlier, _) in older.filter_map(|found| found.open().ok()) {
        if start <= wanted {
            break;
        }
        ((start, heading), file) = (output::position(&earlier), earlier);
    }
    let offset = wanted.max(start).min(size);
    let from = offset.saturating_sub(start) + heading;
    let data = Some(read_at(file, from, part.length.min(size - offset))?);
    Ok(SandboxAnswer { size: Some(size), offset: Some(offset), data, ..<_>::default() })
}

fn absolute(offset: i64, size: u64) -> u64 {
    u64::try_from(offset).unwrap_or(size.saturating_add_signed(offset)).min(size)
}

fn read_at(mut file: File, offset: u64, length: u64) -> Result<Vec<u8>, TextError> {
    let mut data = Vec::new();
    file.seek(SeekFrom::Start(offset)).map_err(failed)?;
    file.take(length.min(MAX_BYTES)).read_to_end(&mut data).map_err(failed)?;
    Ok(data)
}

/// The first entries by name, and the count of all.
fn list(found: &Found) -> Result<SandboxAnswer, TextError> {
    if !found.metadata.is_dir() {
        return Err((StatusCode::BAD_REQUEST, "that is not a directory".into()));
    }
    let (mut first, mut count) = (BTreeMap::new(), 0);
    for entry in fs::read_dir(found.path()).map_err(failed)?.flatten() {
        count += 1;
        first.insert(entry.file_name(), entry);
        if first.len() > MAX_ENTRIES {
            first.pop_last();
        }
    }
    let entries = first.into_iter().filter_map(|(name, entry)| {
        let (name, it) = (name.to_string_lossy().into(), entry.metadata().ok()?);
        Some(sandbox_answer::Entry { name, mode: it.mode(), size: it.len(), modified: it.mtime() })
    });
    Ok(SandboxAnswer { size: Some(count), entries: entries.collect(), ..<_>::default() })
}
