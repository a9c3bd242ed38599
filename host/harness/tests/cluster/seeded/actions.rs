//! What frameworks, operators and machines do at random.

use std::time::Duration;

use proffer_allocator::Resource;
use proffer_harness::Framework;
use proffer_master::resources::from_messages;
use proffer_mesos::operator;
use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::v1::{self, framework_info::Capability, framework_info::capability::Type::*};
use rand::prelude::*;

use super::books::Quota;
use super::machine::Machine;
use super::policies::HONOURED_REFUSAL;
use super::{FAILOVER_TIMEOUT, World, evicts, operations};

const ROLES: [&str; 4] = ["a", "b", "a/x", "c"];
const MACHINES: [&str; 3] = [
    "cpus:4;mem:512;disk:40;ports:[1-6]",
    "cpus:2;cpus(a):2;mem:256;disk(b):20;disk:20",
    "cpus:3.3;mem:128;gpus:1;disk:30;ports(c):[1-3]",
];

impl World {
    pub fn act(&mut self) {
        let framework = self.frameworks.choose(&mut self.rng).cloned();
        let machine = self.machines.keys().copied().choose(&mut self.rng);
        let role = *ROLES.choose(&mut self.rng).unwrap();
        match (self.rng.random_range(0..200), framework, machine) {
            // Work is taken back only where no agent has room.
            (0..3, ..) if evicts(self.seed) && self.machines.len() > 1 => self.answer_offer(),
            (0..3, ..) | (_, _, None) => self.add_machine(),
            (3..12, ..) if !self.absent.is_empty() => {
                let id = self.absent.pop();
                self.subscribe(id);
            }
            (3..6, ..) | (_, None, _) => self.subscribe(None),
            (12..14, Some(framework), _) => {
                self.leave(&framework);
                self.subscribe(Some(framework.id));
            }
            (14..16, Some(framework), _) => {
                self.leave(&framework);
                self.harness.master.handle_disconnect(framework.stream, self.harness.now);
                self.absent.push(framework.id);
            }
            (16..18, Some(framework), _) if self.frameworks.len() > 2 => self.tear_down(&framework),
            (18, _, Some(machine)) if self.machines.len() > 2 => self.mark_gone(machine),
            (19..21, _, Some(machine)) => self.break_link(machine),
            (21..23, _, Some(machine)) => {
                self.break_link(machine);
                self.machines.get_mut(&machine).unwrap().restart(&mut self.rng);
            }
            (23, ..) if self.rng.random() => self.restart_master(),
            (24..29, ..) if !self.is_eager => self.set_quota(role),
            (29..31, ..) => {
                let weight = self.rng.random_range(1..4).into();
                self.harness.set_weights([(role.to_owned(), weight)]).unwrap();
            }
            (31..35, _, Some(machine)) => self.change_reservation(machine, role),
            (35..40, Some(framework), _) => {
                self.call(&framework.id, call::Type::Suppress, Call::default());
                self.books.suppressed.insert(framework.id);
            }
            (40..52, Some(framework), _) => {
                self.call(&framework.id, call::Type::Revive, Call::default());
                self.books.revive(&framework.id);
            }
            (52..54, _, Some(machine)) if evicts(self.seed) => self.toggle_drain(machine),
            (52..92, ..) => {
                let time = Duration::from_millis(self.rng.random_range(0..200));
                self.pass(time);
            }
            (92..132, _, Some(machine)) => self.carry_frames(machine),
            (132..152, _, Some(machine)) => {
                self.machines.get_mut(&machine).unwrap().run_a_process(&mut self.rng);
            }
            _ => self.answer_offer(),
        }
    }

    fn add_machine(&mut self) {
        self.names += 1;
        let resources = MACHINES.choose(&mut self.rng).unwrap();
        self.machines.insert(self.names, Machine::new(self.names as i32, resources, &mut self.rng));
        self.carry_frames(self.names);
    }

    /// Moves a few frames each way, over a new link if there is none.
    pub fn carry_frames(&mut self, number: usize) {
        let link = self.machines[&number].link.unwrap_or_else(|| {
            let link = self.harness.connect();
            self.machines.get_mut(&number).unwrap().open_link(link);
            link
        });
        for _ in 0..self.rng.random_range(1..6) {
            let machine = self.machines.get_mut(&number).unwrap();
            machine.receive_frame();
            machine.check_fit();
            if let Some(frame) = machine.to_master.pop_front() {
                self.books.hear(number, &frame);
                self.harness.send(link, frame);
                self.listen();
            }
        }
    }

    fn break_link(&mut self, machine: usize) {
        if let Some(link) = self.machines.get_mut(&machine).unwrap().break_link() {
            self.harness.master.handle_disconnect(link, self.harness.now);
            self.books.agents.entry(machine).and_modify(|it| it.is_linked = false);
        }
    }

    pub fn mark_gone(&mut self, machine: usize) {
        let Some(agent_id) = self.books.agents.remove(&machine).map(|it| it.id) else { return };
        self.machines.remove(&machine);
        let mark_agent_gone = Some(operator::call::MarkAgentGone { agent_id });
        let mut call = operator::Call { mark_agent_gone, ..Default::default() };
        call.set_type(operator::call::Type::MarkAgentGone);
        self.harness.operate(call).unwrap();
    }

