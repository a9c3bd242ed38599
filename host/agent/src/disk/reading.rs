//! Finds what a reader may have of a sandbox.
//!
//! A path is a sandbox's real one, or the same from `/frameworks/` on, followed by a path within.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use axum::http::StatusCode;
use proffer_access::LocalUser;

use super::SANDBOX_DEPTH;
use crate::engine::Agent;

/// A status, and the reason for it in plain text.
pub type TextError = (StatusCode, String);

/// Something in a sandbox, held so that a task cannot swap it after it has been checked.
pub struct Found {
    handle: File,
    pub metadata: Metadata,
}

impl Found {
    /// A reader who is a local user gets only what that user owns.
    pub fn locate(
        agent: &Agent,
        reader: Option<LocalUser>,
        asked: &Path,
    ) -> Result<Found, TextError> {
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

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    /// The file and its size.
    pub fn open(self) -> Result<(File, u64), TextError> {
        if !self.metadata.is_file() {
            return Err((StatusCode::BAD_REQUEST, "Only a regular file can be read".into()));
        }
        Ok((File::open(self.path()).map_err(failed)?, self.metadata.len()))
    }
}

pub fn owns(user: LocalUser, directory: &Path) -> bool {
    directory.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user.uid)
}

pub fn missing() -> TextError {
    (StatusCode::NOT_FOUND, "No such file in a sandbox".into())
}

pub fn failed(error: io::Error) -> TextError {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot read the file: {error}"))
}
