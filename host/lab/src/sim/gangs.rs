//! A batch queue's jobs whose tasks start together.
//!
//! When such a job is the oldest that waits, the queue declares it to the master, and starts nothing
//! else until it has started.

use proffer_allocator::GANG_LABEL;
use proffer_mesos::v1;

use super::models::Answer;
use super::scheduler::Scheduler;
use super::world::World;

/// The label that `easy-backfill` reads.
const TIME_LIMIT_LABEL: &str = "time_limit";

/// The id of one part of a task.
pub(super) fn part_id(task: u32, part: usize) -> String {
    if part == 0 { task.to_string() } else { format!("{task}.{part}") }
}

impl Scheduler<'_> {
    pub fn first_gang(&self) -> Option<u32> {
        let first = self.gangs.first().copied();
        first.filter(|gang| self.queue.oldest().is_none_or(|task| *gang < task))
    }

    /// Its labels, with those of the job that is to start next, if it names one.
    pub fn labels(&self, next: Option<u32>, world: &World) -> v1::Labels {
        let task = next.map(|task| &world.workload.tasks[task as usize]);
        let limit = task.and_then(|task| world.workload.jobs[task.job as usize].time_limit);
        let own = [
            (GANG_LABEL, task.filter(|task| task.is_gang).map(|task| task.parts.to_string())),
            (TIME_LIMIT_LABEL, limit.map(|limit| limit.as_secs_f64().to_string())),
        ];
        let own = own.into_iter().filter(|(_, value)| value.is_some());
        let given = self.profile.labels.iter().map(|(key, it)| (key.as_str(), Some(it.clone())));
        let labels = own.chain(given).map(|(key, value)| v1::Label { key: key.into(), value });
        v1::Labels { labels: labels.collect() }
    }

    /// Places every part, or none.
    pub fn place_gang(&mut self, gang: u32, answers: &mut [Answer], world: &mut World) {
        let task = &world.workload.tasks[gang as usize];
        let before = Vec::from_iter(answers.iter().map(|answer| answer.room.clone()));
        let (mut places, mut place, mut last) = (Vec::new(), 0, None);
        for part in 0..task.parts {
            let demand = world.workload.part(task, part);
            // A smaller part may fit where the ones before did not.
            if last.replace(demand.clone()).is_some_and(|last| last != demand) {
                place = 0;
            }
            let taken =
                (place..answers.len()).find_map(|at| Some((at, answers[at].room.take(&demand)?)));
            let Some(taken) = taken else {
                answers.iter_mut().zip(before).for_each(|(answer, room)| answer.room = room);
                return;
            };
            place = places.push_mut(taken).0;
        }
        for (part, (place, resources)) in places.iter().enumerate() {
            answers[*place].launch(part_id(gang, part), resources, None);
        }
        self.gangs.remove(&gang);
        world.task_starts(gang, &Vec::from_iter(places.iter().map(|it| answers[it.0].agent)));
    }
}