    fn toggle_drain(&mut self, machine: usize) {
        let Some(agent_id) = self.machines[&machine].id().cloned() else { return };
        let mut call = operator::Call::default();
        if let Some(agent_id) = self.books.draining.pop_first() {
            call.set_type(operator::call::Type::ReactivateAgent);
            call.reactivate_agent = Some(operator::call::ReactivateAgent { agent_id });
            // The agent may have been marked gone since.
            let _ = self.harness.operate(call);
        } else {
            call.set_type(operator::call::Type::DrainAgent);
            let drain =
                operator::call::DrainAgent { agent_id: agent_id.clone(), ..Default::default() };
            call.drain_agent = Some(drain);
            self.books.draining.extend(self.harness.operate(call).is_ok().then_some(agent_id));
        }
    }

    fn change_reservation(&mut self, machine: usize, role: &str) {
        let Some(agent_id) = self.machines[&machine].id().cloned() else { return };
        let (mut call, resources) =
            (operator::Call::default(), operations::reserved("cpus:1", role));
        self.books.filters.retain(|(declined, _)| declined.agent != agent_id);
        let (mut from, mut to) =
            (Resource::scalar("cpus", 1.0).into(), from_messages(&resources).unwrap());
        if self.rng.random() {
            call.set_type(operator::call::Type::ReserveResources);
            call.reserve_resources = Some(operator::call::ReserveResources {
                agent_id,
                resources,
                ..Default::default()
            });
        } else {
            std::mem::swap(&mut from, &mut to);
            call.set_type(operator::call::Type::UnreserveResources);
            call.unreserve_resources =
                Some(operator::call::UnreserveResources { agent_id, resources });
        }
        let is_done = self.harness.operate(call).is_ok();
        // An agent that has a link is told of the change, and the books hear of it then.
        if let Some(agent) =
            self.books.agents.get_mut(&machine).filter(|it| is_done && !it.is_linked)
        {
            agent.total -= &from;
            agent.total += &to;
        }
    }

    fn set_quota(&mut self, role: &'static str) {
        let limit = self.rng.random_range(0..6);
        let guarantee = self.rng.random_range(0..=limit);
        let cpus = |count: i64| [("cpus".into(), v1::value::Scalar { value: count as f64 })].into();
        self.harness.set_quota(role.into(), cpus(guarantee), cpus(limit)).unwrap();
        self.books.quotas.insert(role, Quota { guarantee: guarantee * 1000, limit: limit * 1000 });
    }

    pub fn subscribe(&mut self, id: Option<v1::FrameworkId>) {
        let capabilities = [MultiRole, ReservationRefinement, SharedResources, GpuResources];
        let framework_info = v1::FrameworkInfo {
            id,
            user: "alice".into(),
            name: "test".into(),
            roles: ROLES.sample(&mut self.rng, 2).map(|role| role.to_string()).collect(),
            checkpoint: Some(true),
            failover_timeout: Some(FAILOVER_TIMEOUT.as_secs_f64()),
            capabilities: capabilities.map(|it| Capability { r#type: Some(it.into()) }).into(),
            ..Default::default()
        };
        let stream = self.harness.connect();
        let subscribe = call::Subscribe { framework_info, ..Default::default() };
        self.frameworks.push(self.harness.subscribe(stream, subscribe).unwrap());
    }

    fn leave(&mut self, framework: &Framework) {
        self.frameworks.retain(|it| it != framework);
        self.books.end_stream(&framework.id);
    }

    pub fn tear_down(&mut self, framework: &Framework) {
        self.call(&framework.id, call::Type::Teardown, Call::default());
        self.leave(framework);
        self.books.agents.values_mut().for_each(|it| it.release_framework(&framework.id));
    }

    pub fn call(&mut self, framework: &v1::FrameworkId, kind: call::Type, call: Call) {
        let call =
            Call { framework_id: Some(framework.clone()), r#type: Some(kind.into()), ..call };
        assert_eq!(self.harness.call(call), Ok(202));
    }

    fn answer_offer(&mut self) {
        let Some(id) = self.books.offers.keys().choose(&mut self.rng).cloned() else {
            return self.pass(Duration::from_millis(100));
        };
        let offer = self.books.end_offer(&id);
        let (framework, mut offer_ids) = (offer.framework.clone(), vec![id]);
        let refuse = |seconds| Some(v1::Filters { refuse_seconds: Some(seconds) });
        if self.rng.random_bool(0.3) {
            let until = self.harness.now + Duration::from_secs_f64(HONOURED_REFUSAL);
            // Making room for a framework lifts its filters, and no message says when.
            self.books.filters.extend((!evicts(self.seed)).then_some((offer, until)));
            let decline = Some(call::Decline { offer_ids, filters: refuse(HONOURED_REFUSAL) });
            return self.call(&framework, call::Type::Decline, Call { decline, ..Call::default() });
        }
        // It is often of another agent or role, which makes the call invalid.
        let others = self.books.offers.values().filter(|it| it.framework == framework);
        let also = others.choose(&mut self.rng).map(|it| it.id.clone());
        if let Some(also) = also.filter(|_| self.rng.random_bool(0.2)) {
            offer_ids.push(self.books.end_offer(&also).id);
        }
        let mut operations = Vec::new();
        for _ in 0..self.rng.random_range(1..4) {
            self.names += 1;
            operations.extend(operations::random(
                &offer,
                &format!("n{}", self.names),
                &mut self.rng,
            ));
        }
        let accept = Some(call::Accept { offer_ids, operations, filters: refuse(0.0) });
        self.call(&framework, call::Type::Accept, Call { accept, ..Call::default() });
    }
}
