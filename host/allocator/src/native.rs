//! Runs a policy in this process, with no sandbox. For tests, and to price the sandbox.

use proffer_sdk::abi::{self, Span};
use proffer_sdk::guest::{self, Memory};
use proffer_sdk::{Policy, Round};

use crate::guest::{Fault, Guest, Module, Ranked};

/// Where a verdict's texts go. It also keeps address zero unused.
const SCRATCH: usize = 16 << 10;

/// A policy with its settings already in its fields. One that calls `Round::agents` panics unless
/// every agent can be offered.
pub struct Native<P>(pub P);

struct Instance<'a, P> {
    policy: &'a P,
    memory: Vec<u8>,
    round: Option<Round<'static>>,
    ranks: Vec<abi::Rank>,
    caps: Vec<abi::Cap>,
    texts: Vec<u8>,
}

impl<P: Policy + Send + Sync> Module for Native<P> {
    fn settings(&self) -> &[u8] {
        b"{}"
    }

    fn instantiate(&self) -> Result<Box<dyn Guest + '_>, Fault> {
        Ok(Box::new(Instance {
            policy: &self.0,
            memory: vec![0; SCRATCH],
            round: None,
            ranks: Vec::new(),
            caps: Vec::new(),
            texts: Vec::new(),
        }))
    }
}

impl<P: Policy> Guest for Instance<'_, P> {
    fn claim(&mut self, bytes: usize) -> Result<u32, Fault> {
        let address = self.memory.len();
        self.memory.resize(address + bytes.next_multiple_of(8), 0);
        Ok(address as u32)
    }

    fn memory(&mut self) -> &mut [u8] {
        &mut self.memory
    }

    fn begin(&mut self, round: u32, _: usize) -> Result<(), Fault> {
        self.round = Some(Round::at(Memory::new(&self.memory), round).within(Memory::new(&[])));
        Ok(())
    }

    fn allow_reading(&mut self, _: u64) {}

    fn rank(&mut self, what: Ranked, list: Span, ranks: u32) -> Result<(), Fault> {
        let round = view(self.round, &self.memory)?;
        self.ranks.clear();
        self.ranks.extend(guest::addresses(&round, list).map(|address| match what {
            Ranked::Agents => guest::rank_agent(self.policy, &round, address),
            Ranked::Roles => guest::rank_role(self.policy, &round, address),
            Ranked::Frameworks => guest::rank_framework(self.policy, &round, address),
        }));
        write(&mut self.memory, ranks, bytemuck::cast_slice(&self.ranks));
        Ok(())
    }

    fn filter(&mut self, offers: Span, answer: u32) -> Result<u32, Fault> {
        let (position, verdict) =
            guest::filter(self.policy, &view(self.round, &self.memory)?, offers);
        self.texts.clear();
        let record = guest::encode(&verdict, &mut self.caps, |bytes| {
            self.texts.extend(bytes);
            Span { address: (self.texts.len() - bytes.len()) as u32, len: bytes.len() as u32 }
        });
        write(&mut self.memory[..SCRATCH], 0, &self.texts);
        write(&mut self.memory, answer, bytemuck::bytes_of(&record));
        Ok(position)
    }

    fn fuel_used(&self) -> u64 {
        0
    }
}

fn view<'a>(round: Option<Round>, memory: &'a [u8]) -> Result<Round<'a>, Fault> {
    let round = round.ok_or_else(|| Fault::Host("the round has not begun".into()))?;
    Ok(round.within(Memory::new(memory)))
}

fn write(memory: &mut [u8], address: u32, bytes: &[u8]) {
    memory[address as usize..][..bytes.len()].copy_from_slice(bytes);
}
