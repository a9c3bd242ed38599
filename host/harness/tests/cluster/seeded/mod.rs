//! A master and its agents together, under random calls, late plans, evictions, broken links and restarts.
//!
//! The books are checked after every step. `PROFFER_SEEDS` sets the number of runs, and
//! `PROFFER_FIRST_SEED` where they start.

mod actions;
mod books;
mod captures;
mod machine;
mod operations;
mod policies;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use books::Books;
use machine::Machine;
use policies::Whims;
use proffer_allocator::native::Native;
use proffer_allocator::{Planning, RoundInput};
use proffer_harness::{Framework, Harness};
use proffer_master::{Output, Record, Time, Total, offers_event};
use proffer_mesos::scheduler::{Call, Event, call};
use proffer_mesos::v1;
use proffer_rollout::{LoadedPolicy, Rollout};
use rand::prelude::*;

use crate::json::{Drf, rollout};

const STEPS: usize = 300;
const FAILOVER_TIMEOUT: Duration = Duration::from_hours(1);

struct World {
    seed: u64,
    /// The policy offers all that it can and no timed round comes, so an agent that an event has
    /// failed to get planned stays idle for all to see.
    is_eager: bool,
    harness: Harness,
    rng: StdRng,
    store: BTreeMap<String, Record>,
    machines: BTreeMap<usize, Machine>,
    frameworks: Vec<Framework>,
    /// Frameworks that will subscribe again.
    absent: Vec<v1::FrameworkId>,
    books: Books,
    names: usize,
    launches: u64,
    preempted: u64,
    stale_offers: u64,
}

fn policies(seed: u64, is_eager: bool) -> Rollout {
    let mut policy = match is_eager {
        true => return rollout(Drf),
        false if seed % 7 < 3 => LoadedPolicy::unnamed(Arc::new(policies::chain(seed))),
        false => LoadedPolicy::unnamed(Arc::new(Native(Whims(seed)))),
    };
    policy.id.allow_preemption = evicts(seed);
    Rollout::new(policy, None)
}

