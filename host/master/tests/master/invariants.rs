//! Random calls under random policies. The books that are checked are kept here, from nothing but
//! what agents and frameworks are told.

use std::collections::{BTreeMap, BTreeSet};

use proffer_allocator::{Resource, Resources, is_within};
use proffer_master::Total;
use proffer_master::resources::from_messages;
use proffer_mesos::link::{self, to_agent::Message as Frame};
use proffer_mesos::to_json_value;
use proffer_mesos::v1::{self, TaskState};
use proffer_sdk::{self as sdk, Rank, Round, Verdict};
use rand::prelude::*;
use serde_json::{Value, json};

use crate::cluster::*;
use crate::volumes::{operation, volume};

const ROLES: [&str; 4] = ["a", "b", "a/x", "c"];
const MACHINES: [&str; 3] = [
    "cpus:4;mem:512;disk:40;ports:[1-6]",
    "cpus:2;cpus(a):2;mem:256;disk(b):20;disk:20",
    "cpus:3.3;mem:128;gpus:1;disk:30;ports(c):[1-3]",
];

/// Answers every hook at random.
struct Whims(u64);

impl Whims {
    fn roll(&self, round: &Round, about: impl std::hash::Hash) -> f64 {
        use std::hash::BuildHasher;
        round.random(rustc_hash::FxBuildHasher.hash_one((self.0, about)))
    }
}

impl sdk::Policy for Whims {
    fn filter(&self, round: &Round, offer: &sdk::Offer) -> Verdict {
        match (self.roll(round, (offer.agent().id(), offer.framework().id())) * 8.0) as u8 {
            0 => Verdict::skip("whim"),
            1 => Verdict::offer().at_most("cpus", 1.5).at_most("ports", 2.0),
            2 => Verdict::offer().at_most("disk", 15.0).at_most("mem", 0.0),
            3 => Verdict::offer().expires_in(1.5).refusal_at_most(1.0),
            _ => Verdict::offer(),
        }
    }

    fn rank_role(&self, round: &Round, role: &sdk::Role) -> Rank {
        self.roll(round, role.path()).into()
    }

    fn rank_framework(&self, round: &Round, framework: &sdk::Framework) -> Rank {
        self.roll(round, framework.id()).into()
    }
}

struct OpenOffer {
    framework: String,
    json: Value,
    agent: String,
    role: String,
    resources: Resources,
}

struct World {
    cluster: Cluster,
    rng: StdRng,
    agents: Vec<Agent>,
    frameworks: Vec<Framework>,
    open: BTreeMap<String, OpenOffer>,
    ever_offered: BTreeSet<String>,
    /// Limits on cpus, in thousandths.
    limits: BTreeMap<&'static str, i64>,
    names: u64,
}

fn text(id: &Value) -> String {
    id["value"].as_str().unwrap().to_owned()
}

fn total(agent: &Agent) -> Resources {
    let link::Register { total, agent_info, .. } = &agent.report;
    from_messages(if total.is_empty() { &agent_info.resources } else { total }).unwrap()
}

/// The role and resources of each task and executor.
fn holdings(agent: &Agent) -> Vec<(String, Resources)> {
    let tasks = agent.report.tasks.iter().map(|it| &it.resources);
    let lists = tasks.chain(agent.report.executors.iter().map(|it| &it.resources));
    let role = |it: &v1::Resource| it.allocation_info.as_ref().unwrap().role().to_owned();
    lists.map(|list| (role(&list[0]), from_messages(list).unwrap())).collect()
}

