//! An agent's life, from opening its work directory to its exit.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use proffer_access::Listener;
use proffer_client::Client;
use proffer_mesos::v1;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::disk::{Store, WorkDir, write_libmesos};
use crate::engine::{self, Agent};
use crate::process::{Cgroup, Host, Supervisors};
use crate::state::{Settings, State};
use crate::{Config, Enforcement, Error, http, link, machine, usage};

const TICK: Duration = Duration::from_millis(100);

/// How long a leaving agent waits for the master to close the link.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);

/// How long an exit waits for tasks to stop. Their supervisors see to any that take longer.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// The two ways in which an agent is asked to exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It will be back: the tasks of checkpointing frameworks run on.
    Stop,
    /// It ends every task and gives up its id.
    Leave,
}

/// Runs an agent until `exit` resolves. The program must also offer [`crate::HELPER_COMMAND`].
pub async fn run(
    config: Config,
    client: Client,
    exit: impl Future<Output = Exit>,
) -> Result<(), Error> {
    let (failures, mut failure) = mpsc::unbounded_channel();
    let mut background = JoinSet::new();
    let agent = start(config, failures, &mut background).await?;
    let mut link = Box::pin(link::maintain(&agent, &client));
    let exit = tokio::select! {
        refusal = &mut link => return refusal,
        Some(error) = failure.recv() => return Err(error),
        exit = exit => exit,
    };
    if exit == Exit::Leave {
        tracing::info!("leaving the cluster");
        agent.apply(State::leave);
        let _ = timeout(FAREWELL_PATIENCE, &mut link).await;
    } else {
        tracing::info!("stopping; the tasks of checkpointing frameworks run on");
        agent.apply(State::stop_uncheckpointed);
    }
    drop(link);
    let stopped = async {
        while agent.read(State::is_stopping) {
            sleep(TICK / 10).await;
        }
    };
    let _ = timeout(STOP_PATIENCE, stopped).await;
    agent.close();
    failure.try_recv().map_or(Ok(()), Err)
}

async fn start(
    mut config: Config,
    failures: mpsc::UnboundedSender<Error>,
    background: &mut JoinSet<()>,
) -> Result<Arc<Agent>, Error> {
    raise_file_limit();
    let work_dir = WorkDir::open(&config.work_dir)?;
    let (store, mut records) = Store::open(&work_dir)?;
    offer_libmesos(&mut config, &work_dir);
    config.listen.hosts.extend(config.hostname.clone());
    let listener = Listener::bind(config.address, &config.listen).await?;
    let (hostname, ip) = name_and_address(&config)?;
    let address = SocketAddr::new(ip, listener.address().port());
    let info = v1::AgentInfo {
        hostname,
        resources: machine::complete(&config.resources, work_dir.root())?,
        attributes: config.attributes.clone(),
        id: None,
        port: Some(address.port().into()),
        domain: config.domain.clone(),
    };
    records.adopt(info, &config.resources)?;
    let (former, total) =
        (std::mem::take(&mut records.identity.former_volumes), &records.identity.total);
    work_dir.sync_volumes(&[&former[..], total].concat(), total)?;
    let (executor_socket, executor_address) = bind_for_executors(records.identity.executor_port)
        .await
        .map_err(Error::during("listen for executors"))?;
    records.identity.executor_port = executor_address.port().into();

    let settings = Settings {
        ip,
        subscription_timeout: config.executor_registration_timeout,
        shutdown_grace: config.executor_shutdown_grace_period,
        first_retry: config.update_retry_interval,
        new_uuid: Box::new(uuid::Uuid::new_v4),
    };
    let processes = work_dir.processes();
    let supervisors = Supervisors::open(processes.clone()).map_err(Error::at(&processes))?;
    let cgroups = config.enforcement.as_ref().and_then(open_cgroups);
    let host = Host { config, work_dir, supervisors, address, executor_address, cgroups };
    let agent =
        Agent::recover(host, State::new(settings, records, engine::now()), store, failures)?;

    tracing::info!("listening on {}://{}", listener.scheme(), listener.address());
    background.spawn(listener.serve(http::public(agent.clone()), std::future::pending()));
    background.spawn(http::serve_executors(agent.clone(), executor_socket));
    background.spawn(keep_time(agent.clone()));
    background.spawn(usage::report(agent.clone()));
    background.spawn(collect_sandboxes(agent.clone()));
    Ok(agent)
}

