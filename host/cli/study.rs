//! What `compare` and `tune` share: the flags that describe a simulation, and its threads.

use std::time::Duration;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use proffer_lab::{
    Cluster, FrameworksBy, GoalError, Options, Progress, Reading, Source, Study, Timing,
};
use proffer_mesos::duration;

use crate::policy::data;

/// How many of the names that there are an error lists.
const NAMES_LISTED: usize = 30;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A trace, a recording or a TOML scenario; or one of executor-deadlock, offer-starvation,
    /// lost-offers, multi-executor, shared-volume, gpu-fragmentation, late-guarantee and mixed
    #[arg(long, value_name = "FILE|NAME")]
    workload: String,
    /// A CSV file, a saved /state or /slaves, or text such as '50x cpus:8;mem:4096' [default: the
    /// workload's own]
    #[arg(long, value_name = "FILE|TEXT")]
    cluster: Option<String>,
    /// Keep only this many of the cluster's agents, evenly spaced
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    agents: Option<u32>,
    /// What counts as one framework in a trace [default: job]
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    frameworks_by: Option<By>,
    /// Make work arrive this many times as fast
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = load)]
    load: f64,
    /// Give a whole GPU to a job that wants part of one, as Mesos would
    #[arg(long)]
    whole_gpus: bool,
    /// Submit jobs that never end, one by one, until they ask for this many times the cluster's
    /// GPUs or else cpus, and see how much is allocated
    #[arg(long, value_name = "FACTOR", value_parser = fill, conflicts_with = "load")]
    fill: Option<f64>,
    #[command(flatten)]
    data: data::Args,
    #[command(flatten)]
    simulation: Simulation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Job,
    User,
    Group,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Simulation")]
struct Simulation {
    /// How many runs each policy has [default: 10, or fewer in a search]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    seeds: Option<u16>,
    /// The first seed; the others count up from it
    #[arg(long, value_name = "N", default_value_t = 1)]
    first_seed: u32,
    /// No allocation interval and no reply latency
    #[arg(long, conflicts_with_all = ["allocation_interval", "reply_latency"])]
    instant: bool,
    /// The time between full rounds
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration::parse)]
    allocation_interval: Duration,
    /// How long a framework takes to answer an offer
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = duration::parse)]
    reply_latency: Duration,
    /// Rescind an offer that is unanswered for this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = crate::master::period)]
    offer_timeout: Option<Duration>,
    /// Call it a deadlock when no task runs or is still to come, and none starts for this long
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = crate::master::period)]
    give_up_after: Duration,
    /// The share of the cluster that a policy may take back in any ten minutes, as on a master
    #[arg(long, value_name = "SHARE", default_value_t = 0.1, value_parser = crate::master::share)]
    preemption_budget: f64,
}

fn load(text: &str) -> anyhow::Result<f64> {
    let factor = text.parse().ok().filter(|factor| (1e-3..=1e9).contains(factor));
    factor.context("write a factor from 0.001 to 1e9, as in 1.5")
}

fn fill(text: &str) -> anyhow::Result<f64> {
    let factor = text.parse().ok().filter(|factor| (0.01..=10.0).contains(factor));
    factor.context("write a factor from 0.01 to 10, as in 1.3")
}

impl Args {
    /// The files that it reads.
    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        self.cluster.iter().chain([&self.workload])
    }

    pub fn read(&self, goal: Option<&str>) -> anyhow::Result<Study> {
        let by = self.frameworks_by.map(|by| match by {
            By::Job => FrameworksBy::Job,
            By::User => FrameworksBy::User,
            By::Group => FrameworksBy::Group,
        });
        let cluster = self.cluster.as_deref().map(Cluster::read).transpose()?;
        let source = Source::read(
            &self.workload,
            Reading { by, whole_gpus: self.whole_gpus, keeps_unrun: self.fill.is_some() },
        )?;
        let Simulation { instant, offer_timeout, give_up_after, .. } = self.simulation;
        let unless_instant = |delay| if instant { Duration::ZERO } else { delay };
        let timing = Timing {
            allocation_interval: unless_instant(self.simulation.allocation_interval),
            reply_latency: unless_instant(self.simulation.reply_latency),
            offer_timeout,
            give_up_after,
            preemption_budget: proffer_master::PreemptionBudget {
                share: self.simulation.preemption_budget,
                ..<_>::default()
            },
        };
        let options = Options {
            timing,
            first_seed: self.simulation.first_seed.into(),
            seeds: self.simulation.seeds.map(usize::from),
            fill: self.fill,
            load: self.load,
            agents: self.agents.map(|count| count as usize),
            data: self.data.read()?,
        };
        let mut study = Study::new(source, cluster, options)?;
        if let Some(goal) = goal {
            study
                .set_goal(goal)
                .map_err(with_hint)
                .with_context(|| format!("{goal} cannot be the goal"))?;
        }
        Ok(study)
    }
}

/// Adds the nearest name, and those that there are.
pub fn with_hint(error: GoalError) -> anyhow::Error {
    let (GoalError::UnknownMetric { metric: name, known }
    | GoalError::UnknownScope { name, known }) = &error
    else {
        return error.into();
    };
    let nearest = proffer_runtime::nearest(name, known.iter().map(String::as_str));
    let hint = nearest.map(|name| format!("; did you mean {name}?")).unwrap_or(".".into());
    let more = if known.len() > NAMES_LISTED { ", ..." } else { "" };
    anyhow!("{error}{hint} There are {}{more}", known[..known.len().min(NAMES_LISTED)].join(", "))
}

struct Bar(ProgressBar);

impl Progress for Bar {
    fn plan(&self, steps: u64) {
        self.0.inc_length(steps);
    }

    fn advance(&self, steps: u64) {
        self.0.inc(steps);
    }
}

/// Does the work on threads whose stacks suit policies, behind a progress bar.
pub fn simulate<T: Send>(
    doing: &str,
    work: impl FnOnce(&dyn Progress) -> T + Send,
) -> anyhow::Result<T> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}% {elapsed}")?;
    let bar = Bar(ProgressBar::new(0).with_style(style).with_message(doing.to_owned()));
    let threads = rayon::ThreadPoolBuilder::new().stack_size(proffer_runtime::STACK_SIZE).build();
    let threads = threads.context("cannot start threads: ask for fewer with RAYON_NUM_THREADS")?;
    let result = threads.install(|| work(&bar));
    bar.0.finish_and_clear();
    Ok(result)
}
