//! The JSON of the policy routes under `/proffer/v1`. Times are seconds since the epoch.

use proffer_allocator::NamedSubject;
use proffer_master::Time;
use proffer_rollout::{
    Arm, Entry, Experiment, FaultRecord, Guard, OnFault, PolicyId, Published, Results, Rollout,
    SetAside, Shadow,
};
use proffer_runtime::{Manifest, Setting, Settings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which policy decides, and how it and any on trial are doing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    /// The master's time.
    pub now: f64,
    /// Send it back as `if_revision`, so as not to overwrite a change that you have not seen.
    pub revision: u64,
    /// The latest revision that was about policies. Any `if_revision` from this one on will do.
    #[serde(default)]
    pub policy_revision: u64,
    /// The policy that plans the next round.
    pub active: PolicyId,
    /// The latest activation, rollback, ejection or promotion.
    pub activation: Option<Entry>,
    /// What a rollback would return to.
    pub previous: Option<PolicyId>,
    /// Policies that faulted too often, and have not been activated since.
    pub ejected: Vec<PolicyId>,
    /// Earlier policies whose modules no trusted key has signed. None is returned to.
    #[serde(default)]
    pub untrusted: Vec<PolicyId>,
    /// The latest faults, oldest first.
    pub faults: Vec<FaultRecord>,
    /// The frameworks and agents on which the active policy faults, and so is not asked about.
    #[serde(default)]
    pub set_aside: Vec<SetAsideStatus>,
    /// Whether every policy failed the latest round, so that nothing is being offered.
    pub alarm: bool,
    /// Rounds that the active policy has planned since it began to decide under this master.
    pub rounds: u64,
    /// The fuel that they used.
    pub fuel: u64,
    /// The active policy's links, in order. A policy that is no chain has one.
    #[serde(default)]
    pub links: Vec<LinkStatus>,
    /// Names that the active policy expects and the cluster does not have, and what else it warns of.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The latest work that the active policy wanted taken back, oldest first.
    #[serde(default)]
    pub preemption: Vec<proffer_rollout::Proposal>,
    /// The published data tables.
    #[serde(default)]
    pub tables: Vec<TableStatus>,
    /// The watch over the latest activation.
    pub guard: Option<Guard>,
    /// The policy that plans beside the active one.
    pub shadow: Option<Shadow>,
    /// The running experiment, or else the last one.
    pub experiment: Option<ExperimentStatus>,
}

/// What one link has done since its policy began to decide under this master.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LinkStatus {
    /// Its module's name.
    pub name: String,
    /// The fuel that it has used.
    pub fuel: u64,
    /// How often it has faulted.
    pub faults: u64,
    /// The size of what it keeps between rounds.
    pub state_bytes: usize,
    /// The first 4 KiB of that as the link shows it, which for the Rust SDK is JSON.
    pub state: Option<String>,
}

/// A data table, without its rows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableStatus {
    /// What policies call it.
    pub name: String,
    /// How many rows it has.
    pub row_count: usize,
    /// The first names the rows.
    pub columns: Vec<String>,
    /// The same for any two files that hold the same cells.
    pub digest: String,
    /// When it was published.
    pub published: f64,
}

impl TableStatus {
    pub(crate) fn all(rollout: &Rollout) -> Vec<Self> {
        let describe = |(name, stored): (&String, &Published)| {
            let table = rollout.data().get(name)?;
            Some(Self {
                name: name.clone(),
                row_count: table.row_count(),
                columns: table.columns().to_vec(),
                digest: stored.digest.clone(),
                published: stored.at,
            })
        };
        rollout.state().tables.iter().filter_map(describe).collect()
    }
}

/// A data table with its first rows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableRows {
    /// Which table.
    #[serde(flatten)]
    pub table: TableStatus,
    /// Up to the limit asked for.
    pub rows: Vec<Vec<String>>,
}

/// What came of publishing a table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableSet {
    /// What was passed over in the file, such as a title.
    pub notes: Vec<String>,
    /// After the first round that saw the table.
    #[serde(flatten)]
    pub status: Status,
}

/// A framework or an agent that the active policy is not asked about.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetAsideStatus {
    /// `framework` or `agent`.
    pub kind: String,
    /// Its id.
    pub id: String,
    /// A framework's name, or an agent's host name.
    pub name: String,
    /// The fault that it caused.
    pub fault: String,
    /// When the policy is next asked about it.
    pub until: f64,
}

