//! `proffer tune`: searches a policy's settings in a simulation.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use proffer_lab::{Contender, Span, Tuner};
use proffer_runtime::{Kind, SandboxedChain, Setting, Settings, parse_chain};
use proffer_server::identify;
use serde_json::{Value, json};

use crate::policy::local;
use crate::{compare, output, study};

/// With no range, a setting goes this many times below and above its start and its default.
const REACH: f64 = 10.0;

#[derive(clap::Args)]
pub struct Args {
    /// A stock name, a .wasm file or a chain, with the settings to start from
    policy: String,
    /// The metric to improve, perhaps of one role or framework, as in prod.wait_seconds
    #[arg(long, value_name = "METRIC")]
    goal: String,
    /// A setting to search, as KEY or LINK.KEY, with or without a range [default: the numbers and
    /// switches that POLICY sets, or else all that it has]
    #[arg(long, value_name = "KEY=LOW..HIGH")]
    vary: Vec<String>,
    /// How many settings to try
    #[arg(long, value_name = "N", default_value_t = 40)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
    trials: u16,
    /// Print one JSON document instead of tables
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    study: study::Args,
}

/// One setting that is searched.
struct Varied<'a> {
    link: usize,
    setting: &'a Setting,
    span: Span,
    start: Option<f64>,
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}

impl<'a> Varied<'a> {
    /// `None` for a setting that is no number or switch, or that has no value to go by.
    fn new(
        chain: &'a SandboxedChain,
        link: usize,
        setting: &'a Setting,
        range: Option<(f64, f64)>,
    ) -> Option<Self> {
        let default = setting.default.as_ref().and_then(number);
        let start =
            chain.links().nth(link)?.checked_settings().get(&setting.name).map_or(default, number);
        let known = || start.into_iter().chain(default).filter(|it| *it > 0.0);
        let around =
            || Some((known().reduce(f64::min)? / REACH, known().reduce(f64::max)? * REACH));
        let (low, high) = match setting.kind {
            Kind::Boolean => (0.0, 1.0),
            Kind::Integer => range.or_else(around).map(|(low, high)| (low.ceil(), high.floor()))?,
            Kind::Number => range.or_else(around)?,
            _ => return None,
        };
        let span = Span { low, high, is_whole: setting.kind != Kind::Number };
        (low < high).then_some(Self { link, setting, span, start })
    }

    fn parse(chain: &'a SandboxedChain, typed: &str) -> anyhow::Result<Self> {
        let (key, range) = typed.split_once('=').map_or((typed, None), |it| (it.0, Some(it.1)));
        let (link, setting) = chain.find_setting(key.trim())?;
        let range = range.map(|range| {
            let (low, high) = range.split_once("..").context("write a range, as in step=1..300")?;
            let end = |text: &str| setting.coerce(&text.trim().into()).map(|it| number(&it));
            let ends = end(low)?.zip(end(high)?).filter(|(low, high)| low < high);
            ends.context("write two numbers, the lower first, as in step=1..300")
        });
        Self::new(chain, link, setting, range.transpose()?).with_context(|| match setting.kind {
            Kind::Number | Kind::Integer => format!("give it a range, as in {key}=1..100"),
            _ => "only numbers and switches can be searched".into(),
        })
    }

