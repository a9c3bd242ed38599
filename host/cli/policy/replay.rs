//! `proffer policy replay`: plans a captured round again, with no master.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, bail, ensure};
use proffer_allocator::capture::Capture;
use proffer_allocator::guest::Fault;
use proffer_allocator::{Cluster, FrameworkKey};
use proffer_rollout::explain::{self, Report};
use proffer_rollout::{Balance, Difference, FaultRecord, Lineup, PolicyId, RoundRecord};
use serde::Serialize;
use serde_json::json;

use super::status::{field, named, print_balances};
use super::{capture, capture_test, data, local};
use crate::output;

/// How many frameworks a hint names.
const NAMES_IN_A_HINT: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// What `proffer policy capture` saved
    file: PathBuf,
    /// Stock names or .wasm files, with any settings after a colon, or chains of them
    /// [default: what was active]
    #[arg(value_name = "POLICY")]
    policies: Vec<String>,
    /// A setting of each POLICY
    #[arg(long, value_name = "KEY=VALUE", requires = "policies")]
    set: Vec<String>,
    #[command(flatten)]
    data: data::Args,
    /// Say why this framework, given by id or name, gets no offer from each agent
    #[arg(long, value_name = "FRAMEWORK")]
    explain: Option<String>,
    /// How many agents --explain lists under each cause
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
    /// Add the round as a test to the policy's crate in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = ["policies", "explain", "json", "data"])]
    add_test: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// What one policy makes of the round.
#[derive(Serialize)]
struct Replayed {
    #[serde(flatten)]
    policy: PolicyId,
    /// Those that it planned itself.
    offers: usize,
    fuel: Option<u64>,
    /// Its first.
    fault: Option<FaultRecord>,
    /// The frameworks and agents on which it faults, in words.
    set_aside: Vec<String>,
    fallback: Option<FallbackPart>,
    warnings: Vec<String>,
    /// Whether all the round's offers and its fault are those that the master got.
    same_as_captured: bool,
    /// Against the first policy, or against the captured one if there is no other.
    first_difference: Option<Difference>,
    frameworks: Vec<Balance>,
    explanation: Option<Report>,
}

#[derive(Serialize)]
struct FallbackPart {
    policy: PolicyId,
    offers: usize,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut capture = capture::read(&args.file)?;
    capture.input.data = args.data.add_to(capture.input.data.clone())?;
    if let Some(dir) = &args.add_test {
        return capture_test::add(dir, &args.file).map(|()| ExitCode::SUCCESS);
    }
    let asked =
        args.explain.as_ref().map(|it| find_framework(&capture.input.cluster, it)).transpose()?;
    let load = |policy: &String| local::load(policy, &args.set).map(Some);
    let mut policies = args.policies.iter().map(load).collect::<anyhow::Result<Vec<_>>>()?;
    // One policy alone is compared with what was active.
    let has_hidden_baseline = policies.len() == 1;
    if policies.len() < 2 {
        policies.insert(0, None);
    }
    let (mut baseline, mut all) = (None::<RoundRecord>, Vec::new());
    for policy in policies {
        let (mut replayed, record, lineup) = replay(&capture, capture::lineup(&capture, policy)?)?;
        if let Some(framework) = asked.filter(|_| baseline.is_some() || !has_hidden_baseline) {
            // A policy that cannot plan the round at all has only its fault to show.
            replayed.explanation =
                explain::report(&capture.input, &lineup, framework, args.limit).ok();
        }
        match &baseline {
            Some(first) => {
                (replayed.first_difference, replayed.frameworks) = first.compare_with(&record)
            }
            None => baseline = Some(record),
        }
        all.push(replayed);
    }
    let (baseline, shown) = (&all[0].policy, &all[usize::from(has_hidden_baseline)..]);
    if args.json {
        let (input, outcome) = (&capture.input, &capture.outcome);
        output::json(&json!({
            "at": input.now.as_secs_f64(),
            "agents": input.cluster.agent_count(),
            "frameworks": input.cluster.framework_count(),
            "captured": {"offers": outcome.offers, "fault": outcome.fault},
            "baseline": baseline,
            "policies": shown,
        }))?;
    } else {
        output::line(format!("This is {}.", capture::describe(&capture)));
        shown.iter().for_each(|replayed| replayed.print(baseline, args.policies.is_empty()));
    }
    Ok(ExitCode::SUCCESS)
}

