//! `proffer policy check`: all that a master would check, and what it found.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use proffer_allocator::capture::Capture;
use proffer_allocator::guest::{Fault, MAX_LINKS, Ranked};
use proffer_allocator::{Hook, Planning, PolicyState};
use proffer_runtime::limits::FUEL_PER_ITEM;
use proffer_runtime::{
    Growth, Manifest, SandboxedChain, SandboxedPolicy, Setting, Settings, Trial, nearest,
};
use proffer_sdk::abi::COMMON_NAMES;
use proffer_server::identify;
use serde_json::Value;

use super::status::field;
use super::{capture, local};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A stock policy's name or a .wasm file, with any settings after a colon, or a chain of them. A
    /// capture stands for the policy that was active in it
    policy: String,
    /// Captured rounds that it must also plan without a fault
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,
    /// A setting to check it with; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(serde::Serialize)]
struct Link<'a> {
    #[serde(flatten)]
    manifest: &'a Manifest,
    digest: &'a str,
    size: usize,
    /// Null for a module that does not describe its settings.
    declared: Option<&'a [Setting]>,
    settings: &'a Settings,
}

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Subject<'a> {
    Module(Link<'a>),
    Chain { name: String, digest: String, links: Vec<Link<'a>> },
}

#[derive(serde::Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    subject: Subject<'a>,
    trial: Trial,
    fuel_allowed_per_item: u64,
    growth: Vec<Growth>,
    captures: Vec<CapturedRound>,
    warnings: Vec<String>,
}

#[derive(serde::Serialize)]
struct CapturedRound {
    file: String,
    offers: usize,
    fuel: u64,
    fuel_per_item: u64,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut captures = args.captures;
    let is_captured = capture::is_capture(Path::new(&args.policy));
    let policy = if is_captured {
        captures.insert(0, args.policy.clone().into());
        let active = capture::restore(&capture::read(&captures[0])?.policy)?;
        let links = active.links().map(|it| (it.compiled().clone(), it.checked_settings().clone()));
        SandboxedChain::admit(links.collect(), &Settings::from_pairs(&args.set)?)?
    } else {
        local::load(&args.policy, &args.set)?
    };
    let mut report = Report::of(&policy)?;
    let rounds: Vec<_> =
        captures.iter().map(|path| capture::read(path)).collect::<Result<_, _>>()?;
    for (position, (path, round)) in captures.iter().zip(rounds).enumerate() {
        let is_own = is_captured && position == 0 && args.set.is_empty();
        let state = if is_own { round.policy.state() } else { PolicyState::default() };
        let round = plan_capture(&policy, &round, &state, path.display().to_string());
        let failure = || format!("{} fails the round in {}", policy.name(), path.display());
        report.captures.push(round.with_context(failure)?);
    }
    match args.json {
        true => output::json(&report)?,
        false => report.print(),
    }
    report.warnings.iter().for_each(output::warning);
    Ok(ExitCode::SUCCESS)
}

/// Nobody is set aside, so a fault that a master would confine fails the check too.
fn plan_capture(
    policy: &SandboxedChain,
    capture: &Capture,
    state: &PolicyState,
    file: String,
) -> anyhow::Result<CapturedRound> {
    let plan = match Planning::new(&capture.input, policy).remembering(state).plan_or_pinpoint() {
        Err(fault) if matches!(fault.cause, Fault::Host(_)) => {
            bail!("there is no result, because {fault}")
        }
        planned => planned?,
    };
    plan.slowness().map_or(Ok(()), Err)?;
    let fuel_per_item = plan.fuel / plan.questions.max(1);
    Ok(CapturedRound { file, offers: plan.offers.len(), fuel: plan.fuel, fuel_per_item })
}

fn warnings(trial: &Trial, growth: &[Growth]) -> Vec<String> {
    let mut warnings = Vec::new();
    if trial.offers == 0 {
        warnings.push("it made no offer in the trial; is that what its settings ask for?".into());
    }
    if trial.fuel_per_item > FUEL_PER_ITEM {
        warnings.push("it uses more fuel than an item earns, so a large round will fail".into());
    }
    // The trial's cluster lacks most of a real one's names, but it has every common resource.
    for resource in trial.state.warnings.iter().filter_map(|it| it.resource().map(String::from)) {
        let ask = |near| format!("it uses the resource `{resource}`: did you mean `{near}`?");
        warnings.extend(nearest(&resource, COMMON_NAMES).map(ask));
    }
    for Growth { of, limit, fault, fuel_per_item, .. } in growth {
        let Some(limit) = limit else { continue };
        let grows =
            fuel_per_item.first().zip(fuel_per_item.last()).is_some_and(|(a, b)| b.1 > 2 * a.1);
        let cause = "its cost grows faster than its fuel";
        let cure = "Work out what it needs of the whole cluster once a round, in a `Memo`";
        warnings.push(match fault {
            Some(fault) if grows => format!("{cause}: with about {limit} {of}, {fault}. {cure}"),
            Some(fault) => format!("with {limit} {of}, {fault}"),
            None => format!("{cause}: it would run out at about {limit} {of}. {cure}"),
        });
    }
    warnings
}

