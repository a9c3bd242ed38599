//! The real master, set up for one case by the calls that a live cluster would make.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::Warnings;
use proffer_allocator::data::Data;
use proffer_allocator::guest::{Fault, Module};
use proffer_harness::Harness;
use proffer_master::{Config, Connection, Limits, Offer, Output, RefusedCall};
use proffer_mesos::link::{self, to_agent};
use proffer_mesos::scheduler::call;
use proffer_mesos::{text, v1};
use proffer_rollout::{LoadedPolicy, Rollout, Totals};

use crate::Case;
use crate::messages::{self, AGENT_CPUS, AGENT_MEM};

const PICKY_FRAMEWORKS: usize = 99;

const ZONES: usize = 3;
const TYPES: usize = 10;

const MAX_AGENTS: usize = 1_000_000;
const MAX_FRAMEWORKS: usize = 10_000;
const MAX_FILTERS: usize = 10_000_000;

/// How many agents and frameworks there are.
#[derive(Clone, Copy, Debug, serde::Serialize)]
#[allow(missing_docs)]
pub struct Size {
    pub agents: usize,
    pub frameworks: usize,
}

/// Why there is no measurement.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("give 1 to {MAX_AGENTS} agents, and 1 to {MAX_FRAMEWORKS} frameworks")]
    Size,
    #[error(
        "this case needs a filter for each agent and framework, and at most {MAX_FILTERS} in all"
    )]
    TooManyFilters,
    #[error("the policy failed a round: {0}")]
    Fault(String),
    #[error("there is no measurement, because {0}")]
    Host(String),
    #[error("the master refused to be set up: {0}")]
    Refused(#[from] RefusedCall),
}

/// A master that is ready for the same round again and again: [`prepare`](Self::prepare), then
/// time [`round`](Self::round).
pub struct Rig {
    harness: Harness,
    case: Case,
    frameworks: Vec<v1::FrameworkInfo>,
    offers: Vec<Vec<Offer>>,
    running: VecDeque<(Connection, link::Launch)>,
}

impl Rig {
    /// Sets a case up under `drf`, so that every policy meets the same cluster.
    pub fn new(case: Case, size: Size, drf: Arc<dyn Module>) -> Result<Self, Error> {
        if !(1..=MAX_AGENTS).contains(&size.agents)
            || !(1..=MAX_FRAMEWORKS).contains(&size.frameworks)
        {
            return Err(Error::Size);
        }
        if case == Case::Declined && size.agents * size.frameworks > MAX_FILTERS {
            return Err(Error::TooManyFilters);
        }
        let config = Config { limits: Limits::without_totals(), ..Harness::quiet_config() };
        let mut rig = Self {
            harness: Harness::new(config, LoadedPolicy::unnamed(drf)),
            case,
            frameworks: Vec::new(),
            offers: Vec::new(),
            running: VecDeque::new(),
        };
        for index in 0..size.agents {
            let mut registration = messages::registration(index);
            if case == Case::Labelled {
                let typed = format!("zone:zone-{};type:type-{}", index % ZONES, index % TYPES);
                registration.agent_info.attributes =
                    text::parse_attributes(&typed).unwrap_or_default();
            }
            let agent = rig.harness.add_agent(registration);
            agent.map_err(|refused| RefusedCall { status: 400, message: refused.message })?;
            rig.drain();
        }
        for index in 0..size.frameworks {
            rig.add_framework(index, size)?;
        }
        if matches!(case, Case::Declined | Case::FreedAgent) {
            while rig.full_round() > 0 {
                rig.answer_offers()?;
            }
        }
        // A round that failed would leave the case half set up.
        rig.totals().map(|_| rig)
    }

    /// Has this policy decide from now on, with nothing to fall back on.
    pub fn use_policy(&mut self, module: Arc<dyn Module>) {
        let data = self.harness.rollout.data().clone();
        self.harness.rollout = Rollout::new(LoadedPolicy::unnamed(module), None).with_data(data);
    }

    /// Gives every policy from now on these tables.
    #[must_use]
    pub fn with_data(mut self, data: Data) -> Self {
        self.harness.rollout = self.harness.rollout.with_data(data);
        self
    }