/// Also gives the lineup with all that the round set aside.
fn replay(
    capture: &Capture,
    mut lineup: Lineup,
) -> anyhow::Result<(Replayed, RoundRecord, Lineup)> {
    let (input, never) = (&capture.input, AtomicBool::new(false));
    let mut result = lineup.plan(input, &never);
    // Most rounds need no fallback, and compiling one takes longer than planning.
    if !result.is_own || !lineup.knowing(&result.faults).set_aside.is_empty() {
        lineup.fallbacks = capture::fallbacks(capture)?;
        result = lineup.plan(input, &never);
    }
    if let Some(host) = result.faults.iter().find(|it| matches!(it.fault.cause, Fault::Host(_))) {
        bail!("there is no result for {}, because {}", host.policy, host.fault);
    }
    let informed = lineup.knowing(&result.faults);
    let record = RoundRecord::new(input.clone(), lineup, &result);
    let fallback = result.fallback.map(|(policy, offers)| FallbackPart { policy, offers });
    let plan = result.plan.filter(|_| result.is_own);
    let by_fallback = fallback.as_ref().map_or(0, |it| it.offers);
    let replayed = Replayed {
        policy: informed.policy.id.clone(),
        offers: plan.as_ref().map_or(0, |plan| plan.offers.len() - by_fallback),
        warnings: plan.iter().flat_map(|it| informed.policy.id.tell(&it.state.warnings)).collect(),
        fuel: plan.map(|plan| plan.fuel),
        fault: result.faults.first().map(|fault| FaultRecord::new(fault, input.now)),
        set_aside: informed.set_aside.iter().map(|it| it.subject.to_string()).collect(),
        fallback,
        same_as_captured: record.outcome() == capture.outcome,
        first_difference: None,
        frameworks: Vec::new(),
        explanation: None,
    };
    Ok((replayed, record, informed))
}

impl Replayed {
    fn print(&self, baseline: &PolicyId, is_captured_policy: bool) {
        output::line("");
        field("policy", named(&self.policy));
        let fuel = self.fuel.map(|fuel| format!(", for {fuel} fuel")).unwrap_or_default();
        field("offers", format!("{}{fuel}", self.offers));
        self.fault.iter().for_each(|fault| field("fault", &fault.message));
        self.warnings.iter().for_each(|warning| field("warning", warning));
        self.set_aside.iter().for_each(|aside| field("set aside", aside));
        if let Some(FallbackPart { policy, offers }) = &self.fallback {
            field("fallback", format!("{} makes {offers} more", named(policy)));
        }
        match (self.same_as_captured, &self.first_difference) {
            (true, _) => field("", "the master got the same"),
            (false, _) if is_captured_policy => field("", "the master got something else"),
            (false, None) if self.policy != *baseline => {
                field("", format!("the offers are those of {baseline}"))
            }
            _ => {}
        }
        if let Some(first) = &self.first_difference {
            let Difference { framework, role, agent, active, shadow, .. } = first;
            field(
                "differs",
                format!("from {baseline}, first for {framework} in role {role} on {agent}"),
            );
            field("  there", active);
            field("  here", shadow);
            print_balances("UNDER THIS POLICY", &self.frameworks);
        }
        if let Some(report) = &self.explanation {
            output::line("");
            crate::explain::print(report);
        }
    }
}

fn find_framework(cluster: &Cluster, wanted: &str) -> anyhow::Result<FrameworkKey> {
    if let Some(member) = cluster.members().find(|member| **member.id == *wanted) {
        return Ok(member.framework);
    }
    let mut named = cluster.members().filter(|member| member.name == wanted);
    let first = named.next().with_context(|| {
        let some = cluster.members().take(NAMES_IN_A_HINT).map(|it| format!("{:.40}", it.name));
        let some = output::text(&some.collect::<Vec<_>>().join(", "));
        format!(
            "no framework in the capture has the id or name {wanted:?}: those there include {some}"
        )
    })?;
    ensure!(
        named.all(|other| other.framework == first.framework),
        "several frameworks are named {wanted:?}: give an id, such as {}",
        output::text(first.id)
    );
    Ok(first.framework)
}
