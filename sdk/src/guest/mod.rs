//! What the exports of [`export!`](crate::export) do. Not part of the SDK's stable interface.

pub mod describe;
#[cfg(target_arch = "wasm32")]
pub mod exports;
pub(crate) mod imports;

pub use imports::{Host, Imports, log, need_all_agents};
pub use serde;
use serde::de::DeserializeOwned;

use crate::abi::{self, Ranked, Reply};
pub use crate::views::record::Memory;
use crate::{
    Agent, Framework, NextState, Offer, Plan, Policy, Rank, Role, Round, Rule, Task, Verdict,
    defaults, state,
};

/// Builds the policy from the round's settings.
pub fn configure<P: Policy + DeserializeOwned>(round: &Round) -> Result<P, String> {
    from_settings(round.settings())
}

pub(crate) fn from_settings<P: Policy + DeserializeOwned>(settings: &[u8]) -> Result<P, String> {
    state::take_is_made();
    // A struct with no fields is read from `null`, not from `{}`.
    let policy: P = match parse(settings) {
        Err(error) if settings == b"{}" => parse(b"null").map_err(|_| error)?,
        parsed => parsed?,
    };
    policy.validate().map(|()| policy)
}

fn parse<P: DeserializeOwned>(json: &[u8]) -> Result<P, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json)).map_err(
        |error| {
            let mut message = error.to_string();
            // The operator typed KEY=VALUE, so a position in the JSON would mislead.
            message.truncate(message.rfind(" at line ").unwrap_or(message.len()));
            message
        },
    )
}

/// What a policy that has just been made says of itself.
pub fn first_reply(policy: &impl Policy) -> Reply {
    let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
    let flags =
        flag(policy.is_link(), abi::REPLY_LINK) | flag(state::take_is_made(), abi::REPLY_REMEMBERS);
    Reply { flags, ..Reply::default() }
}

/// The rank of the record at `address`. A hook that has no opinion on any says so in the reply.
#[inline(always)]
pub fn rank<P: Policy>(
    policy: &P,
    round: &Round,
    what: Ranked,
    address: u32,
    reply: &mut Reply,
) -> abi::Rank {
    let record = round.record.follow(address);
    let own = match what {
        Ranked::Claims => {
            let claim = policy.claim(round, &Framework(record));
            reply.abstains |= if claim.is_unanswered::<P>() { what.bit() } else { 0 };
            return claim.numbers();
        }
        Ranked::Victims => {
            let rank = policy.rank_victim(round, &round.placing(), &Task(record));
            reply.abstains |=
                if rank.is_some_and(|it| it.is_unanswered::<P>()) { what.bit() } else { 0 };
            return Rank::new(rank.is_none()).then(rank.unwrap_or_default()).numbers();
        }
        Ranked::Agents => policy.rank_agent(round, &Agent(record)),
        Ranked::Roles => policy.rank_role(round, &Role(record)),
        Ranked::Frameworks => policy.rank_framework(round, &Framework(record)),
        _ => policy.rank_placement(round, &round.placing(), &Agent(record)),
    };
    let ends_chain = policy.is_link() && round.is_last_link && what != Ranked::Placements;
    let drf = ends_chain.then_some(|| match what {
        Ranked::Agents => defaults::rank_agent(round, &Agent(record)),
        Ranked::Roles => defaults::rank_role(round, &Role(record)),
        _ => defaults::rank_framework(round, &Framework(record)),
    });
    match drf {
        Some(drf) if own.is_unanswered::<P>() => drf(),
        None if own.is_unanswered::<P>() => {
            reply.abstains |= what.bit();
            Rank::default()
        }
        _ if policy.is_link() => own.in_chain(drf),
        _ => own,
    }
    .numbers()
}

/// The class of the record at `address`, or zero for none.
#[inline(always)]
pub fn class(policy: &impl Policy, round: &Round, what: Ranked, address: u32) -> u64 {
    let record = round.record.follow(address);
    let class = match what {
        Ranked::AgentClasses => policy.agent_class(round, &Agent(record)),
        _ => policy.framework_class(round, &Framework(record)),
    };
    class.map_or(0, |class| class.0)
}

