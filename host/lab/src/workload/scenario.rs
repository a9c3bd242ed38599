//! A TOML file that describes frameworks and their jobs. Each seed draws a workload from it.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::Quantities;
use proffer_allocator::data::check_name;
use proffer_mesos::mistyped;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::Deserialize;
use toml::Spanned;

use super::draw::{Count, Exact, Time};
use super::{
    Change, Coarse, Fine, Framework, Job, Kind, MAX_TASKS, Model, Profile, Role, Source, Task,
    Volume, Workload,
};
use crate::cluster::{Cluster, amounts, quantities};
use proffer_input::{Input, InputError, data, values};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 4 << 20;
const MAX_FRAMEWORKS: usize = 100_000;

/// The name and text of each scenario that needs no file.
pub fn built_in_scenarios() -> impl Iterator<Item = (&'static str, &'static str)> {
    macro_rules! scenarios {
        ($($name:literal)*) => { [$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*] };
    }
    scenarios!("executor-deadlock" "offer-starvation" "lost-offers" "multi-executor" "shared-volume"
        "gpu-fragmentation" "late-guarantee" "mixed")
    .into_iter()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    cluster: Option<Spanned<String>>,
    #[serde(default)]
    roles: BTreeMap<RoleName, RoleEntry>,
    framework: Vec<Spanned<Entry>>,
    date: Option<Spanned<toml::Value>>,
    #[serde(default)]
    event: Vec<Spanned<EventEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RoleEntry {
    weight: Option<f64>,
    #[serde(default)]
    guarantee: Amounts,
    #[serde(default)]
    limit: Amounts,
}

impl From<RoleEntry> for Role {
    fn from(RoleEntry { weight, guarantee, limit }: RoleEntry) -> Self {
        let [guarantees, limits] = [guarantee.0, limit.0].map(|all| {
            all.iter().map(|(it, _)| (it.to_string(), all.amount(it.as_str()))).collect()
        });
        Self { weight: weight.unwrap_or(1.0), guarantees, limits }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EventEntry {
    at: Time,
    lose: Option<String>,
    returns_after: Option<Time>,
    table: Option<String>,
    rows: Option<toml::Value>,
    role: Option<RoleName>,
    becomes: Option<RoleEntry>,
}

#[derive(Debug)]
struct Event {
    at: Time,
    change: Change,
    returns_after: Option<Time>,
}

impl EventEntry {
    fn into_event(self) -> Result<Event, String> {
        let Self { at, returns_after, .. } = self;
        let change = match (self.lose, self.table, self.rows, self.role, self.becomes) {
            (Some(agents), None, None, None, None) => Change::Lose(agents),
            (None, None, None, Some(name), Some(role)) if returns_after.is_none() => {
                Change::Role(name.0, role.into())
            }
            (None, Some(name), Some(rows), None, None) if returns_after.is_none() => {
                let text = match rows {
                    toml::Value::String(csv) => csv,
                    rows @ toml::Value::Table(_) => serde_json::json!(rows).to_string(),
                    _ => return Err("write rows as CSV, or as in { north = { price = 1 } }".into()),
                };
                check_name(&name).map_err(|why| why.to_string())?;
                let read = Input::new(&name, std::io::Cursor::new(text)).and_then(data::read);
                Change::Table(name, read.map_err(|why| why.to_string())?.0.into())
            }
            _ => {
                return Err(
                    "an event has either lose, or both table and rows, or both role and becomes"
                        .into(),
                );
            }
        };
        Ok(Event { at, change, returns_after })
    }
}

/// Checked while it is parsed, so that an error has a line and a column.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
struct RoleName(String);

impl TryFrom<String> for RoleName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        proffer_master::validate_role(&name).map(|()| Self(name))
    }
}

/// Scalars, written as `cpus:1;mem:512`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Amounts(Quantities);

impl TryFrom<String> for Amounts {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // An agent has whole GPUs, and so that is all that its flag's parser takes.
        let part = |item: &str| {
            let amount = item.trim().strip_prefix("gpus:")?.trim().parse().ok();
            amount.filter(|amount| (0.001..1.0).contains(amount))
        };
        let rest = Vec::from_iter(text.split(';').filter(|item| part(item).is_none())).join(";");
        let all = proffer_mesos::text::parse_resources(&rest).map_err(|error| error.to_string())?;
        let amounts =
            quantities(&all) + &amounts(text.split(';').filter_map(|it| Some(("gpus", part(it)?))));
        if amounts.is_empty()
            || all.iter().any(|it| it.scalar.is_none() || it.reserved_role().is_some())
        {
            return Err("write amounts above zero with no role, as in \"cpus:1;mem:512\"".into());
        }
        Ok(Self(amounts))
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ModelName {
    #[default]
    Batch,
    Service,
    Hoarder,
    SparkFine,
    SparkCoarse,
    VolumeUser,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    #[serde(default)]
    model: ModelName,
    copies: Option<usize>,
    #[serde(default)]
    arrives: Time,
    #[serde(default)]
    apart: Time,
    role: Option<RoleName>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    gpu_capability: Option<bool>,
    #[serde(default)]
    gpu_models: Vec<String>,
    #[serde(default)]
    stays: bool,
    refuse: Option<Exact>,
    tasks_per_offer: Option<usize>,
    #[serde(default)]
    jobs: Vec<Jobs>,

    // Each model takes its own options out. Any that remain do not belong.
    hold: Option<Exact>,
    executor: Option<Amounts>,
    twice_task_cpus: Option<bool>,
    leaves_offers_unanswered: Option<bool>,
    max_cpus: Option<f64>,
    executors_per_agent: Option<usize>,
    failure_rate: Option<f64>,
    refuse_at_limit: Option<Exact>,
    volume: Option<String>,
    volume_size: Option<f64>,
    shared: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Jobs {
    #[serde(default)]
    count: Count,
    #[serde(default)]
    after: Time,
    #[serde(default)]
    apart: Time,
    #[serde(default)]
    tasks: Count,
    resources: Amounts,
    run: Option<Time>,
    #[serde(default)]
    together: bool,
}

impl Entry {
    fn take_model(&mut self) -> Result<Model, String> {
        let no_executor = "this model needs an executor, as in executor = \"cpus:1;mem:1024\"";
        Ok(match self.model {
            ModelName::Batch => Model::Batch,
            ModelName::Service => Model::Service,
            ModelName::Hoarder => Model::Hoarder(self.hold.take().map(|hold| hold.0)),
            ModelName::SparkFine => Model::SparkFine(Fine {
                executor: self.executor.take().ok_or(no_executor)?.0,
                twice_task_cpus: self.twice_task_cpus.take().unwrap_or(false),
                leaves_offers_unanswered: self.leaves_offers_unanswered.take().unwrap_or(false),
            }),
            ModelName::SparkCoarse => {
                let executor = self.executor.take().ok_or(no_executor)?.0;
                let most = self.max_cpus.take().unwrap_or(f64::INFINITY) / executor.amount("cpus");
                let coarse = Coarse {
                    executor,
                    max_executors: most as usize,
                    executors_per_agent: self.executors_per_agent.take().unwrap_or(usize::MAX),
                    failure_rate: self.failure_rate.take().unwrap_or(0.0),
                    refuse_at_limit: self
                        .refuse_at_limit
                        .take()
                        .map_or(Duration::from_secs(120), |it| it.0),
                };
                if coarse.max_executors == 0 || coarse.executors_per_agent == 0 {
                    return Err("max_cpus and executors_per_agent must allow one executor".into());
                } else if !(0.0..=1.0).contains(&coarse.failure_rate) {
                    return Err("failure_rate must be from 0 to 1".into());
                }
                Model::SparkCoarse(coarse)
            }
            ModelName::VolumeUser => {
                let size = self.volume_size.take().filter(|size| *size >= 1.0);
                let (Some(id), Some(size), Some(_)) = (self.volume.take(), size, &self.role) else {
                    return Err(
                        "this model needs a role, a volume and its volume_size in MB".into()
                    );
                };
                let shared = self.shared.take().unwrap_or(true);
                Model::VolumeUser(Volume { id, disk: amounts([("disk", size)]), shared })
            }
        })
    }

    fn into_group(mut self) -> Result<Group, String> {
        let model = self.take_model()?;
        let options = [
            ("hold", self.hold.is_some()),
            ("executor", self.executor.is_some()),
            ("twice_task_cpus", self.twice_task_cpus.is_some()),
            ("leaves_offers_unanswered", self.leaves_offers_unanswered.is_some()),
            ("max_cpus", self.max_cpus.is_some()),
            ("executors_per_agent", self.executors_per_agent.is_some()),
            ("failure_rate", self.failure_rate.is_some()),
            ("refuse_at_limit", self.refuse_at_limit.is_some()),
            ("volume", self.volume.is_some()),
            ("volume_size", self.volume_size.is_some()),
            ("shared", self.shared.is_some()),
        ];
        if let Some((option, _)) = options.iter().find(|(_, remains)| *remains) {
            return Err(format!("{option} is not an option of this framework's model"));
        } else if model != Model::Service && self.jobs.iter().any(|jobs| jobs.run.is_none()) {
            return Err("only a service's jobs may lack a run time, as in run = \"30s\"".into());
        } else if model != Model::Batch && self.jobs.iter().any(|jobs| jobs.together) {
            return Err("only the tasks of the model batch can start together".into());
        } else if self
            .jobs
            .iter()
            .any(|it| it.together && it.resources.0.amount("gpus").fract() > 0.0)
        {
            return Err("tasks that start together need whole GPUs".into());
        } else if self.tasks_per_offer == Some(0) {
            return Err("tasks_per_offer must be at least 1".into());
        }
        let defaults = Profile::new(self.role.as_ref().map_or("*", |role| &role.0), model);
        let needs = self.jobs.iter().filter_map(|jobs| defaults.model.need(&jobs.resources.0));
        let needs_gpus = needs.map(|need| need.amount("gpus")).sum::<f64>() > 0.0;
        let profile = Profile {
            labels: self.labels,
            gpu_models: self.gpu_models,
            gpu_capability: self.gpu_capability.unwrap_or(needs_gpus),
            stays: self.stays || self.jobs.is_empty(),
            refuse: self.refuse.map_or(defaults.refuse, |refuse| refuse.0),
            tasks_per_offer: self.tasks_per_offer.unwrap_or(defaults.tasks_per_offer),
            ..defaults
        };
        let Self { name, copies, arrives, apart, jobs, .. } = self;
        Ok(Group {
            name,
            copies: copies.unwrap_or(1),
            arrives,
            apart,
            jobs,
            profile: profile.into(),
        })
    }
}

/// Some frameworks that are alike.
#[derive(Debug)]
struct Group {
    name: String,
    copies: usize,
    arrives: Time,
    apart: Time,
    profile: Arc<Profile>,
    jobs: Vec<Jobs>,
}

#[derive(Debug)]
pub(crate) struct Scenario {
    roles: BTreeMap<String, Role>,
    groups: Vec<Group>,
    events: Vec<Event>,
    origin: Duration,
}

pub(super) fn is_one(input: &Input) -> bool {
    input.has_extension("toml")
        || input.head.lines().any(|line| line.trim().starts_with("[[framework"))
}

pub(super) fn read(input: Input) -> Result<Source, InputError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }

    let (name, mut bytes) = (input.name, Vec::new());
    let read = input.stream.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| InputError::of(&name, error))? as u64 > MAX_BYTES {
        return Err(InputError::of(
            &name,
            "a scenario may have at most 4 MiB: list many jobs in a CSV file",
        ));
    }
    let text = String::from_utf8_lossy(&bytes);
    let at = |offset: usize, problem: &str| {
        let before = text.get(..offset).unwrap_or_default();
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        InputError::at(&name, before.matches('\n').count() as u64 + 1, column, problem)
    };
    let invalid = |error: serde_path_to_error::Error<toml::de::Error>| {
        let problem = mistyped::describe(error.path(), error.inner().message());
        at(error.inner().span().map_or(0, |span| span.start), &problem)
    };
    let document = || {
        toml::Deserializer::parse(&text)
            .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))
    };

    let Versioned { version } = serde_path_to_error::deserialize(document()?).map_err(invalid)?;
    if let Some(version) = version.filter(|version| *version > VERSION) {
        let problem = format!("it has version {version}, and this Proffer reads up to {VERSION}");
        return Err(InputError::of(&name, problem));
    }
    let file: File = serde_path_to_error::deserialize(document()?).map_err(invalid)?;
    let cluster = file
        .cluster
        .map(|it| Cluster::parse(it.get_ref()).map_err(|error| at(it.span().start, &error)));
    let groups = file.framework.into_iter().map(|entry| {
        let start = entry.span().start;
        entry.into_inner().into_group().map_err(|problem| at(start, &problem))
    });
    let roles = file.roles.into_iter().map(|(name, role)| (name.0, role.into())).collect();
    let events = file.event.into_iter().map(|entry| {
        let start = entry.span().start;
        entry.into_inner().into_event().map_err(|problem| at(start, &problem))
    });
    let origin = file.date.map(|date| {
        let (start, date) = (date.span().start, date.into_inner());
        let text = date.as_str().map_or_else(|| date.to_string(), String::from);
        values::date(&text).ok_or_else(|| at(start, "write the date as in 2024-01-31T09:30:00"))
    });
    let scenario = Scenario {
        roles,
        groups: groups.collect::<Result<_, _>>()?,
        events: events.collect::<Result<_, _>>()?,
        origin: origin.transpose()?.unwrap_or_default(),
    };
    scenario.check_size().map_err(|problem| InputError::of(&name, problem))?;
    Ok(Source {
        cluster: cluster.transpose()?,
        kind: Kind::Scenario(scenario),
        notes: <_>::default(),
        name,
    })
}

