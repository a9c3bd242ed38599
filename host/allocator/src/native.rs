//! Runs a policy in this process, with no sandbox. For tests, debuggers, and to price the sandbox.

use std::borrow::Borrow;
use std::marker::PhantomData;

use proffer_sdk::abi::{self, Span};
use proffer_sdk::guest::{self, Memory};
use proffer_sdk::{Policy, Round};
use serde::de::DeserializeOwned;

use crate::capture::Capture;
use crate::guest::{Fault, Guest, Module, Ranked};

/// Where a verdict's texts go. It also keeps address zero unused.
const SCRATCH: usize = 16 << 10;

/// A policy with its settings already in its fields. One that calls `Round::agents` panics unless
/// every agent can be offered.
pub struct Native<P>(pub P);

/// Makes a policy from its settings for each round, as a module does.
struct Configured<P> {
    settings: String,
    policy: PhantomData<fn() -> P>,
}

/// One offer of a replayed round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplayedOffer {
    /// The agent's host name.
    pub agent: String,
    /// The framework's name.
    pub framework: String,
    /// The role that it is made in.
    pub role: String,
    /// As `cpus:2;mem:512`.
    pub resources: String,
}

/// Plans a captured round under `P` with the captured settings, and gives its offers. The hooks run
/// on this thread, where a debugger can stop in them.
///
/// # Panics
/// If the policy does, or answers with NaN, or if the bytes are no capture.
pub fn replay<P: Policy + DeserializeOwned>(capture: &[u8]) -> Vec<ReplayedOffer> {
    let Capture { input, policy, .. } =
        Capture::decode(capture).unwrap_or_else(|why| panic!("{why}"));
    let module = Configured::<P> { settings: policy.settings, policy: PhantomData };
    let plan = crate::plan(&input, &module).unwrap_or_else(|fault| panic!("{fault}"));
    let describe = |offer: &crate::Planned| ReplayedOffer {
        agent: input.cluster.agent(offer.agent).name().into(),
        framework: input.cluster.membership(offer.membership).profile.name.clone(),
        role: offer.role(&input.cluster).into(),
        resources: offer.resources.to_string(),
    };
    plan.offers.iter().map(describe).collect()
}

struct Instance<P, Held> {
    policy: Held,
    kind: PhantomData<P>,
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
        Ok(Box::new(Instance::<P, _>::new(&self.0)))
    }
}

impl<P: Policy + DeserializeOwned> Module for Configured<P> {
    fn settings(&self) -> &[u8] {
        self.settings.as_bytes()
    }

    fn instantiate(&self) -> Result<Box<dyn Guest + '_>, Fault> {
        let policy: P = proffer_sdk::testing::configure(&self.settings).map_err(Fault::Failed)?;
        Ok(Box::new(Instance::<P, _>::new(policy)))
    }

    fn needs_all_agents(&self) -> bool {
        true
    }
}

impl<P, Held> Instance<P, Held> {
    fn new(policy: Held) -> Self {
        let (ranks, caps, texts) = Default::default();
        Self {
            policy,
            kind: PhantomData,
            memory: vec![0; SCRATCH],
            round: None,
            ranks,
            caps,
            texts,
        }
    }
}

impl<P: Policy, Held: Borrow<P>> Guest for Instance<P, Held> {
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
            Ranked::Agents => guest::rank_agent(self.policy.borrow(), &round, address),
            Ranked::Roles => guest::rank_role(self.policy.borrow(), &round, address),
            Ranked::Frameworks => guest::rank_framework(self.policy.borrow(), &round, address),
        }));
        write(&mut self.memory, ranks, bytemuck::cast_slice(&self.ranks));
        Ok(())
    }

    fn filter(&mut self, offers: Span, answer: u32) -> Result<u32, Fault> {
        let (position, verdict) =
            guest::filter(self.policy.borrow(), &view(self.round, &self.memory)?, offers);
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
