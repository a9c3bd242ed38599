//! `proffer agent`

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ArgAction;
use proffer_agent::{Config, Enforcement, Exit, HostPath};
use proffer_mesos::{duration, text, v1};
use tokio::signal::unix::{SignalKind, signal};

use crate::{connect, libmesos, listen, signals};

#[derive(clap::Args)]
pub struct Args {
    /// Where to keep the agent's state, sandboxes and volumes
    #[arg(long, value_name = "DIR")]
    work_dir: PathBuf,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    ip: IpAddr,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 5051)]
    port: u16,
    /// The address to tell the master, if not --ip
    #[arg(long, value_name = "IP")]
    advertise_ip: Option<IpAddr>,
    /// The name to tell the master [default: the machine's, or on loopback the address]
    #[arg(long)]
    hostname: Option<String>,
    /// What to offer, as in 'cpus:2;mem:1024'; cpus, mem, disk and ports are otherwise detected
    #[arg(long, default_value = "", hide_default_value = true)]
    resources: String,
    /// What to tell frameworks and policies about this agent, as in 'rack:r1;level:2'
    #[arg(long, default_value = "", hide_default_value = true)]
    attributes: String,
    /// The fault domain, as REGION/ZONE
    #[arg(long, value_parser = text::parse_domain)]
    domain: Option<v1::DomainInfo>,
    #[command(flatten)]
    tasks: TaskArgs,
    #[command(flatten)]
    limits: LimitArgs,
    #[command(flatten)]
    containers: ContainerArgs,
    #[command(flatten)]
    connect: connect::Args,
    #[command(flatten)]
    listen: listen::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tasks and their sandboxes")]
struct TaskArgs {
    /// Run every task as the agent's own user, not as the one that it names
    #[arg(long)]
    no_switch_user: bool,
    #[arg(long, hide = true, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    switch_user: bool,
    /// Variables for every task and executor, as a JSON object
    #[arg(long, value_name = "JSON")]
    executor_environment_variables: Option<String>,
    /// How much of what each user's tasks download with `cache` is kept; 0 keeps nothing
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    fetcher_cache_size: u32,
    /// How long a custom executor has to subscribe
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "1mins")]
    executor_registration_timeout: Duration,
    /// How long a custom executor has to exit when it is shut down
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "5secs")]
    executor_shutdown_grace_period: Duration,
    /// How long the tasks of a checkpointing framework run on without an agent
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "15mins")]
    recovery_timeout: Duration,
    /// When to repeat an unacknowledged status update; each further wait is twice as long
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "10secs")]
    update_retry_interval: Duration,
    /// How long to keep an ended sandbox; a fuller disk shortens it
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "1weeks")]
    gc_delay: Duration,
    /// The share of the disk that deleting sandboxes tries to keep free
    #[arg(long, value_name = "SHARE", default_value_t = 0.1)]
    gc_disk_headroom: f64,
    /// How often to look for sandboxes to delete
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "1mins")]
    disk_watch_interval: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct LimitArgs {
    /// Let tasks use more than they were offered, and write to read-only persistent volumes
    #[arg(long)]
    no_enforce_limits: bool,
    /// The cgroup below which the agent makes its own; with `none` it only watches the processes
    #[arg(long, value_name = "NAME", env = "PROFFER_CGROUPS_ROOT", default_value = "proffer")]
    #[arg(value_parser = cgroup_name)]
    cgroups_root: String,
    /// How many processes and threads a task may have
    #[arg(long, value_name = "N", default_value_t = 4096)]
    #[arg(value_parser = clap::value_parser!(u64).range(16..=4_000_000))]
    max_task_processes: u64,
    /// How often to measure a sandbox or a volume that has a size
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "15secs")]
    container_disk_watch_interval: Duration,
    /// When to start a new file for a task's output; four full ones are kept, and 0 keeps it all in one
    #[arg(long, value_name = "MIB", default_value_t = 100)]
    output_file_size: u32,
    /// How often to measure what tasks use, for policies and the dashboard
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "5secs")]
    usage_interval: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Containers")]