impl SetAsideStatus {
    fn of((SetAside { subject, fault }, until): &(SetAside, Time)) -> Self {
        let NamedSubject { subject, id, name } = subject.clone();
        Self {
            kind: subject.kind().into(),
            id,
            name,
            fault: fault.clone(),
            until: until.as_secs_f64(),
        }
    }
}

/// An experiment and its results so far.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentStatus {
    /// The baseline.
    pub a: PolicyId,
    /// The candidate.
    pub b: PolicyId,
    /// Whose turn it is. Absent once the experiment has ended.
    pub turn: Option<Arm>,
    /// When it began.
    pub since: f64,
    /// How long each turn lasts.
    pub period_seconds: f64,
    /// How much of that is not measured.
    pub washout_seconds: f64,
    /// The metric that picks the winner, if one was named.
    pub goal: Option<String>,
    /// When it ends by itself, at the end of the period that is then under way.
    pub until: Option<f64>,
    /// Whether it ends as soon as it has a winner.
    #[serde(default)]
    pub until_decided: bool,
    /// What it has found.
    #[serde(flatten)]
    pub results: Results,
}

impl Status {
    pub(crate) fn of(rollout: &Rollout, now: Time) -> Self {
        let (state, turn) = (rollout.state(), rollout.turn());
        let untrusted = state.earlier.iter().filter(|id| rollout.why_untrusted(id).is_some());
        let is_running = state.experiment.is_some();
        let experiment = |experiment: &Experiment| ExperimentStatus {
            a: experiment.a.clone(),
            b: experiment.b.clone(),
            turn: is_running.then(|| experiment.arm()),
            since: experiment.since,
            period_seconds: experiment.period_seconds,
            washout_seconds: experiment.washout_seconds,
            goal: experiment.goal.as_ref().map(proffer_rollout::LiveGoal::name),
            until: experiment.until,
            until_decided: experiment.until_decided,
            results: experiment.results(),
        };
        let links = state.deciding().modules().iter().zip(&turn.links).enumerate();
        let links = links.map(|(position, (id, totals))| {
            let kept = turn.state.links.get(position).filter(|it| !it.bytes.is_empty());
            LinkStatus {
                name: id.name.clone(),
                fuel: totals.fuel,
                faults: totals.faults,
                state_bytes: kept.map_or(0, |it| it.bytes.len()),
                state: kept.map(|it| it.summary.to_string()),
            }
        });
        Self {
            links: links.collect(),
            warnings: state.deciding().tell(&turn.state.warnings),
            preemption: turn.claiming.proposals.clone(),
            tables: TableStatus::all(rollout),
            now: now.as_secs_f64(),
            revision: state.revision,
            policy_revision: state.policy_revision(),
            active: state.deciding().clone(),
            activation: state.activation.clone(),
            previous: state.previous().cloned(),
            ejected: state.ejected.clone(),
            untrusted: untrusted.cloned().collect(),
            faults: state.faults.clone(),
            set_aside: turn.set_aside.iter().map(SetAsideStatus::of).collect(),
            alarm: rollout.alarm(),
            rounds: turn.rounds,
            fuel: turn.fuel,
            guard: state.guard.clone(),
            shadow: state.shadow.clone(),
            experiment: state
                .experiment
                .as_ref()
                .or(state.ended_experiment.as_ref())
                .map(experiment),
        }
    }
}

/// A module that the master has, by upload or built in.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Module {
    /// Its name, version, description and ABI.
    #[serde(flatten)]
    pub manifest: Manifest,
    /// Its SHA-256, in hex.
    pub digest: String,
    /// In bytes.
    pub size: usize,
    /// Whether it is built into this release.
    #[serde(default)]
    pub stock: bool,
    /// Whether it needs no signature, as it came with a release or as a master's own `--policy`.
    #[serde(default)]
    pub exempt: bool,
    /// When it was last uploaded, or first used. Absent for a stock module that is not stored.
    pub stored: Option<f64>,
    /// By whom.
    pub by: Option<String>,
    /// The text of its minisign signature.
    pub signature: Option<String>,
    /// The registry that it came from, as a reference by digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl Module {
    /// Whether this is its name, or its reference in a registry.
    pub fn goes_by(&self, name: &str) -> bool {
        self.manifest.name == name || self.source.as_deref() == Some(name)
    }
}

