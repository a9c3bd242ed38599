//! A second set of books, kept from nothing but what the master hears and says.

use std::collections::{BTreeMap, BTreeSet};

use proffer_allocator::{Quantities, Resources, is_within};
use proffer_master::resources::from_messages;
use proffer_master::{Master, Time};
use proffer_mesos::link::{self, to_agent::Message as Frame, to_master::Message as Report};
use proffer_mesos::v1::{self, FrameworkId};

#[derive(Clone)]
pub struct Offer {
    pub id: v1::OfferId,
    pub framework: FrameworkId,
    pub agent: v1::AgentId,
    pub role: String,
    pub resources: Resources,
}

#[derive(Default)]
pub struct AgentBooks {
    pub id: v1::AgentId,
    pub is_linked: bool,
    pub total: Resources,
    /// The role and resources of each task and executor.
    holdings: BTreeMap<(FrameworkId, Holder), (String, Resources)>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Task(v1::TaskId),
    Executor(v1::ExecutorId),
}

/// In thousandths of a cpu.
pub struct Quota {
    pub guarantee: i64,
    pub limit: i64,
}

#[derive(Default)]
pub struct Books {
    /// By the number of the machine.
    pub agents: BTreeMap<usize, AgentBooks>,
    pub offers: BTreeMap<v1::OfferId, Offer>,
    pub quotas: BTreeMap<&'static str, Quota>,
    pub draining: BTreeSet<v1::AgentId>,
    pub suppressed: BTreeSet<FrameworkId>,
    /// Offers that were declined, each with the time until which it must not come again.
    pub filters: Vec<(Offer, Time)>,
    /// Agents that have had something freed, and no offer ended since.
    pub owed_a_round: BTreeSet<v1::AgentId>,
    ever_offered: BTreeSet<v1::OfferId>,
    /// Offers that have yet to be held to quota.
    fresh: Vec<Offer>,
    pub checks: Checks,
}

/// How often each check had something to say no to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checks {
    pub limits: u64,
    pub guarantees: u64,
    pub filters: u64,
    pub drains: u64,
    pub shared_volumes: u64,
}

fn cpus(quantities: &Quantities) -> i64 {
    quantities.get(&"cpus".into())
}

impl AgentBooks {
    fn hold(&mut self, framework: &FrameworkId, holder: Holder, resources: &[v1::Resource]) {
        let role = resources[0].allocation_info.as_ref().unwrap().role().to_owned();
        let holding = (role, from_messages(resources).unwrap());
        self.holdings.insert((framework.clone(), holder), holding);
    }

    fn hold_executor(&mut self, framework: &FrameworkId, info: &v1::ExecutorInfo) {
        self.hold(framework, Holder::Executor(info.executor_id.clone()), &info.resources);
    }

    pub fn release_framework(&mut self, framework: &FrameworkId) {
        self.holdings.retain(|(holder, _), _| holder != framework);
    }
}

impl Books {
    /// The master has forgotten all but its store.
    pub fn restart_master(&mut self) {
        let (quotas, ever_offered) =
            (std::mem::take(&mut self.quotas), std::mem::take(&mut self.ever_offered));
        let draining = std::mem::take(&mut self.draining);
        *self = Self { quotas, draining, ever_offered, checks: self.checks, ..Self::default() };
    }

    pub fn hear(&mut self, machine: usize, frame: &link::ToMaster) {
        let agent = self.agents.entry(machine).or_default();
        let freed = match frame.message.as_ref().unwrap() {
            Report::Register(report) => {
                let total = from_messages(&report.total).unwrap();
                let known = std::mem::take(&mut agent.holdings);
                *agent = AgentBooks { total, is_linked: true, ..AgentBooks::default() };
                for task in &report.tasks {
                    let key = (task.framework_id.clone(), Holder::Task(task.task_id.clone()));
                    // The end of a task that the master knows counts from the update that follows.
                    if !task.state().is_terminal() || known.contains_key(&key) {
                        agent.hold(&key.0, key.1, &task.resources);
                    }
                }
                for info in &report.executors {
                    agent.hold_executor(info.framework_id.as_ref().unwrap(), info);
                }
                return;
            }
            Report::Update(it) if it.latest_state().is_terminal() => {
                (it.framework_id.clone(), Holder::Task(it.status.task_id.clone()))
            }
            Report::ExecutorExited(it) => {
                (it.framework_id.clone(), Holder::Executor(it.executor_id.clone()))
            }
            _ => return,
        };
        if agent.holdings.remove(&freed).is_some() {
            self.owed_a_round.insert(agent.id.clone());
        }
    }

    pub fn tell(&mut self, machine: usize, frame: &Frame) {
        let agent = self.agents.get_mut(&machine).unwrap();
        let (framework, executor, tasks) = match frame {
            Frame::Launch(it) => {
                let executor = it.task.executor.as_ref().filter(|_| !it.reuses_executor());
                (&it.framework, executor, std::slice::from_ref(&it.task))
            }
            Frame::LaunchGroup(it) => {
                let executor = Some(&it.executor).filter(|_| !it.reuses_executor());
                (&it.framework, executor, &it.task_group.tasks[..])
            }
            Frame::Registered(it) => {
                agent.id = it.agent_id.clone();
                self.owed_a_round.insert(agent.id.clone());
                return;
            }
            Frame::Checkpoint(it) => {
                let total = from_messages(&it.total).unwrap();
                assert_eq!(total.quantities(), agent.total.quantities(), "an agent changed size");
                return agent.total = total;
            }
            Frame::ShutdownFramework(it) => return agent.release_framework(&it.framework_id),
            _ => return,
        };
        let framework = framework.id.as_ref().unwrap();
        executor.inspect(|info| agent.hold_executor(framework, info));
        for task in tasks {
            agent.hold(framework, Holder::Task(task.task_id.clone()), &task.resources);
        }
    }