/// Whether agents are drained and tasks preempted. No such run is an eager one.
fn evicts(seed: u64) -> bool {
    seed % 4 == 1
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut config, is_eager) = (Harness::quiet_config(), seed.is_multiple_of(4));
        config.seed = seed;
        config.preemption_budget.share = 1.0;
        config.preemption_budget.window = Duration::from_secs(1);
        config.allocator.interval =
            if is_eager { Duration::from_hours(24) } else { Duration::from_millis(200) };
        if seed.is_multiple_of(3) {
            // Every round is split.
            config.allocator.round_steps = 1;
        }
        Self {
            seed,
            is_eager,
            harness: Harness::resume(config, policies(seed, is_eager), Vec::new(), Time::ZERO),
            rng: StdRng::seed_from_u64(seed),
            store: BTreeMap::new(),
            machines: BTreeMap::new(),
            frameworks: Vec::new(),
            absent: Vec::new(),
            books: Books::default(),
            names: 0,
            launches: 0,
            preempted: 0,
            stale_offers: 0,
        }
    }

    fn step(&mut self) {
        self.act();
        self.listen();
        self.pass(Duration::ZERO);
    }

    fn restart_master(&mut self) {
        self.take_counts();
        let mut config = self.harness.master.config().clone();
        config.info.id += "+";
        let stored = self.store.values().cloned().collect();
        self.harness.restart(config, policies(self.seed, self.is_eager), stored);
        self.books.restart_master();
        self.machines.values_mut().for_each(|machine| _ = machine.break_link());
        self.absent.extend(self.frameworks.drain(..).map(|framework| framework.id));
    }

    fn take_counts(&mut self) {
        self.launches += self.harness.master.counters().tasks_launched;
        self.preempted += self.harness.master.counters().tasks_preempted;
        self.stale_offers += self.harness.master.counters().offers_stale;
        assert_eq!(self.harness.rollout.totals().faults, 0);
    }

    /// Each round's plan takes a time of its own to arrive.
    fn pass(&mut self, time: Duration) {
        let end = self.harness.now + time;
        loop {
            let delay: i64 = self.rng.random_range(-100..300);
            self.harness.plan_delay = Duration::from_millis(delay.max(0) as u64);
            if !self.harness.step_before(end) {
                break;
            }
            self.listen();
        }
        if !time.is_zero() {
            self.machines.values_mut().for_each(|machine| machine.set_time(end));
        }
    }

    /// Takes what the master has said, and checks the books.
    fn listen(&mut self) {
        while let Some(output) = self.harness.poll_output() {
            match output {
                Output::Offers { to, offers } => {
                    assert!(self.frameworks.iter().any(|it| it.stream == to), "nobody listens");
                    for offer in offers_event(&offers).offers.unwrap().offers {
                        self.books.add_offer(offer, self.harness.now);
                    }
                }
                Output::Scheduler { to, event } => {
                    if let Some(framework) = self.frameworks.iter().find(|it| it.stream == to) {
                        self.take_event(framework.id.clone(), *event);
                    }
                }
                Output::Agent { to, message } => {
                    let machine = self.machines.iter_mut().find(|it| it.1.link == Some(to));
                    if let Some(((&number, machine), frame)) = machine.zip(message.message) {
                        self.books.tell(number, &frame);
                        machine.from_master.push_back(frame);
                    }
                }
                Output::Persist(change) => match change.record {
                    Some(record) => _ = self.store.insert(change.key, record),
                    None => _ = self.store.remove(&change.key),
                },
                Output::Close(_) | Output::Operator { .. } | Output::Observed(_) => {}
            }
        }
        self.books.check(&self.harness.master);
    }

    fn take_event(&mut self, framework: v1::FrameworkId, event: Event) {
        assert_eq!(event.error, None);
        event.rescind.inspect(|rescind| _ = self.books.end_offer(&rescind.offer_id));
        if let Some(v1::TaskStatus {
            task_id, agent_id: Some(agent_id), uuid: Some(uuid), ..
        }) = event.update.map(|update| update.status)
        {
            let acknowledge = Some(call::Acknowledge { agent_id, task_id, uuid });
            self.call(&framework, call::Type::Acknowledge, Call { acknowledge, ..Call::default() });
        }
    }

    /// With no round under way or due, one more would find nothing to offer on the agents that are
    /// owed one. Returns how many those are.
    fn check_that_no_agent_is_left_unplanned(&mut self) -> usize {
        let now = self.harness.now;
        let is_busy =
            self.harness.next_deadline().is_some_and(|at| at <= now + Duration::from_secs(1));
        if !self.is_eager || is_busy || self.books.owed_a_round.is_empty() {
            return 0;
        }
        let cluster = self.harness.master.allocator().cluster();
        let owed = std::mem::take(&mut self.books.owed_a_round);
        for (key, agent) in cluster.agents().filter(|it| owed.contains(&it.1.id().into())) {
            let input = RoundInput { agents: Some(vec![key]), ..RoundInput::full(cluster, now, 0) };
            let plan = Planning::new(&input, &Native(Drf)).plan().unwrap();
            assert!(plan.offers.is_empty(), "{} was left unplanned", agent.id());
        }
        owed.len()
    }

    /// Once all work has ended, no agent holds a record. Once everything has left, nothing counts
    /// against a limit.
    fn wind_down(&mut self) {
        while let Some(id) = self.absent.pop() {
            self.subscribe(Some(id));
            self.listen();
        }
        self.drain_machines();
        // A restarted master waits this long for a framework that it has only heard of from an agent.
        self.harness.now += FAILOVER_TIMEOUT * 2;
        self.harness.step();
        self.listen();
        self.machines.values_mut().for_each(|machine| machine.set_time(self.harness.now));
        self.drain_machines();
        self.machines.values().for_each(Machine::check_that_it_holds_nothing);
        for framework in self.frameworks.clone() {
            self.tear_down(&framework);
        }
        for machine in Vec::from_iter(self.machines.keys().copied()) {
            self.mark_gone(machine);
        }
        self.listen();
        assert_eq!(Total::ALL.map(|it| self.harness.master.in_use(it)), [0; Total::ALL.len()]);
        self.take_counts();
    }

    fn drain_machines(&mut self) {
        let is_busy = |machine: &Machine| machine.link.is_none() || !machine.is_idle();
        while let Some((&number, machine)) = self.machines.iter_mut().find(|it| is_busy(it.1)) {
            machine.run_a_process(&mut self.rng);
            self.carry_frames(number);
        }
    }
}

#[test]
fn no_calls_no_delays_and_no_policy_can_break_the_books() {
    let number = |name, or| std::env::var(name).map_or(or, |it| it.parse().unwrap());
    let (first, seeds) = (number("PROFFER_FIRST_SEED", 0), number("PROFFER_SEEDS", 100));
    let (mut counts, mut preempted) = (BTreeMap::new(), 0);
    for seed in first..first + seeds {
        println!("seed {seed}");
        let (mut world, mut agents_owed) = (World::new(seed), 0);
        for _ in 0..STEPS {
            world.step();
            agents_owed += world.check_that_no_agent_is_left_unplanned() as u64;
        }
        world.wind_down();
        preempted += world.preempted;
        let checks = world.books.checks;
        for (name, count) in [
            ("launches", world.launches),
            ("offers beside a drain", checks.drains),
            ("stale offers", world.stale_offers),
            ("agents owed a round", agents_owed),
            ("offers under a limit", checks.limits),
            ("offers beside an unmet guarantee", checks.guarantees),
            ("offers beside a filter", checks.filters),
            ("steps with a shared volume in use", checks.shared_volumes),
        ] {
            *counts.entry(name).or_insert(0) += count;
        }
    }
    println!("{counts:?}");
    assert!(counts.values().all(|count| *count >= seeds / 2), "too little happened: {counts:?}");
    let evicting = (first..first + seeds).filter(|seed| evicts(*seed)).count() as u64;
    assert!(preempted >= evicting / 2, "only {preempted} tasks were preempted");
}
