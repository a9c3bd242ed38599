//! Every command runs under a supervisor: a small process of our own that outlives the agent.
//!
//! The supervisor is the command's parent and adopts its orphans, so it alone learns the exit
//! status and can end every descendant. The agent reaches it through a socket in the work
//! directory, and exchanges lines of JSON with it. A supervisor may be older than the agent that
//! finds it, so the types here, and the [`Stop`] and [`Outcome`] that they carry, may only gain
//! optional fields.

mod archive;
mod cache;
mod download;
mod family;
mod fetch;
mod launcher;
pub mod procfs;
mod spec;
mod supervisor;
mod watch;

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

use crate::state::{Cause, Outcome, Stop};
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
        "launch" => launcher::run(),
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
#[derive(Serialize, Deserialize)]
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
}

#[derive(Serialize, Deserialize)]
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