impl World {
    fn step(&mut self) {
        let framework = self.frameworks.choose(&mut self.rng).cloned();
        let agent = (!self.agents.is_empty()).then(|| self.rng.random_range(0..self.agents.len()));
        let role = *ROLES.choose(&mut self.rng).unwrap();
        match (self.rng.random_range(0..40), framework, agent) {
            (0, _, _) | (_, _, None) => {
                let machine = MACHINES.choose(&mut self.rng).unwrap();
                self.agents.push(self.cluster.agent(machine));
            }
            (1, ..) | (_, None, _) => self.subscribe(None),
            (2, Some(framework), _) => self.subscribe(Some(framework.id)),
            (3, Some(framework), _) if self.frameworks.len() > 2 => {
                self.leave(&framework.id);
                self.cluster.disconnect(framework.stream);
            }
            (4, _, Some(at)) if self.agents.len() > 2 => {
                let agent_id = json!({"value": self.agents.remove(at).id});
                self.cluster.operate("MARK_AGENT_GONE", json!({"agent_id": agent_id})).unwrap();
            }
            (5, _, Some(at)) => {
                self.cluster.disconnect(self.agents[at].link);
                self.agents[at] = self.cluster.join(self.agents[at].report.clone());
            }
            (6, ..) if !role.contains('/') => self.set_quota(role),
            (7, ..) => {
                let weights = json!({"weight_infos": [{"role": role, "weight": self.rng.random_range(1..4)}]});
                self.cluster.operate("UPDATE_WEIGHTS", weights).unwrap();
            }
            (8, _, Some(at)) => {
                let kind =
                    ["RESERVE_RESOURCES", "UNRESERVE_RESOURCES"].choose(&mut self.rng).unwrap();
                let body = json!({"agent_id": {"value": self.agents[at].id}, "resources": reserved("cpus:1", role)});
                assert!(
                    self.cluster
                        .operate(kind, body)
                        .map_or_else(|it| it.status == 409, |it| it == 202)
                );
            }
            (9, Some(framework), _) => self.cluster.call(&framework, "SUPPRESS", json!({})),
            (10..=12, Some(framework), _) => self.cluster.call(&framework, "REVIVE", json!({})),
            (13..=17, ..) => self.cluster.pass(1.0),
            (18..=24, _, Some(at)) => self.end_something(at),
            _ => self.answer_offer(),
        }
    }

    fn subscribe(&mut self, id: Option<String>) {
        id.iter().for_each(|id| self.leave(id));
        let roles = Vec::from_iter(ROLES.sample(&mut self.rng, 2));
        let info =
            json!({"id": id.map(|id| json!({"value": id})), "roles": roles, "checkpoint": true});
        let all =
            capable(&["MULTI_ROLE", "RESERVATION_REFINEMENT", "SHARED_RESOURCES", "GPU_RESOURCES"]);
        self.frameworks.push(self.cluster.subscribe(with(info, all)));
    }

    /// Offers end with their stream.
    fn leave(&mut self, id: &str) {
        self.frameworks.retain(|it| it.id != id);
        self.open.retain(|_, offer| offer.framework != id);
    }

    fn set_quota(&mut self, role: &'static str) {
        let limit = self.rng.random_range(0..6);
        let cpus = |value| json!({"cpus": {"value": value}});
        let config = json!({"role": role, "guarantees": cpus(self.rng.random_range(0..=limit)), "limits": cpus(limit)});
        self.cluster
            .operate("UPDATE_QUOTA", json!({"force": true, "quota_configs": [config]}))
            .unwrap();
        self.limits.insert(role, limit * 1000);
    }

    fn end_something(&mut self, at: usize) {
        let report = &mut self.agents[at].report;
        let message: link::ToMaster = if !report.tasks.is_empty() {
            let task = report.tasks.remove(self.rng.random_range(0..report.tasks.len()));
            let state = TaskState::TaskFinished.into();
            let status = v1::TaskStatus { task_id: task.task_id, state, ..Default::default() };
            link::Update { framework_id: task.framework_id, status, latest_state: state }.into()
        } else if let Some(v1::ExecutorInfo { framework_id, executor_id, .. }) =
            report.executors.pop()
        {
            link::ExecutorExited { framework_id: framework_id.unwrap(), executor_id, status: 0 }
                .into()
        } else {
            return;
        };
        self.cluster.send(&self.agents[at], message);
    }

