//! Every command runs under a supervisor: a small process of our own that outlives the agent.
//!
//! The supervisor is the command's parent and adopts its orphans, so it alone learns the exit
//! status and can end every descendant. The agent reaches it through a socket in the work
//! directory, and exchanges lines of JSON with it. A supervisor may be older than the agent that
//! finds it, so a [`Report`], an order and all that they carry may only gain
//! optional fields.

mod archive;
mod as_user;
mod cache;
mod cgroup;
mod checks;
mod children;
mod download;
mod enforcer;
mod family;
mod fetch;
mod image;
mod launcher;
mod mounts;
pub mod procfs;
mod spec;
mod supervisor;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use nix::unistd::User;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

use crate::state::{Checked, Health, Outcome};
pub use cgroup::Cgroup;
pub use spec::{Host, find_user};
pub use watch::{Supervisors, Watch};

/// The subcommand on which the program that holds an agent must call [`run_helper`], passing the
/// argument that follows it.
pub const HELPER_COMMAND: &str = "agent-helper";

/// In every command's environment, so that its processes can be found without their supervisor.
const MARKER: &str = "MESOS_CONTAINER_ID";

/// Plays one of the parts for which an agent starts its own program again.
pub fn run_helper(part: &str) -> ExitCode {
    // Otherwise `ps` would show the name of the link that it was started through.
    let _ = nix::sys::prctl::set_name(c"proffer-helper");
    let result = match part {
        "supervise" => supervisor::run(),
        "prepare" => launcher::run(launcher::prepare),
        "launch" => launcher::run(launcher::launch),
        "check" => launcher::run(launcher::check),
        _ => Err(io::ErrorKind::InvalidInput.into()),
    };
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Starts the running program, even if an upgrade has since replaced its file.
fn helper(part: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("proffer").args([HELPER_COMMAND, part]).env_clear().current_dir("/");
    command.envs(download::environment());
    command
}

/// All that is needed to run a command.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    sandbox: PathBuf,
    /// Whom to become, if not the agent's user.
    user: Option<String>,
    uris: Vec<Uri>,
    /// Set if any of those may be kept.
    cache: Option<cache::Cache>,
    program: String,
    /// From `argv[0]` on.
    arguments: Vec<String>,
    environment: BTreeMap<String, String>,
    time_limit: Option<Duration>,
    /// How long to go on without an agent.
    patience: Duration,
    /// The time between SIGTERM and SIGKILL when the supervisor itself decides to stop.
    grace: Duration,
    /// Where to leave the last [`Report`].
    report_file: PathBuf,
    output_file_bytes: u64,
    enforcement: Option<enforcer::Terms>,
    image: Option<image::Image>,
    mounts: Vec<mounts::Mount>,
    /// Each address leads to a port on loopback.
    forwarded_ports: Vec<(SocketAddr, u16)>,
    health_check: Option<checks::HealthCheck>,
    check: Option<checks::Check>,
}

impl Spec {
    fn cgroup(&self) -> Option<&Cgroup> {
        self.enforcement.as_ref()?.cgroup.as_ref()
    }

    fn needs_preparation(&self) -> bool {
        self.image.is_some() || !self.uris.is_empty()
    }

    fn find_user(&self) -> io::Result<Option<User>> {
        let find = |name| User::from_name(name)?.ok_or(io::ErrorKind::NotFound.into());
        self.user.as_deref().map(find).transpose()
    }
}

/// What some processes have used so far, and hold now. Sizes are in bytes.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub user_seconds: f64,
    pub system_seconds: f64,
    pub throttled_seconds: f64,
    /// What the kernel could not take back.
    pub memory: u64,
    pub memory_with_cache: u64,
    pub processes: u64,
    pub threads: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct Uri {
    value: String,
    executable: bool,
    extract: bool,
    #[serde(default)]
    cache: bool,
    output_file: Option<String>,
}

/// All that a supervisor knows. It is sent on each connection and after each change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The supervisor's pid, from which all of the command's processes descend.
    pub supervisor: Option<u32>,
    /// With its pid, tells it from any later process. Only the agent writes this, in the report
    /// file, for a later agent that finds the supervisor stopped and so hears nothing from it.
    supervisor_started: Option<u64>,
    /// Set once the command is running.
    pub pid: Option<u32>,
    /// Set once none of its processes is.
    pub outcome: Option<Outcome>,
    pub health: Option<Health>,
    pub checked: Option<Checked>,
    /// The bytes in its sandbox, if it has a limit on those.
    pub disk_used: Option<u64>,
}

/// A connection between an agent and a supervisor.
struct Channel(Framed<UnixStream, LinesCodec>);

impl Channel {
    fn new(stream: UnixStream) -> Self {
        Channel(Framed::new(stream, LinesCodec::new()))
    }

    /// A peer that has gone shows in the next `receive`.
    async fn send(&mut self, message: &impl Serialize) {
        if let Ok(line) = serde_json::to_string(message) {
            let _ = self.0.send(line).await;
        }
    }

    /// `None` once the peer has gone.
    async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        loop {
            if let Ok(message) = serde_json::from_str(&self.0.next().await?.ok()?) {
                return Some(message);
            }
        }
    }
}
