//! `proffer policy check`: all that a master would check, and what it found.

use std::process::ExitCode;

use proffer_runtime::limits::FUEL_PER_ITEM;
use proffer_runtime::{Manifest, Policy, Setting, Settings, Trial};
use serde_json::Value;

use super::local;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// A stock policy's name or a .wasm file, with any settings after a colon
    policy: String,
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
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let policy = local::load(&args.policy, &args.set)?;
    let report = Report::of(&policy)?;
    match args.json {
        true => output::json(&report)?,
        false => report.print(),
    }
    if report.trial.offers == 0 {
        eprintln!("warning: it made no offer in the trial; is that what its settings ask for?");
    }
    if report.trial.fuel_per_item > FUEL_PER_ITEM {
        eprintln!("warning: it uses more fuel than an item earns, so a large round will fail");
    }
    Ok(ExitCode::SUCCESS)
}

impl<'a> Report<'a> {
    fn of(policy: &'a Policy) -> anyhow::Result<Self> {
        // Admission has shown the trial's log once already.
        let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
        policy.check_batching()?;
        Ok(Self {
            manifest: policy.manifest(),
            digest: policy.digest(),
            size: policy.compiled().size(),
            declared: policy.compiled().declared(),
            settings: policy.checked_settings(),
            trial: policy.trial()?,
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
             batching  its answers do not depend on it\n",
            self.digest,
            self.size as f64 / 1024.0,
        ));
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