    fn answer_offer(&mut self) {
        let Some(id) = self.open.keys().choose(&mut self.rng).cloned() else {
            return self.cluster.pass(1.0);
        };
        let offer = self.open.remove(&id).unwrap();
        let framework = self.frameworks.iter().find(|it| it.id == offer.framework).unwrap().clone();
        if self.rng.random_bool(0.2) {
            return self.cluster.decline(
                &framework,
                &offer.json,
                self.rng.random_range(0..3).into(),
            );
        }
        // Often of another agent or role, which makes the call invalid.
        let also =
            self.open.iter().filter(|it| it.1.framework == framework.id).choose(&mut self.rng);
        let also = also.map(|it| it.0.clone()).filter(|_| self.rng.random_bool(0.3));
        let also = also.and_then(|id| self.open.remove(&id));
        let offers = Vec::from_iter([&offer].into_iter().chain(&also).map(|it| &it.json));
        let operations =
            Vec::from_iter((0..self.rng.random_range(1..4)).flat_map(|_| self.operations(&offer)));
        self.cluster.accept(&framework, &offers, &operations);
    }

    /// Some are valid, and some ask for what the offer does not hold.
    fn operations(&mut self, offer: &OpenOffer) -> Vec<Value> {
        self.names += 1;
        let (name, role) = (format!("n{}", self.names), offer.role.as_str());
        let some = |rng: &mut StdRng, wanted: fn(&Resource) -> bool| {
            let messages = proffer_master::resources::to_messages(&offer.resources.filter(wanted));
            Value::from_iter(messages.choose(rng).map(to_json_value))
        };
        let mut task = task(
            &offer.json,
            &name,
            ["cpus:0.7;mem:32", "cpus:1;ports:[2-3]"].choose(&mut self.rng).unwrap(),
        );
        match self.rng.random_range(0..9) {
            0 => return vec![operation("RESERVE", reserved("cpus:1", role))],
            1 => {
                return vec![operation("UNRESERVE", some(&mut self.rng, |it| it.role().is_some()))];
            }
            2 => {
                let create = operation("CREATE", json!([volume(&name, role, self.rng.random())]));
                return vec![operation("RESERVE", reserved("disk:10", role)), create];
            }
            3 => return vec![operation("DESTROY", some(&mut self.rng, |it| it.volume.is_some()))],
            4 | 5 => task["resources"] = some(&mut self.rng, |it| it.role().is_some()),
            6 => {
                let executor = json!({"executor_id": {"value": "e"}, "command": {"value": "run"}, "resources": resources("mem:16")});
                task = with(task, json!({"command": null, "executor": executor}));
            }
            _ => {}
        }
        vec![launch(&[task])]
    }

    /// Enters what has been sent in the books, and returns the ids of the new offers.
    fn listen(&mut self) -> Vec<String> {
        for agent in &mut self.agents {
            let before = total(agent).quantities();
            for frame in self.cluster.obey(agent) {
                if let Frame::ShutdownFramework(link::ShutdownFramework { framework_id }) = frame {
                    agent.report.tasks.retain(|it| it.framework_id != framework_id);
                    agent
                        .report
                        .executors
                        .retain(|it| it.framework_id.as_ref() != Some(&framework_id));
                    agent.report.frameworks.retain(|it| it.id.as_ref() != Some(&framework_id));
                }
            }
            assert_eq!(total(agent).quantities(), before, "a conversion changed an agent's size");
        }
        let mut new = Vec::new();
        for framework in &self.frameworks {
            for json in self.cluster.offers(framework) {
                let message: v1::Offer = decode(&json);
                assert!(
                    self.ever_offered.insert(message.id.value.clone()),
                    "an offer's id is reused"
                );
                let offer = OpenOffer {
                    framework: framework.id.clone(),
                    agent: message.agent_id.value,
                    role: message.allocation_info.unwrap().role.unwrap(),
                    resources: from_messages(&message.resources).unwrap(),
                    json,
                };
                assert!(!offer.resources.is_empty());
                assert!(
                    offer.resources.iter().all(|it| it.is_open_to(&offer.role)),
                    "a reservation is crossed"
                );
                new.push(message.id.value.clone());
                self.open.insert(message.id.value, offer);
            }
            for rescind in self.cluster.events(framework.stream, "RESCIND") {
                assert!(
                    self.open.remove(&text(&rescind["offer_id"])).is_some(),
                    "an offer ended twice"
                );
            }
            self.cluster.all_events(framework.stream);
        }
        new
    }

