//! The supervisor's child: becomes the task's user, fetches its files, and turns into its command.

use std::convert::Infallible;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::SIGKILL;
use nix::unistd::{self, User};

use super::download::Downloader;
use super::{MARKER, Spec, family, fetch};
use crate::disk::Sandbox;

pub fn run() -> io::Result<()> {
    // Unlike standard input, this copy closes at `exec`, which tells the supervisor of success.
    let mut supervisor = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    BufReader::new(&supervisor).read_line(&mut line)?;
    let Err(problem) = launch(&serde_json::from_str(&line)?);
    let _ = writeln!(io::stderr(), "Failed to launch: {problem}");
    writeln!(supervisor, "{}", serde_json::to_string(&problem.to_string())?)?;
    Err(problem)
}

fn launch(spec: &Spec) -> io::Result<Infallible> {
    // An executor may signal its whole process group, which must not hold its supervisor.
    unistd::setsid()?;
    family::mark_self(&spec.environment[MARKER]);
    std::env::set_current_dir(&spec.sandbox)?;
    let sandbox = Sandbox::from(File::open(".")?);
    // The task's user may be unable to read the agent's certificates.
    let downloader = spec.uris.iter().any(fetch::is_download).then(Downloader::new).transpose()?;
    if let Some(name) = &spec.user {
        become_user(name)?;
    }
    // Set after the change of user, which would clear it.
    nix::sys::prctl::set_pdeathsig(SIGKILL)?;
    unistd::dup2_stdout(sandbox.append_to("stdout")?)?;
    unistd::dup2_stderr(sandbox.append_to("stderr")?)?;
    for uri in &spec.uris {
        fetch::fetch(
            uri,
            &sandbox,
            downloader.as_ref(),
            spec.cache.as_ref().filter(|_| uri.cache),
        )?;
    }

    let mut command = Command::new(&spec.program);
    if let Some((name, arguments)) = spec.arguments.split_first() {
        command.arg0(name).args(arguments);
    }
    let error = command.env_clear().envs(&spec.environment).stdin(Stdio::null()).exec();
    Err(io::Error::other(format!("cannot run {:?}: {error}", spec.program)))
}

fn become_user(name: &str) -> io::Result<()> {
    let user = User::from_name(name)?.ok_or(io::ErrorKind::NotFound)?;
    unistd::initgroups(&CString::new(name)?, user.gid)?;
    unistd::setgid(user.gid)?;
    Ok(unistd::setuid(user.uid)?)
}
