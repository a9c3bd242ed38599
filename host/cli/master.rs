//! `proffer master`

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::ArgAction;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use proffer_master::resources::parse_minimums;
use proffer_master::{Config, Limits, Total};
use proffer_mesos::{duration, text, v1};
use proffer_runtime::{Compiler, Runtime, Settings, parse_chain};
use proffer_server::signing::TrustedKeys;
use proffer_server::{Election, Options, PolicyOptions, Recorder};
use tokio::signal::unix::{SignalKind, signal};

use crate::policy::local;
use crate::{listen, signals, stock};

#[derive(clap::Args)]
pub struct Args {
    /// Where the master keeps its store
    #[arg(long, value_name = "DIR")]
    work_dir: PathBuf,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 5050)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    ip: IpAddr,
    /// The name that others reach this master by [default: its address, or the machine's name]
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// The address that others reach this master at, if not --ip
    #[arg(long, value_name = "IP")]
    advertise_ip: Option<IpAddr>,
    /// The port that others reach this master at, if not --port
    #[arg(long, value_name = "PORT")]
    advertise_port: Option<u16>,
    /// The master's fault domain, as REGION/ZONE or as Mesos's JSON
    #[arg(long, value_parser = text::parse_domain)]
    domain: Option<v1::DomainInfo>,
    /// The policy to start with when the store is empty: a stock name, a .wasm file or a chain of
    /// them [default: drf]
    #[arg(long)]
    policy: Option<String>,
    /// A setting of that policy
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Admit only stock modules and those signed with this minisign public key; may be repeated
    #[arg(long, value_name = "FILE")]
    trusted_key: Vec<PathBuf>,
    /// Elect a leader and keep the store at zk://HOSTS/PATH, or at the URL in file:///FILE
    // Parsed later, because clap's messages would repeat a password in it.
    #[arg(long, env = "PROFFER_ZK", hide_env_values = true, value_name = "URL")]
    zk: Option<String>,
    /// How long ZooKeeper waits for a silent leader before the next takes over
    #[arg(long, value_name = "DURATION", default_value = "10secs", value_parser = period)]
    zk_session_timeout: Duration,
    /// Record agents and tasks in this file, for `proffer compare --workload`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// The most that the recording may hold; the oldest part makes way
    #[arg(long, value_name = "MIB", default_value_t = 256, requires = "record")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    record_limit: u16,
    #[command(flatten)]
    allocation: Allocation,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    listen: listen::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Allocation")]
struct Allocation {
    /// The time between full rounds
    #[arg(long, value_name = "DURATION", default_value = "1secs", value_parser = period)]
    allocation_interval: Duration,
    /// Rescind an offer that is unanswered for this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = period)]
    offer_timeout: Option<Duration>,
    /// What is worth offering: any of the sets between bars
    #[arg(long, value_name = "SETS", default_value = "cpus:0.01|mem:32")]
    min_allocatable_resources: String,
    /// Offer agents with GPUs only to frameworks with the GPU_RESOURCES capability
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    filter_gpu_resources: bool,
    /// Mesos's spelling of --filter-gpu-resources=false
    #[arg(long, hide = true, conflicts_with = "filter_gpu_resources")]
    no_filter_gpu_resources: bool,
    /// Resources that count in no fair share
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    fair_sharing_excluded_resource_names: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Timeouts and limits")]
struct Bounds {
    /// How long an agent has to answer each ping
    #[arg(long, alias = "slave-ping-timeout", value_name = "DURATION")]
    #[arg(default_value = "15secs", value_parser = period)]
    agent_ping_timeout: Duration,
    /// How many pings in a row an agent may miss before it is unreachable
    #[arg(long, alias = "max-slave-ping-timeouts", value_name = "N")]
    #[arg(default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=1000))]
    max_agent_ping_timeouts: u32,
    /// How long agents have to return after the master restarts
    #[arg(long, alias = "slave-reregister-timeout", value_name = "DURATION")]
    #[arg(default_value = "10mins", value_parser = period)]
    agent_reregister_timeout: Duration,
    /// The share of each of the cluster's resources that policies may take back in any window
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, value_parser = share)]
    preemption_budget: f64,
    /// The length of that window
    #[arg(long, value_name = "DURATION", default_value = "10mins", value_parser = period)]
    preemption_window: Duration,
    /// How many frameworks may be registered, unless --max-total says
    #[arg(long, value_name = "N", default_value_t = Limits::default().frameworks())]
    max_frameworks: usize,
    /// A limit on what the whole cluster may hold, such as tasks=3000000; may be repeated
    #[arg(long, value_name = "NAME=N", value_delimiter = ',', value_parser = cluster_total)]
    max_total: Vec<(Total, u64)>,
    /// A limit on what one principal may hold, such as frameworks=100; may be repeated
    #[arg(long, value_name = "NAME=N", value_delimiter = ',', value_parser = principal_total)]
    max_per_principal: Vec<(Total, u64)>,
    /// How many ended frameworks to show
    #[arg(long, value_name = "N", default_value_t = Limits::default().completed_frameworks)]
    max_completed_frameworks: usize,
    /// How many ended tasks to show for each framework
    #[arg(long, value_name = "N")]
    #[arg(default_value_t = Limits::default().completed_tasks_per_framework)]
    max_completed_tasks_per_framework: usize,
    /// How many unreachable tasks to keep for each framework
    #[arg(long, value_name = "N")]
    #[arg(default_value_t = Limits::default().unreachable_tasks_per_framework)]
    max_unreachable_tasks_per_framework: usize,
    /// How many clients may subscribe to the operator API's events
    #[arg(long, value_name = "N", default_value_t = Limits::default().operator_subscribers)]
    max_operator_event_stream_subscribers: usize,
    /// Drop a framework, operator or agent that falls this many MiB of events behind
    #[arg(long, value_name = "MIB", default_value_t = 128)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_subscriber_backlog: u16,
}

