//! `proffer policy activate`, `set`, `promote`, `rollback` and `shadow`.

use std::time::Duration;

use proffer_client::Client;
use proffer_mesos::duration;
use proffer_rollout::{Action, Entry, OnFault};
use proffer_runtime::Settings;
use proffer_server::documents::{Activate, Base, Choice, Plain, Rollback, StartShadow, Status};

use super::remote::{self, Change};
use super::status::{guard_line, named, set_aside_line};
use crate::{complete, output};

#[derive(clap::Args)]
pub struct ActivateArgs {
    /// A stock name, a name or digest that the master has stored, a .wasm file or oci://...; or a
    /// chain of them, as in backoff+pack
    policy: String,
    /// A setting of the policy, or LINK.KEY=VALUE for one link
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct SetArgs {
    /// A setting of the active policy, or LINK.KEY=VALUE for one link
    #[arg(value_name = "KEY=VALUE", required_unless_present = "unset")]
    set: Vec<String>,
    /// Return a setting to its default
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    #[command(flatten)]
    terms: Terms,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// Return to the policy that was active at this revision of the history, with its settings
    #[arg(long, value_name = "REVISION")]
    to: Option<u64>,
    #[command(flatten)]
    change: Change,
}

/// How a policy is activated.
#[derive(clap::Args)]
#[group(id = "terms")]
pub struct Terms {
    /// Roll back unasked if the policy faults or starves a framework within this time
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    guard: Option<Duration>,
    /// How long a framework may miss offers under guard [default: 30s, or half the guard]
    #[arg(long, value_name = "TIME", value_parser = duration::parse, requires = "guard")]
    stall_after: Option<Duration>,
    /// Also roll back if this fails over any such time, as in 'prod.offer_wait_seconds<10'
    #[arg(long, value_name = "METRIC<LIMIT", requires = "guard")]
    goal: Option<String>,
    /// Let this role and those below it go without offers under guard; may be repeated
    #[arg(long, value_name = "ROLE", requires = "guard", value_delimiter = ',', add = complete::roles())]
    exempt_role: Vec<String>,
    /// Roll back only on a fault, for a policy that withholds offers on purpose
    #[arg(long, requires = "guard", conflicts_with_all = ["stall_after", "goal", "exempt_role"])]
    faults_only: bool,
    /// End a guard that is watching, which otherwise goes on over a policy of the same name
    #[arg(long, conflicts_with = "guard")]
    no_guard: bool,
    /// What a framework or an agent gets while the policy faults on it [default: fallback;
    /// `set` and `promote` keep it]
    #[arg(long, value_name = "WHAT", value_parser = ["fallback", "withhold"])]
    on_fault: Option<String>,
    /// Let the policy kill running tasks to make room, within the master's budget [default: false;
    /// `set` keeps it]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_preemption: Option<bool>,
    #[command(flatten)]
    change: Change,
}

#[derive(clap::Args)]
pub struct ShadowArgs {
    /// A stock name, a name or digest that the master has stored, a .wasm file or oci://...; or a
    /// chain of them, as in backoff+pack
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

impl Terms {
    async fn activate(self, client: &Client, what: Activate) -> anyhow::Result<Status> {
        let [guard_seconds, stall_after_seconds] =
            [self.guard, self.stall_after].map(|it| it.map(|it| it.as_secs_f64()));
        let request = Activate {
            guard_seconds,
            stall_after_seconds,
            goal: self.goal,
            exempt_roles: self.exempt_role,
            faults_only: self.faults_only,
            no_guard: self.no_guard,
            allow_preemption: self.allow_preemption,
            on_fault: self
                .on_fault
                .map(|it| if it == "withhold" { OnFault::Withhold } else { OnFault::Fallback }),
            ..what
        };
        let status = client.post("/proffer/v1/policy/activate", &request).await?;
        self.change.edit.query.show(&status, announce).map(|()| status)
    }
}

pub async fn activate(ActivateArgs { policy, set, terms }: ActivateArgs) -> anyhow::Result<()> {
    let (client, if_revision) = terms.change.begin().await?;
    let Choice { policy, settings } = remote::choose(&client, &policy, &set).await?;
    let status = terms
        .activate(&client, Activate { policy, settings, if_revision, ..Activate::default() })
        .await?;
    if let Some(shadow) = status.shadow.filter(|it| it.policy.digest == status.active.digest) {
        output::warning(format!(
            "the shadow has other settings, {}: `proffer policy promote` activates those",
            shadow.policy
        ));
    }
    Ok(())
}

pub async fn set(SetArgs { set, unset, terms }: SetArgs) -> anyhow::Result<()> {
    let ((client, if_revision), settings) =
        (terms.change.begin().await?, Settings::from_pairs(set)?);
    let what =
        Activate { from: Some(Base::Active), settings, unset, if_revision, ..Activate::default() };
    terms.activate(&client, what).await.map(drop)
}

pub async fn promote(terms: Terms) -> anyhow::Result<()> {
    let (client, if_revision) = terms.change.begin().await?;
    terms
        .activate(
            &client,
            Activate { from: Some(Base::Shadow), if_revision, ..Activate::default() },
        )
        .await
        .map(drop)
}

pub async fn rollback(RollbackArgs { to, change }: RollbackArgs) -> anyhow::Result<()> {
    let (client, if_revision) = change.begin().await?;
    let status = client.post("/proffer/v1/policy/rollback", &Rollback { to, if_revision }).await?;
    change.edit.query.show(&status, |status: &Status| {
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
    args.change.edit.query.show(&status, |status| match &status.shadow {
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