fn open_cgroups(Enforcement { cgroups_root, processes, .. }: &Enforcement) -> Option<Cgroup> {
    let root = cgroups_root.as_ref()?;
    match Cgroup::open_root(root, *processes) {
        Ok(cgroup) => {
            tracing::info!(
                ?root,
                "holding tasks to their limits with cgroups v{}",
                cgroup.version()
            );
            Some(cgroup)
        }
        Err(error) => {
            tracing::info!(?root, %error, "cannot manage cgroups, so watching tasks' memory instead");
            None
        }
    }
}

/// Tasks of other kinds can run without it, so a failure stops no agent.
fn offer_libmesos(config: &mut Config, work_dir: &WorkDir) {
    let (name, directory) = ("MESOS_NATIVE_JAVA_LIBRARY".to_owned(), work_dir.root().join("lib"));
    match write_libmesos(&directory, config.libmesos) {
        Ok(path) => _ = config.environment.entry(name).or_insert(path.display().to_string()),
        Err(error) => tracing::warn!(?directory, %error, "Java executors will find no libmesos.so"),
    }
}

/// An agent on loopback goes by its address, since the machine's name may not lead there.
fn name_and_address(config: &Config) -> Result<(String, IpAddr), Error> {
    let bound = Some(config.address.ip()).filter(|ip| !ip.is_unspecified());
    let ip = config.advertise_ip.or(bound);
    let hostname = match (&config.hostname, ip) {
        (Some(name), _) => name.clone(),
        (None, Some(ip)) if ip.is_loopback() => ip.to_string(),
        (None, _) => {
            let name = nix::unistd::gethostname().map_err(Error::during("read the host name"))?;
            name.to_string_lossy().into_owned()
        }
    };
    let resolve = || {
        let found = (hostname.as_str(), 0).to_socket_addrs()?.map(|address| address.ip());
        let best = found.min_by_key(|ip| (ip.is_loopback(), ip.is_ipv6()));
        best.ok_or(std::io::Error::from(std::io::ErrorKind::NotFound))
    };
    let action = "find the address of this host (give --advertise-ip)";
    let ip = ip.map_or_else(resolve, Ok).map_err(Error::during(action))?;
    Ok((hostname, ip))
}

/// Executors speak plain HTTP without credentials, so they get a socket that only they can reach.
async fn bind_for_executors(last_port: u32) -> std::io::Result<(TcpListener, SocketAddr)> {
    let bind = |port: u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let socket = match bind(last_port.try_into().unwrap_or(0)).await {
        Ok(socket) => socket,
        Err(error) => {
            tracing::warn!(last_port, %error, "running executors will not find the agent again");
            bind(0).await?
        }
    };
    socket.local_addr().map(|address| (socket, address))
}

/// Each task takes a few descriptors, and the usual soft limit is 1,024.
fn raise_file_limit() {
    const WANTED: u64 = 65_536;
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(WANTED.min(hard)), hard);
    }
}

async fn keep_time(agent: Arc<Agent>) {
    loop {
        sleep(TICK).await;
        agent.tick();
    }
}

async fn collect_sandboxes(agent: Arc<Agent>) {
    loop {
        let agent = agent.clone();
        let interval = agent.host.config.disk_watch_interval;
        let sweep = move || {
            let Host { config, work_dir, .. } = &agent.host;
            for sandbox in work_dir.old_sandboxes(config.gc_delay, config.gc_disk_headroom) {
                let run = sandbox.file_name().unwrap_or_default().to_string_lossy();
                // Under the state's lock, since a launch may be making a sandbox beside this one.
                agent.read(|state| {
                    if !state.records().executors.contains_key(run.as_ref()) {
                        work_dir.collect(&sandbox);
                    }
                });
            }
            work_dir.empty_trash();
        };
        let _ = spawn_blocking(sweep).await;
        sleep(interval.max(TICK)).await;
    }
}
