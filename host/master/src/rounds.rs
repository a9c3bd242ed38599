//! When rounds run, and over which agents.

use std::time::Duration;

use proffer_allocator::{AgentKey, FrameworkKey, Plan, RoundInput, scramble};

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
    /// The round that is being planned. What happens meanwhile waits for the next.
    in_flight: Option<Scope>,
    last_scope: Scope,
    last_warning: Option<Time>,
    /// The next timed round.
    tick: Option<Time>,
    last_event: Time,
}

/// Which agents a round is about.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    All,
    /// Those that events have affected.
    Affected,
    /// Those that a full round has left over.
    Unplanned,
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
            in_flight: None,
            last_scope: Scope::All,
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
        let next = if is_due { Some(self.last_event) } else { self.tick };
        next.filter(|_| self.in_flight.is_none())
    }

    /// Ticks lie on a fixed grid, so skipping some does not move the others.
    fn tick_after(&self, time: Time) -> Time {
        let past = time.as_nanos() % self.interval.as_nanos();
        (time - Duration::from_nanos_u128(past)).saturating_add(self.interval)
    }

    /// `wake_at` is when the policy would make an offer that it has held back.
    fn plan_tick(&mut self, made_offers: bool, wake_at: Option<Time>, now: Time) {
        let quiet = now.saturating_sub(self.last_event);
        self.tick = match self.mode {
            Rounds::Manual => None,
            Rounds::Simulated { patience } if !made_offers => {
                let held = wake_at.map(|at| at.saturating_sub(Duration::from_nanos(1)).max(now));
                let idle = (quiet < patience).then(|| now.saturating_add(quiet));
                held.into_iter().chain(idle).min().map(|time| self.tick_after(time))
            }
            _ => Some(self.tick_after(now)),
        };
    }
}

impl Master {
    /// Makes a round over all agents due, as when another policy decides.
    pub fn request_full_round(&mut self, now: Time) {
        self.schedule.wake(now);
        self.schedule.all_agents();
        self.schedule.unplanned.clear();
    }

    /// The input of the round that is due, if one is and none is in flight. [`Self::commit`] must
    /// follow.
    pub fn poll_round(&mut self, now: Time) -> Option<RoundInput> {
        let schedule = &mut self.schedule;
        if schedule.in_flight.is_some() {
            return None;
        }
        for agents in [&mut schedule.agents, &mut schedule.unplanned] {
            agents.sort_unstable();
            agents.dedup();
            agents.retain(|agent| self.agents.get(*agent).is_some());
        }
        let (has_affected, has_unplanned) =
            (!schedule.agents.is_empty(), !schedule.unplanned.is_empty());
        let tick_is_due = schedule.tick.is_some_and(|at| at <= now);
        let every_agent = has_affected
            && (schedule.agents.len() == self.agents.len() || self.allocator.has_gang_to_place());
        // Starting again before the last agent is reached would starve those that a policy ranks last.
        if !has_unplanned && (tick_is_due || schedule.all_agents || every_agent) {
            return Some(self.start_full_round(now));
        }
        // What events have freed and what was left over take turns, so that neither waits for long.
        let (scope, agents) = match schedule.last_scope {
            Scope::Affected if has_unplanned => (Scope::Unplanned, &mut schedule.unplanned),
            _ if has_affected => (Scope::Affected, &mut schedule.agents),
            _ if has_unplanned => (Scope::Unplanned, &mut schedule.unplanned),
            _ => return None,
        };
        let agents = std::mem::take(agents);
        Some(self.start_round(scope, Some(agents), now))
    }

    /// Like [`Self::poll_round`], for a round over all agents, whatever [`Config::rounds`] says. No
    /// other may be in flight.
    pub fn start_full_round(&mut self, now: Time) -> RoundInput {
        self.expire(now);
        self.schedule.all_agents = false;
        self.schedule.agents.clear();
        self.schedule.unplanned.clear();
        self.start_round(Scope::All, None, now)
    }

    /// Whether the last full round has left agents to further rounds.
    pub fn has_unplanned_agents(&self) -> bool {
        !self.schedule.unplanned.is_empty()
    }

    /// Ends the round in flight, with its plan if it has one. Each offer is checked against the books
    /// as they are now, and the agent of one that is stale is planned again. Returns the frameworks
    /// that were offered anything.
    pub fn commit(&mut self, plan: Option<Plan>, now: Time) -> Vec<FrameworkKey> {
        let Some(scope) = self.schedule.in_flight.take() else { return Vec::new() };
        let (mut offered, mut unplanned) = (Vec::new(), Vec::new());
        let wake_at = plan.as_ref().and_then(|plan| plan.wake_at);
        if let Some(mut plan) = plan {
            unplanned = std::mem::take(&mut plan.unplanned);
            let commit = self.allocator.commit(plan, now);
            self.counters.offers_stale += commit.stale.len() as u64;
            commit.stale.into_iter().for_each(|agent| self.schedule.agent(agent));
            offered = self.send_offers(commit.offers);
            self.note_offers_to_claimants(now);
        }
        if !unplanned.is_empty() {
            self.warn_of_split_round(now);
        }
        match scope {
            Scope::Affected => self.schedule.agents.extend(unplanned),
            Scope::All | Scope::Unplanned => self.schedule.unplanned = unplanned,
        }
        if scope == Scope::All {
            self.schedule.plan_tick(!offered.is_empty(), wake_at, now);
        }
        offered
    }

    fn start_round(
        &mut self,
        scope: Scope,
        agents: Option<Vec<AgentKey>>,
        now: Time,
    ) -> RoundInput {
        let seed = scramble(scramble(self.config.seed).wrapping_add(self.counters.rounds));
        self.counters.rounds += 1;
        (self.schedule.in_flight, self.schedule.last_scope) = (Some(scope), scope);
        self.allocator.set_unreported(self.awaited.capacity().clone());
        RoundInput { agents, ..RoundInput::full(self.allocator.cluster(), now, seed) }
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
