//! `proffer policy check`: all that a master would check, and what it found.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use proffer_allocator::capture::Capture;
use proffer_allocator::guest::Fault;
use proffer_runtime::limits::FUEL_PER_ITEM;
use proffer_runtime::{Growth, Manifest, SandboxedPolicy, Setting, Settings, Trial};
use serde_json::Value;

use super::status::field;
use super::{capture, local};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A stock policy's name or a .wasm file, with any settings after a colon. A capture stands for
    /// the policy that was active in it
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
struct Report<'a> {
    #[serde(flatten)]
    manifest: &'a Manifest,
    digest: &'a str,
    size: usize,
    /// Null for a module that does not describe its settings.
    declared: Option<&'a [Setting]>,
    settings: &'a Settings,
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
    let policy = if capture::is_capture(Path::new(&args.policy)) {
        captures.insert(0, args.policy.clone().into());
        let active = capture::restore(&capture::read(&captures[0])?.policy)?;
        let mut settings = active.checked_settings().clone();
        settings.extend(Settings::from_pairs(&args.set)?);
        active.compiled().admit(&settings)?
    } else {
        local::load(&args.policy, &args.set)?
    };
    let mut report = Report::of(&policy)?;
    let rounds: Vec<_> =
        captures.iter().map(|path| capture::read(path)).collect::<Result<_, _>>()?;
    for (path, round) in captures.iter().zip(rounds) {
        let round = plan_capture(&policy, &round, path.display().to_string());
        let failure =
            || format!("{} fails the round in {}", policy.manifest().name, path.display());
        report.captures.push(round.with_context(failure)?);
    }
    match args.json {
        true => output::json(&report)?,
        false => report.print(),
    }
    report.warnings.iter().for_each(|warning| eprintln!("warning: {}", output::text(warning)));
    Ok(ExitCode::SUCCESS)
}

/// Nobody is set aside, so a fault that a master would confine fails the check too.
fn plan_capture(
    policy: &SandboxedPolicy,
    capture: &Capture,
    file: String,
) -> anyhow::Result<CapturedRound> {
    let plan = match proffer_allocator::plan(&capture.input, policy) {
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

impl<'a> Report<'a> {
    fn of(policy: &'a SandboxedPolicy) -> anyhow::Result<Self> {
        // Admission has shown the trial's log once already.
        let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
        policy.check_batching()?;
        let (trial, growth) = (policy.trial()?, policy.growth()?);
        Ok(Self {
            warnings: warnings(&trial, &growth),
            growth,
            captures: Vec::new(),
            manifest: policy.manifest(),
            digest: policy.digest(),
            size: policy.compiled().size(),
            declared: policy.compiled().declared(),
            settings: policy.checked_settings(),
            trial,
            fuel_allowed_per_item: FUEL_PER_ITEM,
        })
    }

    fn print(&self) {
        let Manifest { abi, name, version, description } = self.manifest;
        let Trial { rounds, offers, fuel, fuel_per_item, .. } = self.trial;
        output::print(format_args!("{name} {version}"));
        if !description.is_empty() {
            output::print(description);
        }
        output::print(format_args!(
            "\ndigest    {}\n\
             size      {:.1} KiB\n\
             ABI       {abi}\n\
             trial     passed: {offers} offers in {rounds} rounds\n\
             fuel      {fuel_per_item} for each item asked about, of {FUEL_PER_ITEM} allowed; \
                        {fuel} in all\n\
             batching  its answers do not depend on it",
            self.digest,
            self.size as f64 / 1024.0,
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
        output::line("");
        match self.declared {
            None => output::print("It does not describe its settings."),
            Some([]) => output::print("It has no settings."),
            Some(declared) => self.print_settings(declared),
        }
    }

    fn print_settings(&self, declared: &[Setting]) {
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
