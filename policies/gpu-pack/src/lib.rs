//! Places each task where it leaves the GPUs most useful to the tasks that usually come.
//!
//! An agent's *fragmentation* is how much of its free GPUs a typical task could not use. A task goes
//! where that rises least, as in Weng et al., "Beware of Fragmentation" (USENIX ATC 2023).

use std::cell::OnceCell;

use proffer_sdk::prelude::*;
use proffer_sdk::{Class, NextState, Plan, State};
use serde::{Deserialize, Serialize};

/// How many sizes of task are counted, and how many of the commonest are typical.
const SIZES_KEPT: usize = 128;
const TYPICAL: usize = 32;
/// The counts are halved when they add up to this, so that the past fades.
const MEMORY: u32 = 20_000;
/// Rises in fragmentation that differ by less, in GPUs, are ties.
const GRAIN: f32 = 0.04;
/// An agent with more GPUs is judged by its first.
const MAX_DEVICES: usize = 16;

proffer_sdk::settings! {
    /// It goes by a framework's first declared minimum, or else its usual task.
    pub struct GpuPack {
        #[serde(skip)]
        seen: State<Vec<(Size, u32)>> = State::default(),
        #[serde(skip)]
        typical: OnceCell<Vec<(Size, f32)>> = OnceCell::new(),
    }
}

/// What a task needs. All but memory is in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Size {
    cpus: u32,
    mem: u32,
    gpus: u32,
}

/// What an agent has free.
#[derive(Clone, Copy, Hash)]
struct Room {
    cpus: u32,
    mem: u32,
    /// The thousandths left of each shared device, and then zeros.
    shared: [u16; MAX_DEVICES],
    whole: u32,
}

fn thousandths(amount: f64) -> u32 {
    (amount * 1000.0 + 0.5) as u32
}

impl Size {
    fn new(it: Resources) -> Self {
        Self { cpus: thousandths(it.cpus()), mem: it.mem() as u32, gpus: thousandths(it.gpus()) }
    }

    fn of_next_task(framework: &Framework) -> Option<Self> {
        let declared = framework.minimums().and_then(|mut all| all.next());
        declared.or_else(|| framework.usual_task()).map(Self::new)
    }
}

impl Room {
    fn of(agent: &Agent) -> Self {
        let Size { cpus, mem, .. } = Size::new(agent.free());
        let (mut room, mut count) = (Self { cpus, mem, shared: [0; MAX_DEVICES], whole: 0 }, 0);
        for free in agent.gpu_devices().take(MAX_DEVICES).map(thousandths) {
            match free {
                0 => {}
                1000 => room.whole += 1000,
                part => (room.shared[count], count) = (part as u16, count + 1),
            }
        }
        room.shared[..count].sort_unstable();
        room
    }

    fn parts(&self) -> impl Iterator<Item = u32> {
        self.shared.iter().take_while(|part| **part > 0).map(|part| u32::from(*part))
    }

    fn gpus(&self) -> u32 {
        self.whole + self.parts().sum::<u32>()
    }

    /// With the task on the devices that the master would choose.
    fn after(mut self, task: Size) -> Option<Self> {
        (self.cpus, self.mem) =
            (self.cpus.checked_sub(task.cpus)?, self.mem.checked_sub(task.mem)?);
        let (count, fullest) = (self.parts().count(), self.parts().position(|it| it >= task.gpus));
        match (task.gpus, fullest) {
            (0 | 1000.., _) => self.whole = self.whole.checked_sub(task.gpus)?,
            (part, Some(device)) => {
                self.shared[device] -= part as u16;
                if self.shared[device] == 0 {
                    self.shared.swap(device, count - 1);
                }
            }
            (part, None) => {
                self.whole = self.whole.checked_sub(1000)?;
                self.shared[count] = 1000 - part as u16;
            }
        }
        Some(self)
    }

    /// The GPUs that tasks of one size could use, as far as the cpus and the memory go.
    fn usable_by(&self, task: Size) -> f32 {
        let gpus = match task.gpus {
            1000.. if self.whole < task.gpus => 0,
            1000.. => self.whole,
            part => self.whole + self.parts().filter(|it| *it >= part).sum::<u32>(),
        };
        if gpus == 0 || self.cpus < task.cpus || self.mem < task.mem {
            return 0.0;
        }
        let fed = |free: u32, each: u32| free.max(1) as f32 / each as f32 * task.gpus as f32;
        (gpus as f32).min(fed(self.cpus, task.cpus)).min(fed(self.mem, task.mem))
    }

    fn fragmentation(&self, typical: &[(Size, f32)]) -> f32 {
        let free = self.gpus() as f32;
        typical.iter().map(|(task, share)| (free - self.usable_by(*task)) * share).sum::<f32>()
            / 1e3
    }
}

impl GpuPack {
    /// The commonest sizes that need GPUs, each with its share of all tasks.
    fn typical(&self, round: &Round) -> &[(Size, f32)] {
        self.typical.get_or_init(|| {
            let seen = self.seen.get(round);
            let all: u32 = seen.iter().map(|(_, count)| count).sum();
            let common = seen.iter().take(TYPICAL).filter(|(size, _)| size.gpus > 0);
            common.map(|(size, count)| (*size, *count as f32 / all.max(1) as f32)).collect()
        })
    }
}

impl Policy for GpuPack {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_placement(&self, round: &Round, framework: &Framework, agent: &Agent) -> Rank {
        let (before, typical) = (Room::of(agent), self.typical(round));
        let Some(task) = Size::of_next_task(framework) else { return Rank::new(before.gpus()) };
        let Some(after) = before.after(task) else { return Rank::new(f64::INFINITY) };
        let rise = after.fragmentation(typical) - before.fragmentation(typical);
        Rank::new(f64::from((rise / GRAIN).round())).then(before.gpus()).then(before.cpus)
    }

    fn framework_class(&self, _: &Round, framework: &Framework) -> Option<Class> {
        Some(Class::of(Size::of_next_task(framework)))
    }

    fn agent_class(&self, _: &Round, agent: &Agent) -> Option<Class> {
        Some(Class::of(Room::of(agent)))
    }

    /// A framework counts once in a round, however many offers it has.
    fn remember(&self, round: &Round, plan: &Plan) -> NextState {
        let mut offered = Vec::from_iter(plan.offers().map(|offer| offer.framework()));
        offered.sort_unstable_by_key(Framework::key);
        offered.dedup_by_key(|framework| framework.key());
        if offered.is_empty() {
            return NextState::unchanged();
        }
        self.seen.update(round, |seen| {
            for size in offered.iter().filter_map(Size::of_next_task) {
                match seen.iter_mut().find(|(known, _)| *known == size) {
                    Some((_, count)) => *count += 1,
                    None => {
                        seen.truncate(SIZES_KEPT - 1);
                        seen.push((size, 1));
                    }
                }
            }
            seen.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            if seen.iter().map(|(_, count)| count).sum::<u32>() >= MEMORY {
                seen.iter_mut().for_each(|(_, count)| *count /= 2);
            }
        })
    }
}

proffer_sdk::export!(GpuPack);

#[cfg(test)]
mod tests;