impl Scenario {
    fn check_size(&self) -> Result<(), String> {
        let most = |jobs: &Jobs| jobs.count.1.max(1) as f64 * jobs.tasks.1.max(1) as f64;
        let tasks = |group: &Group| group.copies as f64 * group.jobs.iter().map(most).sum::<f64>();
        let frameworks: f64 = self.groups.iter().map(|group| group.copies as f64).sum();
        if self.groups.iter().map(tasks).sum::<f64>() > MAX_TASKS as f64
            || frameworks > MAX_FRAMEWORKS as f64
        {
            return Err(format!(
                "a scenario may have at most {MAX_FRAMEWORKS} frameworks and {MAX_TASKS} tasks"
            ));
        }
        let series =
            |first: Time, apart: Time, count: usize| first.reach() + apart.reach() * count as f64;
        let reach = |it: &Group| {
            let jobs = it.jobs.iter().map(|jobs| series(jobs.after, jobs.apart, jobs.count.1));
            series(it.arrives, it.apart, it.copies) + jobs.fold(0.0, f64::max)
        };
        let last = self.groups.iter().map(reach).fold(0.0, f64::max);
        values::seconds(last)
            .map(drop)
            .map_err(|problem| format!("its last arrival is too late: {problem}"))
    }

    /// Whether seeds draw different workloads.
    pub fn varies(&self) -> bool {
        let varies = |jobs: &Jobs| {
            let times = [jobs.after, jobs.apart, jobs.run.unwrap_or_default()];
            jobs.count.varies() || jobs.tasks.varies() || times.iter().any(|time| time.varies())
        };
        let mut times =
            self.events.iter().flat_map(|it| it.returns_after.into_iter().chain([it.at]));
        times.any(Time::varies)
            || (self.groups.iter())
                .any(|it| it.arrives.varies() || it.apart.varies() || it.jobs.iter().any(varies))
    }

