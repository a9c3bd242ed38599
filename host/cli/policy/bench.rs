//! `proffer policy bench`: what a round costs under a policy.

use std::process::ExitCode;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use proffer_bench::{Case, Measurement, Rig, Size, measure};
use proffer_rollout::LoadedPolicy;
use proffer_server::identify;

use super::{data, local};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A stock name, a .wasm file, or a chain of them
    policy: String,
    /// A setting of the policy
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// How many agents, each of 24 cpus, 4096 MB of memory and of disk, and 1,001 ports
    #[arg(long, default_value_t = 10_000, value_name = "N")]
    agents: usize,
    /// How many frameworks
    #[arg(long, default_value_t = 1_000, value_name = "M")]
    frameworks: usize,
    /// What the cluster looks like when each round starts
    #[arg(long, default_value = "one-role", value_parser = cases())]
    case: Case,
    /// How many rounds to time [default: 100, or as many as fit in 10 s]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    #[command(flatten)]
    data: data::Args,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    policy: &'a str,
    digest: &'a str,
    case: Case,
    #[serde(flatten)]
    size: Size,
    #[serde(flatten)]
    measurement: Measurement,
}

fn cases() -> impl TypedValueParser<Value = Case> {
    let find =
        |name: String| Case::ALL.into_iter().find(|case| case.name() == name).ok_or("no such case");
    PossibleValuesParser::new(Case::ALL.map(Case::name)).try_map(find)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, many times slower than one made with --release.");
    }
    let LoadedPolicy { id, module } = identify(local::load(&args.policy, &args.set)?);
    let data = args.data.read()?;
    let size = Size { agents: args.agents, frameworks: args.frameworks };
    let mut rig = Rig::new(args.case, size, Arc::new(local::load("drf", &[])?))?.with_data(data);
    let measurement = measure(&mut rig, module, args.rounds.map(Into::into))?;
    id.tell(rig.warnings()).iter().for_each(output::warning);
    let (name, digest) = (&id.name, &id.digest);
    let report = Report { policy: name, digest, case: args.case, size, measurement };
    if args.json {
        output::json(&report)?;
    } else {
        print(&report);
    }
    Ok(ExitCode::SUCCESS)
}

fn print(Report { policy, case, size, measurement: it, .. }: &Report) {
    output::line(format!(
        "{policy}, {case}, {} agents and {} frameworks",
        size.agents, size.frameworks
    ));
    output::line(format!(
        "round    {:.3} ms median, {:.3} ms at the 99th percentile, of {}",
        it.round_ms, it.p99_ms, it.rounds
    ));
    output::line(format!("offers   {}, from {} candidates", it.offers, it.candidates));
    output::line(format!("policy   {:.0}% of the time, {} fuel", it.policy_share * 100.0, it.fuel));
    output::line(format!("memory   {:.0} MiB at the peak", it.peak_memory_mib));
}