/// The policy's verdict. The last link of a chain also applies those of Mesos's rules that no link
/// has waived.
#[inline]
pub(crate) fn verdict(policy: &impl Policy, round: &Round, offer: &Offer) -> Verdict {
    let verdict = policy.filter(round, offer);
    let Some(terms) = verdict.terms().filter(|_| policy.is_link() && round.is_last_link) else {
        return verdict;
    };
    let waived = terms.waives | round.waived();
    if waived & Rule::GpuAgents as u32 == 0 {
        let ruling = defaults::gpu_agents(round, offer);
        if !ruling.is_offer() {
            return ruling.by_rule();
        }
    }
    if waived & Rule::Minimums as u32 == 0 {
        let ruling = defaults::minimums(round, offer);
        if !ruling.is_offer() {
            return ruling.by_rule();
        }
    }
    verdict
}

/// Has the policy remember the plan at `address`. The result must last until the host has read it.
pub fn remember(
    policy: &impl Policy,
    round: &Round,
    address: u32,
    reply: &mut Reply,
    mut place: impl FnMut(&[u8]) -> abi::Span,
) -> NextState {
    let next = policy.remember(round, &Plan(round.record.follow(address)));
    if let Some(encoded) = &next.0 {
        reply.flags |= abi::REPLY_NEW_STATE;
        (reply.state, reply.summary) = (place(&encoded.bytes), place(&encoded.summary));
    }
    next
}

/// The addresses that a call lists.
#[inline]
pub fn addresses<'a>(round: &Round<'a>, list: abi::Span) -> impl Iterator<Item = u32> + use<'a> {
    round.record.memory.list(list)
}

/// The position and verdict of the first offer that passes; if none does, their number and the
/// last verdict.
#[inline]
pub fn filter(
    policy: &impl Policy,
    round: &Round,
    offers: abi::Span,
    reply: &mut Reply,
) -> (u32, Verdict) {
    for (position, record) in (0..).zip(round.record.each(offers)) {
        let verdict = verdict(policy, round, &Offer(record));
        if verdict.is_offer() {
            return (position, verdict);
        }
        if let Some(until) =
            verdict.held_until().filter(|it| reply.wake_at == 0.0 || *it < reply.wake_at)
        {
            reply.wake_at = until;
        }
        if position + 1 == offers.len {
            return (offers.len, verdict);
        }
    }
    (0, Verdict::skip(""))
}

/// A verdict as a record. `place` says where in memory the host will find some bytes, and `caps`
/// must last until it has read them.
#[inline]
pub fn encode(
    verdict: &Verdict,
    caps: &mut Vec<abi::Cap>,
    mut place: impl FnMut(&[u8]) -> abi::Span,
) -> abi::Verdict {
    let mut record = abi::Verdict { size: size_of::<abi::Verdict>() as u32, ..Default::default() };
    if let Some(reason) = verdict.reason() {
        record.reason = place(reason.as_bytes());
        record.flags = if verdict.is_by_rule() { abi::VERDICT_BY_RULE } else { 0 };
    }
    let Some(terms) = verdict.terms() else { return record };
    caps.clear();
    for (name, amount) in &terms.caps {
        caps.push(abi::Cap { name: place(name.as_bytes()), amount: *amount });
    }
    record.caps = abi::Span { len: caps.len() as u32, ..place(bytemuck::cast_slice(caps)) };
    if let Some(seconds) = terms.expires_in {
        record.flags |= abi::VERDICT_EXPIRES;
        record.expires_in = seconds;
    }
    if let Some(seconds) = terms.refusal_at_most {
        record.flags |= abi::VERDICT_BOUNDS_REFUSAL;
        record.refusal_at_most = seconds;
    }
    if let Some(count) = terms.at_most_tasks {
        record.flags |= abi::VERDICT_BOUNDS_TASKS;
        record.at_most_tasks = count;
    }
    record.waives = terms.waives;
    record
}

/// The bytes of the manifest as an array, which is what a custom section must be.
pub const fn section<const N: usize>(manifest: &str) -> [u8; N] {
    *manifest.as_bytes().first_chunk().expect("N is the manifest's length")
}