struct ContainerArgs {
    /// A directory that containers may mount to read, or with :rw to write as well
    #[arg(long, value_name = "DIR[:rw]", value_parser = host_path)]
    allow_host_path: Vec<HostPath>,
    /// Let a container that runs as root ask to be privileged, which gives it the whole machine
    #[arg(long)]
    allow_privileged: bool,
    /// How much of the disk unpacked images may take
    #[arg(long, value_name = "MIB", default_value_t = 20_480)]
    image_cache_size: u32,
    /// A Docker config.json whose logins every task's image may be pulled with
    #[arg(long, value_name = "FILE")]
    docker_config: Option<PathBuf>,
}

fn cgroup_name(typed: &str) -> anyhow::Result<String> {
    let name = Path::new(typed.trim_matches('/'));
    let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
    ensure!(
        is_plain && name != "" && !name.starts_with("sys/fs"),
        "give a cgroup's name without where cgroups are mounted, such as proffer or batch/proffer"
    );
    Ok(name.display().to_string())
}

fn host_path(typed: &str) -> anyhow::Result<HostPath> {
    let writable = typed.strip_suffix(":rw");
    let path = Path::new(writable.or(typed.strip_suffix(":ro")).unwrap_or(typed)).canonicalize()?;
    Ok(HostPath { path, is_writable: writable.is_some() })
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.connect.client()?;
        let (connect, own_client) = (self.connect.clone(), client.clone());
        let config = self.config()?;
        let listen = config.listen.clone();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let result = runtime.block_on(async {
            signals::handle(move || {
                connect.reload(&own_client);
                listen::reload(&listen);
            })?;
            let mut terminate = signal(SignalKind::terminate())?;
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut leave = signal(SignalKind::user_defined1())?;
            let exit = async {
                tokio::select! {
                    _ = terminate.recv() => Exit::Stop,
                    _ = interrupt.recv() => Exit::Stop,
                    _ = leave.recv() => Exit::Leave,
                }
            };
            proffer_agent::run(config, client, exit).await?;
            Ok(ExitCode::SUCCESS)
        });
        // Deleting a large sandbox can wait for the next start.
        runtime.shutdown_background();
        result
    }

    fn config(self) -> anyhow::Result<Config> {
        let Self { tasks, limits, containers, .. } = self;
        let shortest = Duration::from_millis(100);
        ensure!((0.0..=1.0).contains(&tasks.gc_disk_headroom), "--gc-disk-headroom is from 0 to 1");
        // The parser's own message could repeat a secret.
        let environment = match tasks.executor_environment_variables {
            None => BTreeMap::new(),
            Some(json) => serde_json::from_str(&json)
                .ok()
                .context(r#"--executor-environment-variables must look like {"NAME": "value"}"#)?,
        };
        Ok(Config {
            work_dir: self.work_dir,
            address: SocketAddr::new(self.ip, self.port),
            listen: self.listen.options()?,
            advertise_ip: self.advertise_ip,
            hostname: self.hostname,
            resources: text::parse_resources(&self.resources).context("--resources")?,
            attributes: text::parse_attributes(&self.attributes).context("--attributes")?,
            domain: self.domain,
            switch_user: tasks.switch_user && !tasks.no_switch_user,
            environment,
            libmesos: libmesos::LIBRARY,
            fetcher_cache_bytes: u64::from(tasks.fetcher_cache_size) << 20,
            executor_registration_timeout: tasks.executor_registration_timeout,
            executor_shutdown_grace_period: tasks.executor_shutdown_grace_period,
            recovery_timeout: tasks.recovery_timeout,
            update_retry_interval: tasks.update_retry_interval,
            gc_delay: tasks.gc_delay,
            gc_disk_headroom: tasks.gc_disk_headroom,
            disk_watch_interval: tasks.disk_watch_interval,
            enforcement: (!limits.no_enforce_limits).then(|| Enforcement {
                cgroups_root: Some(limits.cgroups_root)
                    .filter(|root| root != "none")
                    .map(Into::into),
                processes: limits.max_task_processes,
                disk_interval: limits.container_disk_watch_interval.max(shortest),
            }),
            output_file_bytes: u64::from(limits.output_file_size) << 20,
            usage_interval: limits.usage_interval.max(shortest),
            host_paths: containers.allow_host_path,
            allow_privileged: containers.allow_privileged,
            image_cache_bytes: u64::from(containers.image_cache_size) << 20,
            docker_config: containers
                .docker_config
                .map(|it| it.canonicalize())
                .transpose()
                .context("--docker-config")?,
        })
    }
}