/// A module with the settings that it declares.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ModuleDetails {
    /// Which module.
    #[serde(flatten)]
    pub module: Module,
    /// Absent if it does not describe itself.
    pub settings: Option<Vec<Setting>>,
}

/// A module or a chain, and its settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// A stock name, the name of a stored module, or at least eight digits of a digest. Several
    /// joined by `+` are a chain, and each may have settings after a colon.
    pub policy: String,
    /// Text is read as the type that the setting has, so `"512"` will do for a number. In a
    /// chain a key may start with a link's name or its position from 1, as in `pack.by` or `2.by`.
    #[serde(default)]
    pub settings: Settings,
}

/// Makes a policy the active one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Activate {
    /// A module's name, at least eight digits of its digest, or `oci://...`; or a chain of those
    /// joined by `+`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy: String,
    /// In place of `policy`: one that is in use, with its settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Base>,
    /// With `from`, settings to return to their defaults.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unset: Vec<String>,
    /// Text is read as the type that the setting has. In a chain a key may be `LINK.KEY`.
    #[serde(default)]
    pub settings: Settings,
    /// Roll back by itself if the policy faults or starves a framework within this time.
    pub guard_seconds: Option<f64>,
    /// What counts as starving. 30, or half the guard if that is less.
    pub stall_after_seconds: Option<f64>,
    /// Also roll back if this fails over any such time, as in `prod.offer_wait_seconds<10`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// Roles that may go without offers under guard, with those below them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exempt_roles: Vec<String>,
    /// Only a fault trips the guard, for a policy that withholds offers on purpose.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub faults_only: bool,
    /// End a guard that is watching. Otherwise it goes on over a policy of the same name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_guard: bool,
    /// What a framework or an agent gets while the policy faults on it. By default `fallback`,
    /// or with `from` as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_fault: Option<OnFault>,
    /// Whether the master acts on its claims. By default it does not, except with `from: active` if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow_preemption: Option<bool>,
    /// Refuse with 409 unless this is still the revision.
    pub if_revision: Option<u64>,
}

/// A policy that is in use.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Base {
    Active,
    Shadow,
}

/// Returns to an earlier policy.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// The revision at which it was active. By default it is the one before the active policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<u64>,
    /// Refuse with 409 unless this is still the revision.
    pub if_revision: Option<u64>,
}

/// Puts a policy in shadow.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartShadow {
    /// A module's name or at least eight digits of its digest, or a chain of those joined by `+`.
    pub policy: String,
    /// Text is read as the type that the setting has. In a chain a key may be `LINK.KEY`.
    #[serde(default)]
    pub settings: Settings,
    /// Refuse with 409 unless this is still the revision.
    pub if_revision: Option<u64>,
}

/// Alternates two policies.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartExperiment {
    /// The baseline.
    pub a: Choice,
    /// The candidate.
    pub b: Choice,
    /// How long each turn lasts.
    pub period_seconds: f64,
    /// How much of that is not measured. A fifth by default.
    pub washout_seconds: Option<f64>,
    /// The metric that picks the winner, as in `prod.offer_wait_seconds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// End after this long, and return to the active policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_seconds: Option<f64>,
    /// End as soon as there is a winner, and return to the active policy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub until_decided: bool,
    /// Refuse with 409 unless this is still the revision.
    pub if_revision: Option<u64>,
}

/// Ends an experiment and activates one of its policies.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Promote {
    /// By default the clear winner, or else `b`.
    pub arm: Option<Arm>,
    /// Refuse with 409 unless this is still the revision.
    pub if_revision: Option<u64>,
}

/// The body of a change that takes no arguments.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plain {
    /// Refuse with 409 unless this is still the revision.
    pub if_revision: Option<u64>,
}

/// Decline filters, those that end first before the others.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Filters {
    /// The master's time.
    pub now: f64,
    /// How many there are, listed or not.
    pub count: usize,
    /// Up to the limit asked for.
    pub filters: Vec<Filter>,
}

/// A framework's refusal of some resources on one agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    /// The framework's id.
    pub framework_id: String,
    /// The framework's name.
    pub framework: String,
    /// The role in which it declined.
    pub role: String,
    /// The agent's id.
    pub agent_id: String,
    /// The agent's host name.
    pub agent: String,
    /// It is offered nothing that this contains.
    pub refused: String,
    /// When the filter ends.
    pub until: f64,
}

/// What clearing a framework's filters did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Cleared {
    /// How many there were.
    pub cleared: usize,
}