pub fn period(text: &str) -> anyhow::Result<Duration> {
    let period = duration::parse(text)?;
    ensure!(!period.is_zero(), "it must be longer than zero");
    Ok(period)
}

fn cluster_total(text: &str) -> anyhow::Result<(Total, u64)> {
    total_among(text, &Total::ALL)
}

fn principal_total(text: &str) -> anyhow::Result<(Total, u64)> {
    let totals = Total::ALL.into_iter().filter(|total| total.default_limits().1.is_some());
    total_among(text, &Vec::from_iter(totals))
}

fn total_among(text: &str, totals: &[Total]) -> anyhow::Result<(Total, u64)> {
    let (name, number) = text.split_once('=').context("write it as NAME=N")?;
    let total = totals.iter().find(|total| total.name() == name.trim()).with_context(|| {
        format!("the names are {}", Vec::from_iter(totals.iter().map(|it| it.name())).join(", "))
    })?;
    let number: u64 = number.trim().parse().ok().context("N must be a whole number")?;
    Ok((*total, number.saturating_mul(total.unit())))
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let options = self.options()?;
        // Each agent and each framework holds a socket.
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        if let Err(error) = setrlimit(Resource::RLIMIT_NOFILE, most, most) {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
        let mut threads = tokio::runtime::Builder::new_multi_thread();
        // Trial rounds run a policy on the blocking threads.
        let threads =
            threads.enable_all().thread_stack_size(proffer_runtime::STACK_SIZE).build()?;
        let outcome = threads.block_on(serve(options));
        threads.shutdown_background();
        outcome.map(|()| ExitCode::SUCCESS)
    }

    fn options(&self) -> anyhow::Result<Options> {
        let (hostname, advertised_ip) = self.identity()?;
        let mut listen = self.listen.options()?;
        listen.hosts.push(hostname.clone());
        let links = parse_chain(self.policy.as_deref().unwrap_or("drf"), local::is_policy)?;
        let read = |(name, settings)| Ok((local::wasm(name)?.into_owned(), settings));
        let policy = PolicyOptions {
            runtime: Runtime::new(Compiler::this_program()?),
            stock: stock::MODULES.to_vec(),
            initial: links.into_iter().map(read).collect::<anyhow::Result<_>>()?,
            settings: Settings::from_pairs(&self.set)?,
            is_chosen: self.policy.is_some() || !self.set.is_empty(),
            trusted_keys: TrustedKeys::read(&self.trusted_key)?,
        };
        let zk = self.zk.as_deref().map(str::parse).transpose().context("cannot use --zk")?;
        let election = zk.map(|url| Election { url, session_timeout: self.zk_session_timeout });
        let recorder = |path: &PathBuf| {
            let opened = Recorder::open(path, u64::from(self.record_limit) << 20);
            opened.with_context(|| format!("cannot record to {}", path.display()))
        };
        Ok(Options {
            address: SocketAddr::new(self.ip, self.port),
            listen,
            advertised_ip,
            advertised_port: self.advertise_port,
            domain: self.domain.clone(),
            work_dir: self.work_dir.clone(),
            master: self.config(&hostname, election.as_ref())?,
            election,
            hostname,
            policy,
            max_backlog: usize::from(self.bounds.max_subscriber_backlog) << 20,
            recorder: self.record.as_ref().map(recorder).transpose()?,
        })
    }

    /// The name and the address to tell others.
    fn identity(&self) -> anyhow::Result<(String, IpAddr)> {
        let ip = self.advertise_ip.or(Some(self.ip)).filter(|ip| !ip.is_unspecified());
        let hostname = match (&self.hostname, ip) {
            (Some(name), _) => name.clone(),
            (None, Some(ip)) => ip.to_string(),
            (None, None) => nix::unistd::gethostname()?.to_string_lossy().into_owned(),
        };
        let is_name = !hostname.is_empty() && hostname.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_name, "{hostname:?} is not a host name: correct --hostname");
        let resolved = || {
            let addresses = (hostname.as_str(), 0).to_socket_addrs().ok()?;
            addresses.map(|address| address.ip()).min_by_key(|ip| (ip.is_loopback(), ip.is_ipv6()))
        };
        let unknown = || format!("cannot find the address of {hostname}: give --advertise-ip");
        let ip = ip.or_else(resolved).with_context(unknown)?;
        Ok((hostname, ip))
    }

    fn config(&self, hostname: &str, election: Option<&Election>) -> anyhow::Result<Config> {
        let Args { allocation, bounds, .. } = self;
        let fault_domain = self.domain.as_ref().and_then(|domain| domain.fault_domain.as_ref());
        let allocator = proffer_allocator::Config {
            interval: allocation.allocation_interval,
            minimums: parse_minimums(&allocation.min_allocatable_resources)
                .map_err(|cause| anyhow!("cannot use --min-allocatable-resources: {cause}"))?,
            filter_gpu_agents: allocation.filters_gpus(),
            excluded_from_shares: allocation.fair_sharing_excluded_resource_names.clone(),
            offer_timeout: allocation.offer_timeout,
            region: fault_domain.map(|domain| domain.region.name.clone()),
            ..Default::default()
        };
        let mut limits = Limits {
            completed_frameworks: bounds.max_completed_frameworks,
            completed_tasks_per_framework: bounds.max_completed_tasks_per_framework,
            unreachable_tasks_per_framework: bounds.max_unreachable_tasks_per_framework,
            operator_subscribers: bounds.max_operator_event_stream_subscribers,
            ..Limits::default()
        };
        limits.cluster[Total::Frameworks] = bounds.max_frameworks as u64;
        bounds.max_total.iter().for_each(|(total, limit)| limits.cluster[*total] = *limit);
        bounds
            .max_per_principal
            .iter()
            .for_each(|(total, limit)| limits.principal[*total] = *limit);
        Ok(Config {
            allocator,
            limits,
            agent_ping_timeout: Some(bounds.agent_ping_timeout),
            max_agent_ping_timeouts: bounds.max_agent_ping_timeouts,
            agent_reregister_timeout: bounds.agent_reregister_timeout,
            preemption_budget: proffer_master::PreemptionBudget {
                share: bounds.preemption_budget,
                window: bounds.preemption_window,
            },
            flags: self.shown_flags(hostname, election, &limits),
            ..Config::default()
        })
    }

    /// What `/state` and `/flags` show, under Mesos's names. No secret belongs here.
    fn shown_flags(
        &self,
        hostname: &str,
        election: Option<&Election>,
        limits: &Limits,
    ) -> BTreeMap<String, String> {
        let Args { allocation, bounds, .. } = self;
        let excluded = &allocation.fair_sharing_excluded_resource_names;
        let durations = [
            ("agent_ping_timeout", Some(bounds.agent_ping_timeout)),
            ("agent_reregister_timeout", Some(bounds.agent_reregister_timeout)),
            ("allocation_interval", Some(allocation.allocation_interval)),
            ("offer_timeout", allocation.offer_timeout),
            ("zk_session_timeout", election.map(|election| election.session_timeout)),
        ];
        let counts = [
            ("max_agent_ping_timeouts", bounds.max_agent_ping_timeouts as usize),
            ("max_completed_frameworks", bounds.max_completed_frameworks),
            ("max_completed_tasks_per_framework", bounds.max_completed_tasks_per_framework),
            ("max_frameworks", limits.frameworks()),
            ("max_operator_event_stream_subscribers", bounds.max_operator_event_stream_subscribers),
            ("max_subscriber_backlog", bounds.max_subscriber_backlog.into()),
            ("max_unreachable_tasks_per_framework", bounds.max_unreachable_tasks_per_framework),
            ("port", self.port.into()),
        ];
        let texts = [
            ("fair_sharing_excluded_resource_names", excluded.join(",")),
            ("filter_gpu_resources", allocation.filters_gpus().to_string()),
            ("hostname", hostname.to_owned()),
            ("ip", self.ip.to_string()),
            ("max_per_principal", limits.principal.to_string()),
            ("max_total", limits.cluster.to_string()),
            ("min_allocatable_resources", allocation.min_allocatable_resources.clone()),
            ("work_dir", self.work_dir.display().to_string()),
        ];
        let durations =
            durations.into_iter().filter_map(|(name, d)| Some((name, duration::format(d?))));
        let counts = counts.map(|(name, count)| (name, count.to_string()));
        let zk = election.map(|election| ("zk", election.url.to_string()));
        durations
            .chain(counts)
            .chain(texts)
            .chain(zk)
            .map(|(name, text)| (name.to_owned(), text))
            .collect()
    }
}

impl Allocation {
    fn filters_gpus(&self) -> bool {
        self.filter_gpu_resources && !self.no_filter_gpu_resources
    }
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let listen = options.listen.clone();
    signals::handle(move || listen::reload(&listen))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let shutdown = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping; tasks keep running");
    };
    Ok(proffer_server::run(options, shutdown).await?)
}

pub fn share(typed: &str) -> anyhow::Result<f64> {
    let (number, scale) = typed.strip_suffix('%').map_or((typed, 1.0), |it| (it, 100.0));
    let share = number.parse().ok().map(|it: f64| it / scale).filter(|it| (0.0..=1.0).contains(it));
    share.ok_or_else(|| anyhow::anyhow!("write a share from 0 to 1, or as in 10%"))
}
