//! How a framework presents itself, and by which rules it answers offers.

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_allocator::Quantities;

/// What frameworks of one kind have in common.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Profile {
    pub role: String,
    pub labels: BTreeMap<String, String>,
    pub gpu_capability: bool,
    /// The kinds of GPU that will do. Empty means any.
    pub gpu_models: Vec<String>,
    /// Whether it stays subscribed once its work is done.
    pub stays: bool,
    /// How long it refuses what it does not use.
    pub refuse: Duration,
    pub tasks_per_offer: usize,
    pub model: Model,
}

impl Profile {
    /// The defaults of a model.
    pub fn new(role: &str, model: Model) -> Self {
        // A queue revives on new work, so it loses nothing by a long refusal.
        let refuse = Duration::from_secs(if model.is_queue() { 600 } else { 5 });
        Self {
            role: role.into(),
            labels: BTreeMap::new(),
            gpu_capability: true,
            gpu_models: Vec::new(),
            stays: false,
            refuse,
            tasks_per_offer: if model == Model::Service { 1 } else { usize::MAX },
            model,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Model {
    Batch,
    Service,
    /// Keeps unused offers this long, or for good.
    Hoarder(Option<Duration>),
    SparkFine(Fine),
    SparkCoarse(Coarse),
    VolumeUser(Volume),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fine {
    pub executor: Quantities,
    pub twice_task_cpus: bool,
    pub leaves_offers_unanswered: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Coarse {
    pub executor: Quantities,
    pub max_executors: usize,
    pub executors_per_agent: usize,
    pub failure_rate: f64,
    pub refuse_at_limit: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Volume {
    pub id: String,
    pub disk: Quantities,
    pub shared: bool,
}

impl Model {
    /// Whether it suppresses offers while it has no work.
    pub fn is_queue(&self) -> bool {
        matches!(self, Self::Batch | Self::VolumeUser(_))
    }

    /// What an empty agent must have to run a task, or `None` if no agent could.
    pub fn need(&self, task: &Quantities) -> Option<Quantities> {
        match self {
            Self::Batch | Self::Service | Self::Hoarder(_) => Some(task.clone()),
            Self::SparkFine(fine) => Some(fine.executor.clone() + task),
            Self::SparkCoarse(it) => it.executor.contains(task).then(|| it.executor.clone()),
            Self::VolumeUser(volume) => Some(volume.disk.clone() + task),
        }
    }
}
