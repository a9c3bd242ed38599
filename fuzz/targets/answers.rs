//! A module that answers anything, and scribbles on its memory, cannot make the planner panic or
//! offer what is not free.

#![no_main]

use std::rc::Rc;
use std::time::Duration;

use libfuzzer_sys::arbitrary::{Arbitrary, Unstructured};
use proffer_allocator::guest::{Fault, Guest, Host, Link, Module, Ranked};
use proffer_allocator::{
    AgentSpec, Allocator, Ending, FrameworkKey, FrameworkSpec, Planning, Quota, Resource,
    Resources, RoleSpec, RoundInput, plan,
};
use proffer_master::resources::from_messages;
use proffer_mesos::text::parse_resources;
use proffer_sdk::abi::{self, Span};

/// The module's own memory: resource names, then `at_most` terms at [`CAPS`].
const OWN_MEMORY: usize = 256;
const NAMES: &[u8] = b"cpusmemdiskgpusportszones";
const CAPS: u32 = 32;

struct Answers<'a>(&'a [u8]);

struct Instance<'a> {
    answers: Unstructured<'a>,
    memory: Vec<u8>,
    reply: u32,
}

impl Module for Answers<'_> {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let mut memory = NAMES.to_vec();
        memory.resize(OWN_MEMORY, 0);
        let link = |answers| {
            let guest = Box::new(Instance {
                answers: Unstructured::new(answers),
                memory: memory.clone(),
                reply: 0,
            });
            Link { name: "answers", settings: b"{}", guest }
        };
        let (first, second) = self.0.split_at(self.0.len() / 2);
        Ok(if self.0.len().is_multiple_of(2) {
            vec![link(self.0)]
        } else {
            vec![link(first), link(second)]
        })
    }
}

impl<'a> Instance<'a> {
    fn next<T: Arbitrary<'a> + Default>(&mut self) -> T {
        self.answers.arbitrary().unwrap_or_default()
    }

    /// Mostly below `usual`, so that rounds get far, and now and then anything.
    fn integer(&mut self, usual: u32) -> u32 {
        match self.next::<u8>() {
            u8::MAX => self.next(),
            small => u32::from(small) % usual,
        }
    }

    fn number(&mut self) -> f64 {
        match self.next::<u8>() {
            240.. => self.next(),
            small => f64::from(small) / 4.0,
        }
    }

    fn text(&mut self) -> Span {
        Span { address: self.integer(CAPS), len: self.integer(6) }
    }

    fn write<T: bytemuck::Pod>(&mut self, array: u32, index: u32, value: T) {
        let start = array as usize + index as usize * size_of::<T>();
        self.memory[start..][..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    }

    fn scribble(&mut self) {
        for _ in 0..self.integer(4).min(16) {
            let address = usize::from(self.next::<u16>()) % (self.memory.len() - 3);
            let word = self.integer(255);
            self.write(address as u32, 0, word);
        }
    }
}

impl Guest for Instance<'_> {
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        let address = self.memory.len();
        self.memory.extend(vec![0; bytes.next_multiple_of(8)]);
        Ok(address as u32)
    }

    fn memory(&mut self) -> &mut [u8] {
        &mut self.memory
    }

    fn begin(&mut self, round: u32, _: usize, _: Rc<dyn Host>) -> Result<u32, Fault> {
        let record = &self.memory[round as usize..][..size_of::<abi::Round>()];
        self.reply = bytemuck::pod_read_unaligned::<abi::Round>(record).reply;
        let reply = abi::Reply { flags: self.integer(4), ..<_>::default() };
        self.write(self.reply, 0, reply);
        self.scribble();
        Ok(self.integer(64))
    }

    fn allow_reading(&mut self, _: u64) {}

    fn remember(&mut self, _: u32, _: u32) -> Result<(), Fault> {
        let (flags, wake_at) = (self.integer(8), self.number());
        let reply =
            abi::Reply { flags, wake_at, state: self.text(), summary: self.text(), abstains: 0 };
        self.write(self.reply, 0, reply);
        Ok(())
    }

    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault> {
        for index in 0..list.len {
            if matches!(what, Ranked::AgentClasses | Ranked::FrameworkClasses) {
                let class = u64::from(self.integer(3));
                self.write(ranks, index, class);
                continue;
            }
            let rank: abi::Rank = [self.number(), 0.0, 0.0, 0.0, 0.0, self.number()];
            self.write(ranks, index, rank);
        }
        self.scribble();
        Ok(())
    }

    fn filter(&mut self, offers: Span, answer: u32) -> Result<u32, Fault> {
        let caps = self.integer(4);
        for index in 0..caps.min(4) {
            let cap = abi::Cap { name: self.text(), amount: self.number() };
            self.write(CAPS, index, cap);
        }
        let verdict = abi::Verdict {
            size: size_of::<abi::Verdict>() as u32,
            flags: self.integer(8),
            reason: self.text(),
            caps: Span { address: CAPS, len: caps },
            expires_in: self.number(),
            refusal_at_most: self.number(),
            at_most_tasks: self.integer(3),
            waives: self.integer(4),
        };
        self.write(answer, 0, verdict);
        self.scribble();
        Ok(self.integer(offers.len + 1))
    }

    fn fuel_used(&self) -> u64 {
        0
    }
}

/// Nested roles, a guarantee, a reservation, and every type of resource.
fn cluster() -> (Allocator, FrameworkKey) {
    let mut allocator = Allocator::default();
    for (id, total) in [
        ("a", "cpus:8;mem:48;disk:20;ports:[1-9,20-29];zones:{x,y,z}"),
        ("b", "cpus:2;cpus(batch):4;mem(batch/low):32;gpus:2"),
    ] {
        let total = from_messages(&parse_resources(total).unwrap()).unwrap();
        allocator.add_agent(AgentSpec { id: id.into(), total, ..<_>::default() });
    }
    let guarantees = Resources::from(Resource::scalar("cpus", 3.0)).quantities();
    allocator.set_quota("web", Quota { guarantees, ..<_>::default() });
    let frameworks = [("f", "web"), ("g", "web"), ("h", "batch"), ("i", "batch/low")];
    let [first, ..] = frameworks.map(|(id, role)| {
        let roles = vec![RoleSpec { role: role.into(), ..<_>::default() }];
        let spec = FrameworkSpec { id: id.into(), roles, capabilities: u32::MAX, ..<_>::default() };
        allocator.add_framework(spec, Duration::ZERO)
    });
    (allocator, first)
}

libfuzzer_sys::fuzz_target!(|answers: &[u8]| {
    let (module, (mut allocator, watched)) = (Answers(answers), cluster());
    for second in 1..=2 {
        let now = Duration::from_secs(second);
        let input = RoundInput::full(&allocator, now, second);
        _ = Planning::new(&input, &module).explain(watched);
        let Ok(plan) = plan(&input, &module) else { return };
        for (key, agent) in allocator.agents() {
            let offers = plan.offers.iter().filter(|offer| offer.agent == key);
            let offered: Resources = offers.flat_map(|offer| offer.resources.iter()).collect();
            assert!(agent.free().contains(&offered));
        }
        assert!(plan.offers.iter().all(|offer| !offer.resources.is_empty()));
        let commit = allocator.commit(plan, now);
        assert!(commit.stale.is_empty());
        for made in commit.offers {
            let offer = allocator.end_offer(made.key, Ending::Declined, now).unwrap();
            allocator.refuse(&offer, offer.resources.clone(), 5.0, now);
        }
    }
});