/// Says which links have ranks that count only in the ties of an earlier module that is no link.
fn silenced(policy: &SandboxedChain) -> anyhow::Result<Vec<String>> {
    // The last link adds drf's ranks to its own, so drf is put there to tell the two apart.
    let drf = local::load("drf", &[])?;
    let links = policy.links().chain(drf.links()).take(MAX_LINKS).cloned();
    let traits = SandboxedChain::of(links).trial()?.links;
    let mut links = policy.links().map(|link| &link.manifest().name).zip(traits);
    let Some((first, _)) = links.find(|(_, traits)| !traits.is_link) else { return Ok(Vec::new()) };
    let silenced = links.filter_map(|(name, traits)| {
        let ranks = [Ranked::Agents, Ranked::Roles, Ranked::Frameworks].into_iter();
        let hooks = ranks.filter(|it| traits.may_answer(*it)).map(|it| Hook::Rank(it).name());
        let hooks = Some(Vec::from_iter(hooks).join(" and ")).filter(|it| !it.is_empty())?;
        Some(format!(
            "{first} is no link and answers every hook, which silences the {hooks} of {name} but \
             for ties: put {first} last"
        ))
    });
    Ok(silenced.collect())
}

impl<'a> Report<'a> {
    fn of(policy: &'a SandboxedChain) -> anyhow::Result<Self> {
        // Admission has shown the trial's log once already.
        let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
        policy.check_batching()?;
        let (trial, growth) = (policy.trial()?, policy.growth()?);
        let mut warnings = warnings(&trial, &growth);
        let mut links = Vec::from_iter(policy.links().map(Link::of));
        let subject = if links.len() == 1 {
            Subject::Module(links.remove(0))
        } else {
            warnings.extend(silenced(policy)?);
            let id = identify(policy.clone()).id;
            Subject::Chain { name: id.name, digest: id.digest, links }
        };
        let (captures, fuel_allowed_per_item) = (Vec::new(), FUEL_PER_ITEM);
        Ok(Self { subject, trial, fuel_allowed_per_item, growth, captures, warnings })
    }

    fn print(&self) {
        match &self.subject {
            Subject::Module(module) => module.print_module(),
            Subject::Chain { name, digest, .. } => {
                output::print(format_args!("{name}\n\ndigest    {digest}"));
            }
        }
        let Trial { rounds, offers, fuel, fuel_per_item, .. } = self.trial;
        output::print(format_args!(
            "trial     passed: {offers} offers in {rounds} rounds\n\
             fuel      {fuel_per_item} for each item asked about, of {FUEL_PER_ITEM} allowed; \
                        {fuel} in all\n\
             batching  its answers do not depend on it"
        ));
        for (line, Growth { of, fuel_per_item, .. }) in self.growth.iter().enumerate() {
            let Some(((small, less), (large, more))) =
                fuel_per_item.first().zip(fuel_per_item.last())
            else {
                continue;
            };
            let heading = if line == 0 { "growth" } else { "" };
            field(
                heading,
                format!("{less} fuel an item with {small} {of}, and {more} with {large}"),
            );
        }
        for CapturedRound { file, offers, fuel_per_item, .. } in &self.captures {
            field(
                "capture",
                format!("{file} passed: {offers} offers, at {fuel_per_item} fuel an item"),
            );
        }
        match &self.subject {
            Subject::Module(module) => module.print_settings(),
            Subject::Chain { links, .. } => links.iter().for_each(|link| {
                output::line("");
                link.print_module();
                link.print_settings();
            }),
        }
    }
}

impl<'a> Link<'a> {
    fn of(policy: &'a SandboxedPolicy) -> Self {
        Self {
            manifest: policy.manifest(),
            digest: policy.digest(),
            size: policy.compiled().size(),
            declared: policy.compiled().declared(),
            settings: policy.checked_settings(),
        }
    }

    fn print_module(&self) {
        let Manifest { abi, name, version, description } = self.manifest;
        output::print(format_args!("{name} {version}"));
        if !description.is_empty() {
            output::print(description);
        }
        let (digest, size) = (self.digest, self.size as f64 / 1024.0);
        output::print(format_args!(
            "\ndigest    {digest}\nsize      {size:.1} KiB\nABI       {abi}"
        ));
    }

    fn print_settings(&self) {
        output::line("");
        match self.declared {
            None => output::print("It does not describe its settings."),
            Some([]) => output::print("It has no settings."),
            Some(declared) => self.print_table(declared),
        }
    }

    fn print_table(&self, declared: &[Setting]) {
        let shown = |value: Option<&Value>| match value {
            None => "-".to_owned(),
            Some(Value::Null) => "none".to_owned(),
            Some(Value::String(text)) if !text.is_empty() => text.clone(),
            Some(other) => other.to_string(),
        };
        let rows = declared.iter().map(|setting| {
            let default = setting.default.as_ref();
            let value = shown(self.settings.get(&setting.name).or(default));
            let Setting { name, kind, description, .. } = setting.clone();
            [name, kind.to_string(), shown(default), value, description]
        });
        output::table(&["SETTING", "TYPE", "DEFAULT", "VALUE", "DESCRIPTION"], rows);
    }
}