    /// What the policy warns of.
    pub fn warnings(&self) -> &Warnings {
        &self.harness.rollout.turn().state.warnings
    }

    /// Undoes the last round.
    pub fn prepare(&mut self) -> Result<(), Error> {
        if self.case == Case::FreedAgent {
            self.answer_offers()?;
            // Too little for a timed round ever to fall due.
            self.harness.now += Duration::from_micros(1);
            if let Some((link, launch)) = self.running.pop_front() {
                let (framework, task) =
                    (launch.framework.id.unwrap_or_default(), launch.task.task_id);
                self.harness.end_task(link, framework, task, v1::TaskState::TaskFinished);
            }
        } else if !std::mem::take(&mut self.offers).is_empty() {
            self.harness.now += Duration::from_secs(1);
            // Subscribing again withdraws its offers, and no policy holds that against a framework.
            for index in 0..self.frameworks.len() {
                self.subscribe(self.frameworks[index].clone())?;
            }
        }
        self.drain();
        Ok(())
    }

    /// Plans a round, commits it and takes the offers from the master. Says how many there are.
    pub fn round(&mut self) -> usize {
        if self.case != Case::FreedAgent {
            return self.full_round();
        }
        self.harness.step();
        self.drain()
    }

    /// What the policy has cost, unless it has faulted.
    pub fn totals(&self) -> Result<Totals, Error> {
        match self.harness.fault() {
            None => Ok(self.harness.rollout.totals()),
            Some(fault) if fault.kind == Fault::HOST => Err(Error::Host(fault.message.clone())),
            Some(fault) => Err(Error::Fault(fault.message.clone())),
        }
    }

    fn full_round(&mut self) -> usize {
        self.harness.run_round();
        self.drain()
    }

    fn add_framework(&mut self, index: usize, size: Size) -> Result<(), Error> {
        let has_own_role = matches!(self.case, Case::RoleEach | Case::Quota);
        let role = format!("role-{}", if has_own_role { index } else { 0 });
        let amount = |name: &str, value| (name.to_owned(), v1::value::Scalar { value });
        let mut info = messages::framework(index, role.clone());
        if self.case == Case::Selective && index < PICKY_FRAMEWORKS.min(size.frameworks - 1) {
            info.declare_minimum([("cpus", 2.0 * AGENT_CPUS)]);
        }
        if self.case == Case::Labelled {
            let value = Some(format!("type-{}", index % TYPES));
            let labels = vec![v1::Label { key: "affinity.prefer".into(), value }];
            info.labels = Some(v1::Labels { labels });
        }
        if self.case == Case::Quota && index.is_multiple_of(2) {
            let agents = size.agents as f64 / size.frameworks as f64;
            let guarantees =
                [amount("cpus", agents * AGENT_CPUS), amount("mem", agents * AGENT_MEM)].into();
            self.harness.set_quota(role, guarantees, Default::default())?;
        }
        info.id = Some(self.subscribe(info.clone())?);
        self.frameworks.push(info);
        Ok(())
    }

    fn subscribe(
        &mut self,
        framework_info: v1::FrameworkInfo,
    ) -> Result<v1::FrameworkId, RefusedCall> {
        let stream = self.harness.connect();
        Ok(self
            .harness
            .subscribe(stream, call::Subscribe { framework_info, ..Default::default() })?
            .id)
    }

    /// Fills each agent with one task, or declines it for an hour.
    fn answer_offers(&mut self) -> Result<(), Error> {
        for offer in std::mem::take(&mut self.offers).iter().flatten().map(Offer::to_message) {
            let tasks = (self.case == Case::FreedAgent).then(|| messages::task(&offer));
            self.harness.call(messages::accept(&offer, tasks.into_iter().collect(), 3600.0))?;
            self.drain();
        }
        Ok(())
    }

    fn drain(&mut self) -> usize {
        let mut offered = 0;
        while let Some(output) = self.harness.poll_output() {
            match output {
                Output::Offers { offers, .. } => {
                    offered += offers.len();
                    self.offers.push(offers);
                }
                Output::Agent { to, message } => {
                    if let Some(to_agent::Message::Launch(launch)) = message.message {
                        self.running.push_back((to, launch));
                    }
                }
                _ => {}
            }
        }
        offered
    }
}