    fn value(&self, number: f64) -> Value {
        match self.setting.kind {
            Kind::Boolean => (number > 0.5).into(),
            _ if number.fract() == 0.0 && number.abs() < 1e15 => (number as i64).into(),
            _ => number.into(),
        }
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let chain = local::load(&self.policy, &[])?;
        let varied = self.varied(&chain)?;
        let tuner = Tuner::new(self.study.read(Some(&self.goal))?)?;
        let names =
            Vec::from_iter(parse_chain(&self.policy, local::is_policy)?.into_iter().map(|it| it.0));
        let make = |values: &[f64]| {
            let mut links = Vec::from_iter(
                chain.links().map(|it| (it.compiled().clone(), it.checked_settings().clone())),
            );
            for (it, value) in varied.iter().zip(values) {
                links[it.link].1.insert(&it.setting.name, it.value(*value));
            }
            let typed =
                names.iter().zip(&links).map(|(name, (_, settings))| match settings.is_empty() {
                    true => name.to_string(),
                    false => format!("{name}:{settings}"),
                });
            let label = Vec::from_iter(typed).join("+");
            Some(Contender {
                label,
                policy: identify(SandboxedChain::admit(links, &Settings::default()).ok()?),
            })
        };
        let spans = Vec::from_iter(varied.iter().map(|it| it.span));
        let within = |pick: fn(&Varied) -> Option<f64>| {
            varied
                .iter()
                .map(|it| pick(it).filter(|at| (it.span.low..=it.span.high).contains(at)))
                .collect()
        };
        let first: [Option<Vec<f64>>; 2] =
            [within(|it| it.start), within(|it| number(it.setting.default.as_ref()?))];
        let found = study::simulate("searching", |bar| {
            tuner.search(&spans, first, self.trials.into(), make, bar)
        })??;
        let found = found.context(
            "every setting that was tried faulted, deadlocked or was refused: `proffer compare` says how",
        )?;

        let start = Contender { label: self.policy.clone(), policy: identify(chain.clone()) };
        let tried = found.label.clone();
        let comparison = study::simulate("judging", |bar| tuner.judge([start, found], bar))??;
        let (choice, judged_on) = (&comparison.recommendation, &tuner.judged_on);
        let verdict = comparison.goal_of(&comparison.policies[1]).change.and_then(|it| it.verdict);
        if self.json {
            let range = |it: &Varied| json!({"link": names[it.link], "key": it.setting.name, "low": it.span.low, "high": it.span.high});
            output::json(&json!({
                "best": {"policy": choice.policy, "verdict": verdict, "beats_start": choice.position > 0},
                "found": tried,
                "trials": self.trials,
                "varied": Vec::from_iter(varied.iter().map(range)),
                "judged_on": judged_on,
                "comparison": comparison,
            }))?;
            return Ok(ExitCode::SUCCESS);
        }
        if choice.position == 0 {
            output::line("Nothing that was tried clearly beats the start.");
        }
        compare::print(&comparison, false);
        let range = |it: &Varied| {
            format!(
                "{} from {} to {}",
                it.setting.name,
                it.value(it.span.low),
                it.value(it.span.high)
            )
        };
        let ranges = Vec::from_iter(varied.iter().map(range)).join(", ");
        output::line(format!("The search tried {} settings, with {ranges}.", self.trials));
        output::line(format!("The figures above are from {judged_on}."));
        if choice.position > 0 {
            output::line("");
            output::line(output::activation(&choice.policy));
        }
        Ok(ExitCode::SUCCESS)
    }

    fn varied<'a>(&self, chain: &'a SandboxedChain) -> anyhow::Result<Vec<Varied<'a>>> {
        let mut varied = Vec::<Varied>::new();
        for typed in &self.vary {
            let new =
                Varied::parse(chain, typed).with_context(|| format!("cannot vary {typed}"))?;
            let is_same = |it: &Varied| (it.link, it.setting) == (new.link, new.setting);
            ensure!(!varied.iter().any(is_same), "{} is varied twice", new.setting.name);
            varied.push(new);
        }
        for only_those_set in [true, false] {
            if !varied.is_empty() {
                break;
            }
            for (at, link) in chain.links().enumerate() {
                let is_wanted = |it: &&Setting| {
                    !only_those_set || link.checked_settings().contains_key(&it.name)
                };
                let settings =
                    link.compiled().declared().unwrap_or_default().iter().filter(is_wanted);
                varied.extend(settings.filter_map(|setting| Varied::new(chain, at, setting, None)));
            }
        }
        if varied.is_empty() {
            bail!(
                "{} has no number or switch to start from: name one, as in --vary KEY=1..100. \
                 `proffer policy check` lists its settings",
                self.policy
            );
        }
        Ok(varied)
    }
}