    fn check_books(&self) {
        let (allocator, counters) =
            (self.cluster.master.allocator(), self.cluster.master.counters());
        let mut all_used = proffer_allocator::Quantities::default();
        for agent in &self.agents {
            let used = Vec::from_iter(holdings(agent).into_iter().map(|it| it.1));
            let offered =
                self.open.values().filter(|it| it.agent == agent.id).map(|it| &it.resources);
            let mut free = total(agent);
            for part in used.iter().chain(offered) {
                assert!(
                    free.contains(part),
                    "{part} is given out twice, or is not on {}",
                    agent.id
                );
                free -= &part.non_shared();
            }
            let books = allocator.agents().find(|it| it.1.id() == agent.id).unwrap().1;
            assert_eq!(
                (books.total(), books.free()),
                (&total(agent), &free),
                "resources have leaked"
            );
            all_used += &Resources::from_iter(used.iter().flat_map(Resources::iter)).quantities();
        }
        assert_eq!(counters.used, all_used);
        let ended = counters.offers_accepted
            + counters.offers_declined
            + counters.offers_rescinded
            + counters.offers_expired;
        assert_eq!(
            [self.open.len() as u64, counters.offers_made - ended],
            [allocator.offer_count() as u64; 2]
        );
        assert_eq!(self.cluster.master.rollout().totals().faults, 0);
    }

    /// Once everything has left, nothing may still count against a limit.
    fn check_totals_return_to_zero(mut self) {
        self.frameworks.iter().for_each(|it| self.cluster.disconnect(it.stream));
        for agent in &self.agents {
            self.cluster
                .operate("MARK_AGENT_GONE", json!({"agent_id": {"value": agent.id}}))
                .unwrap();
        }
        assert_eq!(
            Total::ALL.map(|total| self.cluster.master.in_use(total)),
            [0; Total::ALL.len()]
        );
    }

    /// A role that has just been offered unreserved cpus, or has such a role below it, must be
    /// within its limit.
    fn check_limits(&self, new: &[String]) -> usize {
        let cpus = |it: &Resources| it.unreserved_scalars().get(&"cpus".into());
        let fresh = Vec::from_iter(new.iter().filter_map(|id| self.open.get(id)));
        let bound = |role: &str| {
            fresh.iter().any(|it| is_within(&it.role, role) && cpus(&it.resources) > 0)
        };
        let checked =
            self.limits.iter().filter(|(role, _)| bound(role)).inspect(|&(role, limit)| {
                let offered = self.open.values().filter(|it| is_within(&it.role, role));
                let offered = offered.map(|it| cpus(&it.resources));
                let used = self
                    .agents
                    .iter()
                    .flat_map(holdings)
                    .filter(|it| is_within(&it.0, role))
                    .map(|it| cpus(&it.1));
                let reserved = self.agents.iter().map(|agent| {
                    let own = total(agent)
                        .filter(|it| it.role().is_some_and(|owner| is_within(owner, role)));
                    own.quantities().get(&"cpus".into())
                });
                assert!(
                    offered.chain(used).chain(reserved).sum::<i64>() <= *limit,
                    "{role} is over its limit"
                );
            });
        checked.count()
    }
}

#[test]
fn no_calls_and_no_policy_can_break_the_books() {
    let seeds = std::env::var("PROFFER_SEEDS").map_or(30, |count| count.parse().unwrap());
    let (mut launches, mut limits_checked, mut volumes_shared) = (0, 0, 0);
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World {
            cluster: Cluster::under(Whims(seed), |it| {
                it.seed = seed;
                // Every third run has its rounds split.
                it.allocator.round_steps = if seed % 3 == 0 { 1 } else { u64::MAX };
            }),
            rng: StdRng::seed_from_u64(seed),
            agents: Vec::new(),
            frameworks: Vec::new(),
            open: BTreeMap::new(),
            ever_offered: BTreeSet::new(),
            limits: BTreeMap::new(),
            names: 0,
        };
        for _ in 0..300 {
            world.step();
            let new = world.listen();
            world.check_books();
            limits_checked += world.check_limits(&new);
            volumes_shared +=
                world.agents.iter().flat_map(holdings).filter(|it| it.1.has_shared()).count();
        }
        launches += world.cluster.master.counters().tasks_launched;
        world.check_totals_return_to_zero();
    }
    assert!(
        launches > 300 && limits_checked > 50 && volumes_shared > 50,
        "{launches} {limits_checked} {volumes_shared}"
    );
}