    pub fn draw(&self, seed: u64) -> Workload {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut workload =
            Workload { roles: self.roles.clone(), origin: self.origin, ..Workload::default() };
        for group in &self.groups {
            let mut arrives = group.arrives.draw(random);
            for copy in 1..=group.copies {
                let name = if group.copies == 1 {
                    group.name.clone()
                } else {
                    format!("{}-{copy}", group.name)
                };
                let user = group.name.as_str().into();
                let framework = Framework { name, user, arrives, profile: group.profile.clone() };
                draw_jobs(&group.jobs, &framework, &mut workload, random);
                workload.frameworks.push(framework);
                arrives += group.apart.draw(random);
            }
        }
        for Event { at, change, returns_after } in &self.events {
            let at = at.draw(random);
            workload.events.push((at, change.clone()));
            if let (Change::Lose(agents), Some(after)) = (change, returns_after) {
                workload.events.push((at + after.draw(random), Change::Return(agents.clone())));
            }
        }
        workload.events.sort_by_key(|event| event.0);
        workload.tasks.sort_by_key(|task| task.submit);
        workload
    }
}

/// Adds the jobs of the framework that will be added next.
fn draw_jobs(all: &[Jobs], of: &Framework, workload: &mut Workload, random: &mut StdRng) {
    let (framework, first_job) = (workload.frameworks.len() as u32, workload.jobs.len());
    for jobs in all {
        let shape = workload.shape(jobs.resources.0.clone());
        let mut submit = of.arrives + jobs.after.draw(random);
        for _ in 0..jobs.count.draw(random) {
            let job = workload.jobs.len();
            let name = format!("{}/{}", of.name, job - first_job + 1).into();
            workload.jobs.push(Job { name, ..Job::default() });
            let (count, task) = (jobs.tasks.draw(random), Task::new(job, shape, submit, None));
            for _ in 0..if jobs.together { count.min(1) } else { count } {
                let mut task = Task { framework, run: jobs.run.map(|it| it.draw(random)), ..task };
                if jobs.together {
                    task = workload.gang(task, count as u32, 0);
                }
                workload.tasks.push(task);
            }
            submit += jobs.apart.draw(random);
        }
    }
}
