//! `proffer compare`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use proffer_lab::{Comparison, Contender, Table};
use proffer_server::identify;

use crate::policy::local;
use crate::{output, study};

#[derive(clap::Args)]
pub struct Args {
    /// Stock names or .wasm files, each with any settings, or chains of them, as in
    /// backoff:step=30+pack. The first is the baseline
    #[arg(value_name = "POLICY", required = true, num_args = 1..=16)]
    policies: Vec<String>,
    /// The metric that decides, perhaps of one role or framework, as in prod.wait_seconds
    /// [default: wait_seconds]
    #[arg(long, value_name = "METRIC")]
    goal: Option<String>,
    #[command(flatten)]
    study: study::Args,
    #[command(flatten)]
    results: Results,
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
    /// Also write a row for each task, policy and seed
    #[arg(long, value_name = "FILE.csv")]
    csv: Option<PathBuf>,
    /// Also write utilisation, the queue and shares over time
    #[arg(long, value_name = "FILE.csv")]
    series: Option<PathBuf>,
    /// Also write a row for each metric, policy and seed
    #[arg(long, value_name = "FILE.csv")]
    metrics: Option<PathBuf>,
    /// Exit with 1 if a policy is worse than the first on this metric, or faults
    #[arg(long, value_name = "METRIC", value_delimiter = ',')]
    fail_if_worse: Vec<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let contenders = self.contenders()?;
        let mut study = self.study.read(self.goal.as_deref())?;
        let mut gate = |metric: &String| {
            let added = study.add_gate(metric).map_err(study::with_hint);
            added.with_context(|| format!("cannot gate on {metric}"))
        };
        let gates =
            self.results.fail_if_worse.iter().map(&mut gate).collect::<Result<Vec<_>, _>>()?;
        ensure!(gates.is_empty() || contenders.len() > 1, "--fail-if-worse needs a second policy");
        self.results.check(&self.study)?;
        let comparison = study::simulate("simulating", |bar| study.compare(&contenders, bar))??;
        self.results.deliver(&comparison, &gates)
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
}

impl Results {
    /// Finds mistakes before the simulation, which may take a while.
    fn check(&self, study: &study::Args) -> anyhow::Result<()> {
        let inputs = || study.inputs().flat_map(std::fs::canonicalize);
        let paths = Vec::from_iter(
            [&self.report, &self.csv, &self.series, &self.metrics].into_iter().flatten(),
        );
        for (at, path) in paths.iter().enumerate() {
            ensure!(!paths[..at].contains(path), "{} is named for two results", path.display());
            let is_input =
                path.canonicalize().is_ok_and(|path| inputs().any(|input| input == path));
            ensure!(!is_input, "{} is an input: write the results to another file", path.display());
            let is_in_folder = std::path::absolute(path)?.parent().is_some_and(Path::is_dir);
            ensure!(is_in_folder, "cannot write {}: there is no such folder", path.display());
        }
        Ok(())
    }

    fn deliver(&self, comparison: &Comparison, gates: &[String]) -> anyhow::Result<ExitCode> {
        if self.json {
            output::json(comparison)?
        } else {
            print(comparison, self.per_framework)
        }
        write(self.report.as_deref(), |mut file| file.write_all(comparison.html().as_bytes()))?;
        write(self.csv.as_deref(), |file| comparison.write_tasks(file))?;
        write(self.series.as_deref(), |file| comparison.write_series(file))?;
        write(self.metrics.as_deref(), |file| comparison.write_metrics(file))?;
        let failures: Vec<String> = gates.iter().flat_map(|it| comparison.gate(it)).collect();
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

pub fn print(comparison: &Comparison, per_framework: bool) {
    for finding in comparison.findings() {
        finding.sentences.iter().for_each(output::line);
        output::print("");
    }
    let frameworks = per_framework.then(|| comparison.framework_table());
    for Table { headings, rows } in comparison.tables().into_iter().chain(frameworks) {
        output::table(&headings.iter().map(String::as_str).collect::<Vec<_>>(), rows);
        output::print("");
    }
    comparison.circumstances().iter().for_each(output::line);
}