    pub fn add_offer(&mut self, message: v1::Offer, now: Time) {
        let offer = Offer {
            resources: from_messages(&message.resources).unwrap(),
            id: message.id,
            framework: message.framework_id,
            agent: message.agent_id,
            role: message.allocation_info.unwrap().role.unwrap(),
        };
        let Offer { id, framework, agent, role, resources } = &offer;
        assert!(self.ever_offered.insert(id.clone()), "an offer's id is reused");
        assert!(!resources.is_empty());
        assert!(resources.iter().all(|it| it.is_open_to(role)), "a reservation is crossed");
        assert!(!self.suppressed.contains(framework), "{framework} has suppressed offers");
        assert!(self.agents.values().any(|it| it.id == *agent && it.is_linked), "{agent} is away");
        assert!(!self.draining.contains(agent), "{agent} is being drained");
        self.checks.drains += u64::from(!self.draining.is_empty());
        self.filters.retain(|(_, until)| *until > now);
        for (declined, _) in self.filters.iter().filter(|it| it.0.agent == *agent) {
            self.checks.filters += 1;
            let is_same = (&declined.framework, &declined.role) == (framework, role);
            assert!(!is_same || declined.resources != *resources, "{resources} was declined");
        }
        self.fresh.push(offer.clone());
        self.offers.insert(offer.id.clone(), offer);
    }

    pub fn end_offer(&mut self, id: &v1::OfferId) -> Offer {
        let offer = self.offers.remove(id).expect("an offer ended twice");
        // What is handed back waits for the next timed round.
        self.owed_a_round.remove(&offer.agent);
        offer
    }

    /// Offers and filters end with their stream.
    pub fn end_stream(&mut self, framework: &FrameworkId) {
        let own = self.offers.values().filter(|it| it.framework == *framework);
        for id in Vec::from_iter(own.map(|it| it.id.clone())) {
            self.end_offer(&id);
        }
        self.revive(framework);
    }

    pub fn revive(&mut self, framework: &FrameworkId) {
        self.suppressed.remove(framework);
        self.filters.retain(|(declined, _)| declined.framework != *framework);
    }

    pub fn check(&mut self, master: &Master) {
        let (mut used, mut unreserved_free) = (Quantities::default(), 0);
        for agent in self.agents.values() {
            let held = agent.holdings.values().map(|it| &it.1);
            let offers = self.offers.values().filter(|it| it.agent == agent.id);
            let mut free = agent.total.clone();
            for part in held.clone().chain(offers.map(|it| &it.resources)) {
                assert!(
                    free.contains(part),
                    "{part} is given out twice, or is not on {}",
                    agent.id
                );
                free -= &part.non_shared();
            }
            let mut known = master.allocator().agents();
            let (_, known) = known.find(|it| it.1.id() == agent.id.value).unwrap();
            assert_eq!((known.total(), known.free()), (&agent.total, &free), "{}", agent.id);
            self.checks.shared_volumes += held.clone().filter(|it| it.has_shared()).count() as u64;
            used += &Resources::from_iter(held.flat_map(Resources::iter)).quantities();
            unreserved_free += cpus(&free.unreserved_scalars());
        }
        let counters = master.counters();
        assert_eq!(counters.used, used);
        let ended = counters.offers_accepted
            + counters.offers_declined
            + counters.offers_rescinded
            + counters.offers_expired;
        let open = [self.offers.len() as u64, counters.offers_made - ended];
        assert_eq!(open, [master.allocator().offer_count() as u64; 2]);
        self.check_quota(unreserved_free);
    }

    /// A role that has just been offered unreserved cpus is within its limit. If it is past its
    /// guarantee, enough is still free for the guarantees of the others.
    fn check_quota(&mut self, unreserved_free: i64) {
        for offer in std::mem::take(&mut self.fresh) {
            if cpus(&offer.resources.unreserved_scalars()) == 0 {
                continue;
            }
            let above = || self.quotas.iter().filter(|(role, _)| is_within(&offer.role, role));
            for (role, quota) in above() {
                assert!(self.consumed(role) <= quota.limit, "{role} is over its limit");
            }
            self.checks.limits += above().count() as u64;
            if above().all(|(role, quota)| self.consumed(role) > quota.guarantee) {
                let unmet: i64 = ["a", "b", "c"].map(|role| self.unmet(role)).iter().sum();
                self.checks.guarantees += u64::from(unmet > 0);
                assert!(unreserved_free >= unmet, "{} took what is guaranteed", offer.role);
            }
        }
    }

    /// What must still be free for a role and the one below it. The two guarantees overlap.
    fn unmet(&self, role: &str) -> i64 {
        let below = if role == "a" { self.unmet("a/x") } else { 0 };
        let Some(quota) = self.quotas.get(role) else { return below };
        let consumed = self.consumed(role);
        (quota.guarantee - consumed).max(below).min(quota.limit - consumed).max(0)
    }

    /// The cpus that a role and those below it use, are offered, or have reserved.
    fn consumed(&self, role: &str) -> i64 {
        let held = self.agents.values().flat_map(|it| it.holdings.values());
        let offered = self.offers.values().map(|it| (&it.role, &it.resources));
        let taken = held.map(|(role, resources)| (role, resources)).chain(offered);
        let taken = taken.filter(|it| is_within(it.0, role)).map(|it| it.1.unreserved_scalars());
        let reserved = self.agents.values().map(|agent| {
            agent.total.filter(|it| it.role().is_some_and(|it| is_within(it, role))).quantities()
        });
        taken.chain(reserved).map(|it| cpus(&it)).sum()
    }
}
