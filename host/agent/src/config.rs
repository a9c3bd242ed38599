//! What an operator decides about an agent.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use proffer_access::ListenOptions;
use proffer_mesos::v1::{Attribute, DomainInfo, Resource};

/// An agent's settings.
#[derive(Clone)]
pub struct Config {
    /// Holds the agent's state, sandboxes and volumes.
    pub work_dir: PathBuf,
    /// Where to serve the endpoints.
    pub address: SocketAddr,
    /// Who may use the endpoints.
    pub listen: ListenOptions,
    /// The address to tell the master, if not the one listened on.
    pub advertise_ip: Option<IpAddr>,
    /// The name to tell the master, if not the machine's.
    pub hostname: Option<String>,
    /// Whichever of `cpus`, `mem`, `disk` and `ports` is missing here is detected.
    pub resources: Vec<Resource>,
    /// Shown to frameworks and policies with each offer.
    pub attributes: Vec<Attribute>,
    /// The region and zone.
    pub domain: Option<DomainInfo>,
    /// Whether to run a task as the user that it names, or as the agent's own.
    pub switch_user: bool,
    /// Variables for every task and executor.
    pub environment: BTreeMap<String, String>,
    /// The library that `MESOS_NATIVE_JAVA_LIBRARY` names for them.
    pub libmesos: &'static [u8],
    /// How many bytes of downloads are kept for each user.
    pub fetcher_cache_bytes: u64,
    /// How long a custom executor has to subscribe, at first and after losing its stream.
    pub executor_registration_timeout: Duration,
    /// How long a custom executor has to exit after SHUTDOWN, unless it asks for another time.
    pub executor_shutdown_grace_period: Duration,
    /// How long the tasks of a checkpointing framework run on without an agent.
    pub recovery_timeout: Duration,
    /// The wait before an unacknowledged update is first repeated.
    pub update_retry_interval: Duration,
    /// How long an ended sandbox is kept on an empty disk.
    pub gc_delay: Duration,
    /// The share of the disk that collecting sandboxes tries to keep free.
    pub gc_disk_headroom: f64,
    /// How often to look for sandboxes to collect.
    pub disk_watch_interval: Duration,
    /// How tasks are held to what they were offered, if they are.
    pub enforcement: Option<Enforcement>,
    /// How many bytes of a task's output go into one file. Zero never starts another.
    pub output_file_bytes: u64,
    /// How often to measure what the tasks use, for the master.
    pub usage_interval: Duration,
    /// The directories of the machine that a container may mount.
    pub host_paths: Vec<HostPath>,
    /// Whether a container that runs as root may ask to be privileged.
    pub allow_privileged: bool,
    /// How many bytes of unpacked images are kept.
    pub image_cache_bytes: u64,
    /// A Docker `config.json` with logins for registries.
    pub docker_config: Option<PathBuf>,
}

/// How tasks are held to what they were offered.
#[derive(Clone)]
pub struct Enforcement {
    /// The cgroup below which the agent makes its own. Without one it watches the processes.
    pub cgroups_root: Option<PathBuf>,
    /// How many processes and threads a task may have.
    pub processes: u64,
    /// How often to measure a sandbox or a volume that has a size.
    pub disk_interval: Duration,
}

/// A directory that containers may mount, with all that is below it.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct HostPath {
    /// It has no symbolic links.
    pub path: PathBuf,
    /// Whether they may mount it for writing.
    pub is_writable: bool,
}
