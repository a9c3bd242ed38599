//! `proffer compare`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use proffer_lab::{
    Cluster, Comparison, Contender, FrameworksBy, Options, STEPS_PER_RUN, Source, Study, Table,
    Timing,
};
use proffer_mesos::duration;
use proffer_server::identify;

use crate::output;
use crate::policy::{data, local};

#[derive(clap::Args)]
pub struct Args {
    /// Stock names or .wasm files, each with any settings, or chains of them, as in
    /// backoff:step=30+pack. The first is the baseline
    #[arg(value_name = "POLICY", required = true, num_args = 2..=16)]
    policies: Vec<String>,
    /// A trace, a recording or a TOML scenario; or one of executor-deadlock, offer-starvation,
    /// lost-offers, multi-executor, shared-volume, gpu-fragmentation and mixed
    #[arg(long, value_name = "FILE|NAME")]
    workload: String,
    /// A CSV file, a saved /state or /slaves, or text such as '50x cpus:8;mem:4096' [default: the
    /// workload's own]
    #[arg(long, value_name = "FILE|TEXT")]
    cluster: Option<String>,
    /// Keep only this many of the cluster's agents, evenly spaced
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    agents: Option<u32>,
    /// What counts as one framework in a trace [default: user, or job if it names no users]
    #[arg(long, value_name = "WHAT", ignore_case = true)]
    frameworks_by: Option<By>,
    /// Make work arrive this many times as fast
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = load)]
    load: f64,
    #[command(flatten)]
    data: data::Args,
    #[command(flatten)]
    simulation: Simulation,
    #[command(flatten)]
    results: Results,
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
    /// How many runs each policy has [default: 10 if seeds vary the workload, else 1]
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
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct Results {
    /// Print one JSON document instead of tables
    #[arg(long)]
    json: bool,
    /// Also print a table of the busiest frameworks
    #[arg(long, conflicts_with = "json")]
    per_framework: bool,
    /// Also write a self-contained page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write a row for each job, policy and seed
    #[arg(long, value_name = "FILE.csv")]
    csv: Option<PathBuf>,
    /// Exit with 1 if a policy is worse than the first on this metric, or faults
    #[arg(long, value_name = "METRIC", value_delimiter = ',')]
    fail_if_worse: Vec<String>,
}

fn load(text: &str) -> anyhow::Result<f64> {
    let factor = text.parse().ok().filter(|factor| (1e-3..=1e9).contains(factor));
    factor.context("write a factor from 0.001 to 1e9, as in 1.5")
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let contenders = self.contenders()?;
        let study = self.study()?;
        self.results.check(&study, &self)?;

        let bar = ProgressBar::new(STEPS_PER_RUN * (study.seeds() * contenders.len()) as u64);
        bar.set_style(ProgressStyle::with_template("simulating {wide_bar} {percent}% {elapsed}")?);
        let threads =
            rayon::ThreadPoolBuilder::new().stack_size(proffer_runtime::STACK_SIZE).build();
        let threads =
            threads.context("cannot start threads: ask for fewer with RAYON_NUM_THREADS")?;
        let comparison = threads.install(|| study.compare(&contenders, &|steps| bar.inc(steps)));
        bar.finish_and_clear();
        self.results.deliver(&comparison?)
    }

    fn contenders(&self) -> anyhow::Result<Vec<Contender>> {
        let contender = |(at, typed): (usize, &String)| {
            let policy = identify(local::load(typed, &[])?);
            let label = match self.policies[..at].iter().filter(|earlier| *earlier == typed).count()
            {
                0 => typed.clone(),
                earlier => format!("{typed} ({})", earlier + 1),
            };
            Ok(Contender { label, policy })
        };
        self.policies.iter().enumerate().map(contender).collect()
    }

    fn study(&self) -> anyhow::Result<Study> {
        let by = self.frameworks_by.map(|by| match by {
            By::Job => FrameworksBy::Job,
            By::User => FrameworksBy::User,
            By::Group => FrameworksBy::Group,
        });
        let cluster = self.cluster.as_deref().map(Cluster::read).transpose()?;
        let source = Source::read(&self.workload, by)?;
        let Simulation { instant, offer_timeout, give_up_after, .. } = self.simulation;
        let unless_instant = |delay| if instant { Duration::ZERO } else { delay };
        let timing = Timing {
            allocation_interval: unless_instant(self.simulation.allocation_interval),
            reply_latency: unless_instant(self.simulation.reply_latency),
            offer_timeout,
            give_up_after,
        };
        let count = self.simulation.seeds.unwrap_or(if source.varies() { 10 } else { 1 });
        let seeds = (self.simulation.first_seed.into()..).take(count.into()).collect();
        let agents = self.agents.map(|count| count as usize);
        Ok(Study::new(
            source,
            cluster,
            Options { timing, seeds, load: self.load, agents, data: self.data.read()? },
        )?)
    }
}

impl Results {
    /// Finds mistakes before the simulation, which may take a while.
    fn check(&self, study: &Study, args: &Args) -> anyhow::Result<()> {
        let known = study.judged_metrics();
        if let Some(unknown) = self.fail_if_worse.iter().find(|name| !known.contains(name)) {
            let nearest = proffer_runtime::nearest(unknown, known.iter().map(String::as_str));
            let hint = nearest.map(|name| format!("did you mean {name}? ")).unwrap_or_default();
            return Err(anyhow!(
                "cannot gate on {unknown}: {hint}The metrics are {}",
                known.join(", ")
            ));
        }
        let inputs = || args.cluster.iter().chain([&args.workload]).flat_map(std::fs::canonicalize);
        for path in self.report.iter().chain(&self.csv) {
            let is_input =
                path.canonicalize().is_ok_and(|path| inputs().any(|input| input == path));
            ensure!(!is_input, "{} is an input: write the results to another file", path.display());
            let is_in_folder = std::path::absolute(path)?.parent().is_some_and(Path::is_dir);
            ensure!(is_in_folder, "cannot write {}: there is no such folder", path.display());
        }
        Ok(())
    }

    fn deliver(&self, comparison: &Comparison) -> anyhow::Result<ExitCode> {
        if self.json {
            output::json(comparison)?
        } else {
            print(comparison, self.per_framework)
        }
        write(self.report.as_deref(), |mut file| file.write_all(comparison.html().as_bytes()))?;
        write(self.csv.as_deref(), |file| comparison.write_jobs(file))?;
        let failures: Vec<String> =
            self.fail_if_worse.iter().flat_map(|it| comparison.gate(it)).collect();
        failures.iter().for_each(|failure| eprintln!("gate: {}", output::text(failure)));
        Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn write(
    path: Option<&Path>,
    fill: impl FnOnce(File) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    let Some(path) = path else { return Ok(()) };
    File::create(path).and_then(fill).with_context(|| format!("cannot write {}", path.display()))
}

fn print(comparison: &Comparison, per_framework: bool) {
    let paragraph = |lines: &[String]| {
        lines.iter().for_each(output::line);
        output::print("");
    };
    comparison.findings().iter().for_each(|finding| paragraph(&finding.sentences));
    let frameworks = per_framework.then(|| comparison.framework_table());
    for Table { headings, rows } in comparison.tables().into_iter().chain(frameworks) {
        output::table(&headings.iter().map(String::as_str).collect::<Vec<_>>(), rows);
        output::print("");
    }
    comparison.circumstances().iter().for_each(output::line);
}
