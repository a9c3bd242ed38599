//! What a master wrote with `--record`.

use std::collections::BTreeMap;
use std::time::Duration;

use proffer_allocator::GANG_LABEL;
use proffer_master::recording::{Entry, Event, Task, VERSION};
use proffer_mesos::{Encoding, v1};

use super::Change;
use super::trace::{Builder, Job};
use crate::cluster::{Cluster, amounts};
use proffer_input::{Input, InputError, Tally, values};

pub(super) fn is_one(input: &Input) -> bool {
    let mut entries = input.head.lines().flat_map(serde_json::from_str::<Entry>);
    entries.any(|entry| matches!(entry.event, Event::Recording { .. }))
}

/// A task that has started and is not yet known to have ended.
struct Open {
    line: u64,
    task: Task,
    start: Duration,
    /// When it was last known to run, if a later part has not listed it again.
    lost: Option<Duration>,
}

#[derive(Default)]
struct Replay {
    now: Duration,
    tasks: BTreeMap<String, Open>,
    agents: BTreeMap<String, v1::AgentInfo>,
    /// The agents when there were the most.
    peak: Vec<v1::AgentInfo>,
    /// Each change of a role's weight or quota.
    roles: Vec<(Duration, Change)>,
}

pub(super) fn read(input: Input, trace: &mut Builder) -> Result<(), InputError> {
    // A recorded framework's name stands where other traces have a group.
    trace.prefer_groups();
    let (file, mut replay, mut tally) = (&input.name.clone(), Replay::default(), Tally::default());
    input.lines(|line, text| {
        let in_line = |error: InputError| error.costing("line that cannot be read");
        let read = match serde_json::from_str::<Entry>(text) {
            Ok(Entry { event: Event::Recording { version }, .. }) if version > VERSION => {
                let problem =
                    format!("it has version {version}, and this Proffer reads up to {VERSION}");
                Err(InputError::at(file, line, 1, problem))
            }
            Ok(entry) => match replay.apply(line, entry) {
                Ok(ended) => ended.map_or(Ok(()), |job| trace.add(job)),
                Err(problem) => Err(in_line(InputError::at(file, line, 1, problem))),
            },
            Err(error) if error.is_eof() && !text.ends_with('\n') => {
                trace.notes.skip_line("line that the master had not finished writing", line);
                Ok(())
            }
            Err(error) => Err(in_line(InputError::json_line(file, line, &error))),
        };
        tally.count(read)
    })?;
    trace.notes.append(tally.finish()?);
    replay.note_peak();
    replay.roles.into_iter().for_each(|(at, change)| trace.add_event(at, change));
    for (id, open) in replay.tasks {
        let cause = "task whose end was not recorded, and which ends when it was last known to run";
        trace.notes.adjust_line(cause, open.line);
        trace.add(open.into_job(id, replay.now))?;
    }
    let mut cluster = Cluster::default();
    for agent in replay.peak {
        cluster.check_room(1).map_err(|problem| InputError::of(file, problem))?;
        let name = agent.hostname.clone();
        if cluster.add(agent, 1).is_err() {
            trace.notes.skip("agent with no resources", name);
        }
    }
    trace.cluster = Some(cluster).filter(|cluster| !cluster.agents.is_empty());
    Ok(())
}

impl Replay {
    /// Returns the job that the entry ends, if any.
    fn apply(&mut self, line: u64, Entry { event, at }: Entry) -> Result<Option<Job>, String> {
        let before = std::mem::replace(&mut self.now, values::seconds(at)?);
        match event {
            Event::Recording { .. } => {
                self.note_peak();
                self.agents.clear();
                self.tasks.values_mut().for_each(|open| open.lost = open.lost.or(Some(before)));
            }
            Event::AgentAdded { id, info } => {
                let info = Encoding::Json.decode(info.to_string().as_bytes());
                let info = info.map_err(|error| error.to_string())?;
                self.agents.insert(id, v1::AgentInfo { id: None, ..info });
            }
            Event::AgentRemoved { id } => {
                self.note_peak();
                self.agents.remove(&id);
            }
            Event::TaskStarted { id, task } => {
                self.tasks
                    .entry(id)
                    .or_insert(Open { line, task, start: self.now, lost: None })
                    .lost = None;
            }
            Event::TaskEnded { id } => {
                return Ok(self.tasks.remove(&id).map(|it| it.into_job(id, self.now)));
            }
            Event::RoleSet { id, role } => self.roles.push((self.now, Change::Role(id, role))),
            Event::Unknown => {}
        }
        Ok(None)
    }

    fn note_peak(&mut self) {
        if self.agents.len() > self.peak.len() {
            self.peak = self.agents.values().cloned().collect();
        }
    }
}

impl Open {
    fn into_job(self, id: String, end: Duration) -> Job {
        let Task { framework, user, labels, role, resources } = self.task;
        Job {
            line: self.line,
            name: Some(id),
            user: Some(user),
            group: Some(framework),
            role: Some(role),
            labels: labels.into_iter().filter(|(key, _)| key != GANG_LABEL).collect(),
            submit: Some(self.start),
            run: self.lost.unwrap_or(end).checked_sub(self.start),
            demand: amounts(resources.iter().map(|(name, amount)| (name.as_str(), *amount))),
            ..Job::default()
        }
    }
}
