//! Runs a policy in this process, with no sandbox. For tests, debuggers, and to price the sandbox.

use std::any::type_name;
use std::borrow::Borrow;
use std::marker::PhantomData;
use std::rc::Rc;

use proffer_sdk::abi::{self, Span};
use proffer_sdk::guest::{self, Imports, Memory};
use proffer_sdk::{Policy, Round};
use serde::de::DeserializeOwned;

use crate::capture::{Capture, CapturedLink};
use crate::guest::{Fault, Guest, Host, Link, Module, Ranked};
use crate::{Planning, PolicyState};

/// Where a verdict's texts go. It also keeps address zero unused.
const SCRATCH: usize = 16 << 10;

/// A policy with its settings already in its fields. One that calls `Round::agents` panics unless
/// every agent can be offered.
pub struct Native<P>(pub P);

/// Makes a policy from its settings for each round, as a module does. One with a state needs that.
pub struct Configured<P> {
    settings: String,
    policy: PhantomData<fn() -> P>,
}

impl<P> Configured<P> {
    /// `settings` is a JSON object.
    pub fn new(settings: &str) -> Self {
        Self { settings: settings.into(), policy: PhantomData }
    }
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
/// on this thread, where a debugger can stop in them. Of a chain, `P` takes the place of the link of
/// its crate's name, and decides alone.
///
/// # Panics
/// If the policy does, or answers with NaN, or if the bytes are no capture.
pub fn replay<P: Policy + DeserializeOwned>(capture: &[u8]) -> Vec<ReplayedOffer> {
    let Capture { input, policy, .. } =
        Capture::decode(capture).unwrap_or_else(|why| panic!("{why}"));
    let named = |link: &&CapturedLink| type_name::<P>().starts_with(&link.name.replace('-', "_"));
    let link = policy.links.iter().filter(named).max_by_key(|link| link.name.len());
    let link = link.unwrap_or(&policy.links[0]);
    let module = Configured::<P>::new(&link.settings);
    let state = PolicyState { links: vec![link.state()], ..PolicyState::default() };
    let planning = Planning::new(&input, &module).remembering(&state);
    let plan = planning.plan_or_pinpoint().unwrap_or_else(|fault| panic!("{fault}"));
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
    begun: Option<(Round<'static>, Rc<dyn Host>)>,
    reply: abi::Reply,
    answers: Vec<u8>,
    caps: Vec<abi::Cap>,
}

impl<P: Policy + Send + Sync> Module for Native<P> {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        Ok(Instance::<P, _>::link(&self.0, b"{}"))
    }
}

impl<P: Policy + DeserializeOwned> Module for Configured<P> {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        let policy: P = proffer_sdk::testing::configure(&self.settings).map_err(Fault::Failed)?;
        Ok(Instance::<P, _>::link(policy, self.settings.as_bytes()))
    }

    fn needs_all_agents(&self) -> bool {
        true
    }
}

impl<'a, P: Policy + 'a, Held: Borrow<P> + 'a> Instance<P, Held> {
    fn link(policy: Held, settings: &'a [u8]) -> Vec<Link<'a>> {
        let reply = guest::first_reply(policy.borrow());
        let (kind, begun, answers, caps) = Default::default();
        let instance = Self { policy, kind, memory: vec![0; SCRATCH], begun, reply, answers, caps };
        let name = type_name::<P>().rsplit("::").next().unwrap_or_default();
        vec![Link { name, settings, guest: Box::new(instance) }]
    }

    /// Runs a hook, which may add to `answers`, and then shows the host the reply.
    #[inline]
    fn call<T>(
        &mut self,
        hook: impl FnOnce(&P, &Round, &mut abi::Reply, &mut Vec<u8>, &mut Vec<abi::Cap>) -> T,
    ) -> Result<T, Fault> {
        let begun = self.begun.as_ref();
        let (round, host) = begun.ok_or_else(|| Fault::Host("the round has not begun".into()))?;
        let round = round.within(Memory::new(&self.memory), Imports(Some(&**host)));
        self.answers.clear();
        let Self { policy, reply, answers, caps, .. } = self;
        let result = hook((*policy).borrow(), &round, reply, answers, caps);
        let address = round.reply();
        write(&mut self.memory, address, bytemuck::bytes_of(&self.reply));
        Ok(result)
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

    fn begin(&mut self, round: u32, _: usize, host: Rc<dyn Host>) -> Result<u32, Fault> {
        let round = Round::at(Memory::new(&self.memory), Imports(None), round);
        self.begun = Some((round.within(Memory::new(&[]), Imports(None)), host));
        self.call(|_, _, _, _, _| 0)
    }

    fn allow_reading(&mut self, _: u64) {}

    fn rank(&mut self, what: Ranked, list: Span, room: u32) -> Result<(), Fault> {
        self.call(|policy, round, reply, answers, _| {
            for address in guest::addresses(round, list) {
                if matches!(what, Ranked::AgentClasses | Ranked::FrameworkClasses) {
                    answers.extend(guest::class(policy, round, what, address).to_le_bytes());
                } else {
                    let rank = guest::rank(policy, round, what, address, reply);
                    answers.extend_from_slice(bytemuck::bytes_of(&rank));
                }
            }
        })?;
        write(&mut self.memory, room, &self.answers);
        Ok(())
    }

    fn filter(&mut self, offers: Span, answer: u32) -> Result<u32, Fault> {
        let (position, record) = self.call(|policy, round, reply, texts, caps| {
            let (position, verdict) = guest::filter(policy, round, offers, reply);
            (position, guest::encode(&verdict, caps, |bytes| place(texts, 0, bytes)))
        })?;
        write(&mut self.memory[..SCRATCH], 0, &self.answers);
        write(&mut self.memory, answer, bytemuck::bytes_of(&record));
        Ok(position)
    }

    fn remember(&mut self, plan: u32, _: u32) -> Result<(), Fault> {
        let end = self.memory.len();
        let _ = self.call(|policy, round, reply, state, _| {
            guest::remember(policy, round, plan, reply, |bytes| place(state, end, bytes))
        })?;
        self.memory.append(&mut self.answers);
        Ok(())
    }

    fn fuel_used(&self) -> u64 {
        0
    }
}

/// Adds bytes to some that will lie at `start`.
fn place(placed: &mut Vec<u8>, start: usize, bytes: &[u8]) -> Span {
    placed.extend(bytes);
    Span { address: (start + placed.len() - bytes.len()) as u32, len: bytes.len() as u32 }
}

fn write(memory: &mut [u8], address: u32, bytes: &[u8]) {
    memory[address as usize..][..bytes.len()].copy_from_slice(bytes);
}
