//! `proffer experiment`: two policies take turns on the live cluster.

use std::time::Duration;

use anyhow::{Context, bail};
use proffer_mesos::duration;
use proffer_rollout::{Arm, Finding};
use proffer_server::documents::{ExperimentStatus, Plain, Promote, StartExperiment, Status};

use crate::output::{self, span};
use crate::policy::remote::{self, Change, Query};
use crate::policy::rollout::{announce, announce_result};
use crate::policy::status::named;

const NONE_YET: &str = "there has been no experiment: `proffer experiment start A B` starts one";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Alternate two policies in randomised periods
    Start {
        /// The baseline: a name, digest or .wasm file, with any settings as NAME:KEY=VALUE,...
        a: String,
        /// The candidate
        b: String,
        /// How long each turn lasts. Make it several times as long as most tasks
        #[arg(long, default_value = "5m", value_name = "TIME", value_parser = duration::parse)]
        period: Duration,
        /// How much of each turn is not measured [default: a fifth of it]
        #[arg(long, value_name = "TIME", value_parser = duration::parse)]
        washout: Option<Duration>,
        /// The metric that picks the winner, as in prod.offer_wait_seconds
        #[arg(long, value_name = "METRIC")]
        goal: Option<String>,
        /// End after this long, and return to the active policy
        #[arg(long, value_name = "TIME", value_parser = duration::parse)]
        duration: Option<Duration>,
        /// End as soon as there is a winner, and return to the active policy
        #[arg(long)]
        until_decided: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Show how the two policies differ, and how sure that is
    Status(Query),
    /// End the experiment, and return to the policy that was active before it
    Stop(Change),
    /// End the experiment, and activate one of its policies
    Promote {
        /// A, B, or the name of either [default: the clear winner, or else B]
        policy: Option<String>,
        #[command(flatten)]
        change: Change,
    },
}

pub async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Start { a, b, period, washout, goal, duration, until_decided, change } => {
            let (client, if_revision) = change.begin().await?;
            let request = StartExperiment {
                a: remote::choose(&client, &a, &[]).await?,
                b: remote::choose(&client, &b, &[]).await?,
                period_seconds: period.as_secs_f64(),
                washout_seconds: washout.map(|washout| washout.as_secs_f64()),
                goal,
                duration_seconds: duration.map(|duration| duration.as_secs_f64()),
                until_decided,
                if_revision,
            };
            let status: Status = client.post("/proffer/v1/experiment/start", &request).await?;
            change.edit.query.show(&status, |status| {
                status.experiment.iter().for_each(print_terms);
                output::line(format!(
                    "`proffer experiment status` has a first answer in {}.",
                    span(6.0 * request.period_seconds)
                ));
            })
        }
        Command::Status(query) => {
            let status = remote::status(&query.connect.client()?).await?;
            query.show(&status.experiment.context(NONE_YET)?, print)
        }
        Command::Stop(change) => {
            let (client, if_revision) = change.begin().await?;
            let status = client.post("/proffer/v1/experiment/stop", &Plain { if_revision }).await?;
            change.edit.query.show(&status, print_end)
        }
        Command::Promote { policy, change } => {
            let (client, if_revision) = change.begin().await?;
            let experiment = remote::status(&client).await?.experiment.context(NONE_YET)?;
            let arm = policy.map(|name| arm_named(&name, &experiment)).transpose()?;
            let status = client
                .post("/proffer/v1/experiment/promote", &Promote { arm, if_revision })
                .await?;
            change.edit.query.show(&status, print_end)
        }
    }
}

fn arm_named(name: &str, ExperimentStatus { a, b, .. }: &ExperimentStatus) -> anyhow::Result<Arm> {
    let [is_a, is_b] = [a, b].map(|policy| policy.name == name || policy.to_string() == name);
    Ok(match name {
        "A" | "a" => Arm::A,
        "B" | "b" => Arm::B,
        _ if is_a && (!is_b || a == b) => Arm::A,
        _ if is_b && !is_a => Arm::B,
        _ => bail!("say A for {a}, or B for {b}"),
    })
}

fn print_end(status: &Status) {
    announce_result(status);
    announce(status);
}

fn print_terms(experiment: &ExperimentStatus) {
    for (arm, policy) in [(Arm::A, &experiment.a), (Arm::B, &experiment.b)] {
        let turn = if experiment.turn == Some(arm) { ", deciding now" } else { "" };
        output::line(format!("{arm:?} is {}{turn}", named(policy)));
    }
    output::line(format!(
        "Periods last {}, and the first {} of each is not measured.",
        span(experiment.period_seconds),
        span(experiment.washout_seconds),
    ));
    experiment.goal.iter().for_each(|goal| output::line(format!("{goal} picks the winner.")));
    let ends = [
        experiment.until_decided.then(|| "once it has a winner".into()),
        experiment.until.map(|until| format!("at {}", output::moment(until))),
    ];
    let ends = Vec::from_iter(ends.into_iter().flatten());
    if experiment.turn.is_some() && !ends.is_empty() {
        output::line(format!("It ends {}.", ends.join(", or ")));
    }
}

fn print(experiment: &ExperimentStatus) {
    let results = &experiment.results;
    let state = if experiment.turn.is_some() { "So far" } else { "The experiment has ended" };
    output::line(format!("{state}: {}.", results.summary));
    if let (None, Some(winner)) = (experiment.turn, results.winner) {
        let winner = if winner == Arm::A { &experiment.a } else { &experiment.b };
        output::line(format!(
            "To activate the winner: {}",
            output::activation(&winner.to_string())
        ));
    }
    output::line("");
    print_terms(experiment);
    if results.pairs == 0 {
        return;
    }
    let row = |Finding { name, difference, verdict }: &Finding| {
        let interval = difference.interval.map(|it| format!("{:+.3} to {:+.3}", it.low, it.high));
        [
            name.clone(),
            format!("{:.3}", difference.baseline),
            format!("{:.3}", difference.candidate),
            format!("{:+.3}", difference.difference),
            interval.unwrap_or_default(),
            verdict.to_string(),
        ]
    };
    output::line("");
    output::table(
        &["METRIC", "A", "B", "B - A", "INTERVAL", "B IS"],
        results.metrics.iter().map(row),
    );
    output::line("");
    output::line(format!(
        "From {} pairs of periods. The intervals hold together with 95% confidence, however often you look.",
        results.pairs
    ));
}
