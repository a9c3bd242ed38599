//! The supervisor's children. One prepares the sandbox, and one turns into a command or a check's.

use std::convert::Infallible;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::SIGKILL;
use nix::unistd;

use super::download::Downloader;
use super::{Cgroup, MARKER, Spec, family, fetch, image, mounts};
use crate::disk::Sandbox;

/// Reads a [`Spec`] from the supervisor, and answers only if `part` fails.
pub fn run<T>(part: fn(&Spec) -> io::Result<T>) -> io::Result<()> {
    // Unlike standard input, this copy closes at `exec`, which tells the supervisor of success.
    let mut supervisor = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    BufReader::new(&supervisor).read_line(&mut line)?;
    let spec: Spec = serde_json::from_str(&line)?;
    // An executor may signal its whole process group, which must not hold its supervisor.
    unistd::setsid()?;
    family::mark_self(&spec.environment[MARKER]);
    let Err(problem) = part(&spec) else { return Ok(()) };
    let _ = writeln!(io::stderr(), "Failed to launch: {problem}");
    writeln!(supervisor, "{}", serde_json::to_string(&problem.to_string())?)?;
    Err(problem)
}

/// Pulls the image with the agent's rights, and fetches the files with the user's.
pub fn prepare(spec: &Spec) -> io::Result<()> {
    spec.image.iter().try_for_each(image::provide)?;
    std::env::set_current_dir(&spec.sandbox)?;
    let sandbox = Sandbox::from(File::open(".")?);
    // The task's user may be unable to read the agent's certificates.
    let downloader = spec.uris.iter().any(fetch::is_download).then(Downloader::new).transpose()?;
    become_user(spec)?;
    spec.uris.iter().try_for_each(|uri| {
        fetch::fetch(uri, &sandbox, downloader.as_ref(), spec.cache.as_ref().filter(|_| uri.cache))
    })
}

pub fn launch(spec: &Spec) -> io::Result<Infallible> {
    spec.cgroup().map_or(Ok(()), Cgroup::join)?;
    match &spec.image {
        Some(image) => exec(image::run_command(spec, image)?),
        None => launch_plain(spec),
    }
}

pub fn check(spec: &Spec) -> io::Result<Infallible> {
    spec.cgroup().map_or(Ok(()), Cgroup::join)?;
    match &spec.image {
        Some(image) => exec(image::check_command(spec, image)?),
        None => launch_plain(spec),
    }
}

fn launch_plain(spec: &Spec) -> io::Result<Infallible> {
    mounts::apply_on_host(spec)?;
    std::env::set_current_dir(&spec.sandbox)?;
    become_user(spec)?;
    let mut command = Command::new(&spec.program);
    if let Some((name, arguments)) = spec.arguments.split_first() {
        command.arg0(name).args(arguments);
    }
    command.env_clear().envs(&spec.environment);
    exec(command)
}

fn exec(mut command: Command) -> io::Result<Infallible> {
    // Set after the change of user, which would clear it.
    nix::sys::prctl::set_pdeathsig(SIGKILL)?;
    let error = command.stdin(Stdio::null()).exec();
    Err(io::Error::other(format!("cannot run {:?}: {error}", command.get_program())))
}

fn become_user(spec: &Spec) -> io::Result<()> {
    if let Some(user) = spec.find_user()? {
        unistd::initgroups(&CString::new(user.name)?, user.gid)?;
        unistd::setgid(user.gid)?;
        unistd::setuid(user.uid)?;
    }
    Ok(nix::sys::prctl::set_pdeathsig(SIGKILL)?)
}
