//! When rounds run, and over which agents.

use std::time::Duration;

use proffer_allocator::{AgentKey, Request};

use crate::{Config, Master, Rounds, Time};

/// The interval of timed rounds, and the shortest refusal, when the configured interval is zero.
const INSTANT_INTERVAL: Duration = Duration::from_secs(1);

/// How often the log says that rounds are being split.
const WARNING_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) struct Schedule {
    mode: Rounds,
    interval: Duration,
    instant: bool,
    /// What events have asked for since the last round.
    all_agents: bool,
    agents: Vec<AgentKey>,
    /// The agents that the last full round has yet to reach, having done as much work as one may.
    unplanned: Vec<AgentKey>,
    last_warning: Option<Time>,
    /// The next timed round.
    tick: Option<Time>,
    last_event: Time,
}

impl Schedule {
    pub fn new(config: &Config, now: Time) -> Self {
        let instant = config.allocator.interval.is_zero();
        let interval = if instant { INSTANT_INTERVAL } else { config.allocator.interval };
        let mut schedule = Self {
            mode: config.rounds,
            interval,
            instant,
            all_agents: false,
            agents: Vec::new(),
            unplanned: Vec::new(),
            last_warning: None,
            tick: None,
            last_event: now,
        };
        schedule.wake(now);
        schedule
    }

    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn is_instant(&self) -> bool {
        self.instant
    }

    /// Something happened, so timed rounds go on, or start again.
    pub fn wake(&mut self, now: Time) {
        self.last_event = now;
        let far_off = |tick: Time| tick > now.saturating_add(self.interval);
        if self.mode != Rounds::Manual && self.tick.is_none_or(far_off) {
            self.tick = Some(self.tick_after(now));
        }
    }

    /// Like [`Self::wake`], but a tick that falls on this very moment is not skipped.
    pub fn wake_for_tick_at(&mut self, now: Time) {
        self.wake(now.saturating_sub(Duration::from_nanos(1)));
        self.last_event = now;
    }

    pub fn all_agents(&mut self) {
        self.all_agents = self.mode != Rounds::Manual;
    }

    pub fn agent(&mut self, agent: AgentKey) {
        if self.mode != Rounds::Manual {
            self.agents.push(agent);
        }
    }

    /// What a framework hands back waits for the tick, or it could make the master spin.
    pub fn handed_back(&mut self, agent: AgentKey) {
        if self.instant {
            self.agent(agent);
        }
    }

    pub fn next(&self) -> Option<Time> {
        let is_due = self.all_agents || !self.agents.is_empty() || !self.unplanned.is_empty();
        if is_due { Some(self.last_event) } else { self.tick }
    }

    /// Ticks lie on a fixed grid, so skipping some does not move the others.
    fn tick_after(&self, time: Time) -> Time {
        let past = time.as_nanos() % self.interval.as_nanos();
        (time - Duration::from_nanos_u128(past)).saturating_add(self.interval)
    }

    fn plan_tick(&mut self, made_offers: bool, now: Time) {
        let quiet = now.saturating_sub(self.last_event);
        self.tick = match self.mode {
            Rounds::Manual => None,
            Rounds::Simulated { patience } if !made_offers => {
                (quiet < patience).then(|| self.tick_after(now.saturating_add(quiet)))
            }
            _ => Some(self.tick_after(now)),
        };
    }
}

#[derive(Default)]
struct Outcome {
    made_offers: bool,
    unplanned: Vec<AgentKey>,
}

impl Master {
    /// Runs a round over all agents now, whatever [`Config::rounds`] says, and then as many more as
    /// it takes to reach every one.
    pub fn run_round(&mut self, now: Time) {
        self.start_full_round(now);
        while !self.schedule.unplanned.is_empty() {
            let agents = std::mem::take(&mut self.schedule.unplanned);
            self.schedule.unplanned = self.allocate(Some(&agents), now).unplanned;
        }
    }

    fn start_full_round(&mut self, now: Time) {
        self.expire(now);
        self.schedule.all_agents = false;
        self.schedule.agents.clear();
        let Outcome { made_offers, unplanned } = self.allocate(None, now);
        self.schedule.unplanned = unplanned;
        self.schedule.plan_tick(made_offers, now);
    }

    pub(crate) fn run_due_round(&mut self, now: Time) {
        if self.rollout.take_changed() {
            self.schedule.wake(now);
            self.schedule.all_agents();
        }
        let [agents, unplanned] =
            [&mut self.schedule.agents, &mut self.schedule.unplanned].map(|list| {
                let mut agents = std::mem::take(list);
                agents.sort_unstable();
                agents.dedup();
                agents.retain(|agent| self.agents.get(*agent).is_some());
                agents
            });
        let tick_is_due = self.schedule.tick.is_some_and(|at| at <= now);
        let every_agent = !agents.is_empty() && agents.len() == self.agents.len();
        // Starting again before the last agent is reached would starve those that a policy ranks last.
        if unplanned.is_empty() && (tick_is_due || self.schedule.all_agents || every_agent) {
            return self.start_full_round(now);
        }
        // What an event has freed does not wait behind what was left over.
        if !agents.is_empty() {
            let left = self.allocate(Some(&agents), now).unplanned;
            self.schedule.agents.extend(left);
        }
        if !unplanned.is_empty() {
            self.schedule.unplanned = self.allocate(Some(&unplanned), now).unplanned;
        }
    }

    fn allocate(&mut self, agents: Option<&[AgentKey]>, now: Time) -> Outcome {
        let seed = scramble(scramble(self.config.seed).wrapping_add(self.counters.rounds));
        self.counters.rounds += 1;
        self.allocator.set_unreported(self.awaited.capacity().clone());
        let _span = tracing::info_span!(
            "round",
            number = self.counters.rounds,
            agents = agents.map_or(self.agents.len(), <[_]>::len),
            policy = self.rollout.state().deciding().name,
        )
        .entered();
        let request = Request { now, seed, agents };
        let Some(plan) = self.rollout.plan(self.allocator.cluster(), &request) else {
            return Outcome::default();
        };
        tracing::debug!(offers = plan.offers.len(), fuel = plan.fuel, "planned");
        self.make_offers(&plan, now);
        if !plan.unplanned.is_empty() {
            self.warn_of_split_round(now);
        }
        Outcome { made_offers: !plan.offers.is_empty(), unplanned: plan.unplanned }
    }

    fn warn_of_split_round(&mut self, now: Time) {
        if self.schedule.last_warning.is_some_and(|at| now < at.saturating_add(WARNING_INTERVAL)) {
            return;
        }
        self.schedule.last_warning = Some(now);
        let costliest = self.totals_in_use.costliest_framework();
        tracing::warn!(
            costliest_framework = ?costliest.map_or("", |key| &self.frameworks[key].id.value),
            "so many frameworks pass over each agent that offers take several rounds: have those \
             with nothing to run suppress offers, or tear the costliest down"
        );
    }
}

/// The finaliser of SplitMix64, so that neighbouring seeds and rounds have nothing in common.
pub(crate) fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
