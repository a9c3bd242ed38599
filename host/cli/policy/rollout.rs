//! `proffer policy activate`, `rollback` and `shadow`.

use std::time::Duration;

use proffer_mesos::duration;
use proffer_rollout::{Action, Entry, OnFault};
use proffer_server::documents::{Activate, Choice, Plain, StartShadow, Status};

use super::remote::{self, Change};
use super::status::{guard_line, named, set_aside_line};
use crate::output;

#[derive(clap::Args)]
pub struct ActivateArgs {
    /// A stock name, a name or digest that the master has stored, or a .wasm file; or a chain of
    /// them, as in backoff+pack
    policy: String,
    /// A setting of the policy, or LINK.KEY=VALUE for one link
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Roll back unasked if the policy faults or starves a framework within this time
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    guard: Option<Duration>,
    /// How long a framework may miss offers under guard [default: 30s, or half the guard]
    #[arg(long, value_name = "TIME", value_parser = duration::parse, requires = "guard")]
    stall_after: Option<Duration>,
    /// Also roll back if this fails over any such time, as in 'prod.offer_wait_seconds<10'
    #[arg(long, value_name = "METRIC<LIMIT", requires = "guard")]
    goal: Option<String>,
    /// End a guard that is watching, which otherwise goes on over a policy of the same name
    #[arg(long, conflicts_with = "guard")]
    no_guard: bool,
    /// What a framework or an agent gets while the policy faults on it
    #[arg(long, value_name = "WHAT", default_value = "fallback", value_parser = ["fallback", "withhold"])]
    on_fault: String,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
pub struct ShadowArgs {
    /// A stock name, a name or digest that the master has stored, or a .wasm file; or a chain of
    /// them, as in backoff+pack
    #[arg(required_unless_present = "stop")]
    policy: Option<String>,
    /// A setting of the policy, or LINK.KEY=VALUE for one link
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// End the shadow
    #[arg(long, conflicts_with_all = ["policy", "set"])]
    stop: bool,
    #[command(flatten)]
    change: Change,
}

pub async fn activate(args: ActivateArgs) -> anyhow::Result<()> {
    let (client, if_revision) = args.change.begin().await?;
    let Choice { policy, settings } = remote::choose(&client, &args.policy, &args.set).await?;
    let [guard_seconds, stall_after_seconds] =
        [args.guard, args.stall_after].map(|it| it.map(|it| it.as_secs_f64()));
    let no_guard = args.no_guard;
    let on_fault = if args.on_fault == "withhold" { OnFault::Withhold } else { OnFault::Fallback };
    let request = Activate {
        policy,
        settings,
        guard_seconds,
        stall_after_seconds,
        goal: args.goal,
        no_guard,
        on_fault,
        if_revision,
    };
    let status = client.post("/proffer/v1/policy/activate", &request).await?;
    args.change.query.show(&status, announce)
}

pub async fn rollback(change: Change) -> anyhow::Result<()> {
    let (client, if_revision) = change.begin().await?;
    let status = client.post("/proffer/v1/policy/rollback", &Plain { if_revision }).await?;
    change.query.show(&status, |status: &Status| {
        // Only the end of an experiment leaves the activation as it was.
        if latest_activation(status).is_none() {
            announce_result(status);
        }
        announce(status);
    })
}

pub async fn shadow(args: ShadowArgs) -> anyhow::Result<()> {
    let (client, if_revision) = args.change.begin().await?;
    let status: Status = match &args.policy {
        Some(policy) => {
            let Choice { policy, settings } = remote::choose(&client, policy, &args.set).await?;
            client
                .post("/proffer/v1/shadow/start", &StartShadow { policy, settings, if_revision })
                .await?
        }
        None => client.post("/proffer/v1/shadow/stop", &Plain { if_revision }).await?,
    };
    args.change.query.show(&status, |status| match &status.shadow {
        Some(shadow) => output::line(format!(
            "{} plans in the shadow of {}. `proffer policy status` shows how they differ.",
            named(&shadow.policy),
            status.active,
        )),
        None => output::line("The shadow has ended."),
    })
}

fn latest_activation(status: &Status) -> Option<&Entry> {
    status.activation.as_ref().filter(|entry| entry.revision == status.revision)
}

/// Says how the experiment that has just ended came out.
pub fn announce_result(status: &Status) {
    if let Some(experiment) = &status.experiment {
        output::line(format!("The experiment has ended: {}.", experiment.results.summary));
    }
}

/// Says what decides after a change, and what that replaced.
pub fn announce(status: &Status) {
    let latest = latest_activation(status);
    let replaced =
        latest.and_then(|entry| entry.replaced.as_ref()).filter(|it| **it != status.active);
    let replaced = replaced.map(|it| format!(", in place of {}", named(it))).unwrap_or_default();
    output::line(format!("{} is active{replaced}.", named(&status.active)));
    if let Some(guard) = &status.guard {
        output::line(format!("It is guarded {}.", guard_line(guard, status.now)));
    } else if let Some(Entry { action: Action::Activate, detail: Some(detail), .. }) = latest {
        output::line(format!("This {detail}."));
    }
    status.warnings.iter().for_each(output::warning);
    for aside in &status.set_aside {
        output::line(format!("It faults on {}.", set_aside_line(aside, status)));
    }
}
