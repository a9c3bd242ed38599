//! What the exports of [`export!`](crate::export) do. Not part of the SDK's stable interface.

pub mod describe;
#[cfg(target_arch = "wasm32")]
pub mod exports;
mod imports;

pub use imports::{log, need_all_agents};
pub use serde;
use serde::de::DeserializeOwned;

pub use crate::views::record::Memory;
use crate::{Agent, Framework, Offer, Policy, Role, Round, Verdict, abi};

/// Builds the policy from the round's settings.
pub fn configure<P: Policy + DeserializeOwned>(round: &Round) -> Result<P, String> {
    from_settings(round.settings())
}

pub(crate) fn from_settings<P: Policy + DeserializeOwned>(settings: &[u8]) -> Result<P, String> {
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

/// The rank of the agent at `address`.
#[inline]
pub fn rank_agent(policy: &impl Policy, round: &Round, address: u32) -> abi::Rank {
    policy.rank_agent(round, &Agent(round.record.follow(address))).numbers()
}

/// The rank of the role at `address`.
#[inline]
pub fn rank_role(policy: &impl Policy, round: &Round, address: u32) -> abi::Rank {
    policy.rank_role(round, &Role(round.record.follow(address))).numbers()
}

/// The rank of the framework at `address`.
#[inline]
pub fn rank_framework(policy: &impl Policy, round: &Round, address: u32) -> abi::Rank {
    policy.rank_framework(round, &Framework(round.record.follow(address))).numbers()
}

/// The addresses that a call lists.
#[inline]
pub fn addresses<'a>(round: &Round<'a>, list: abi::Span) -> impl Iterator<Item = u32> + use<'a> {
    round.record.memory.list(list)
}

/// The position and verdict of the first offer that passes; if none does, their number and the
/// last verdict.
#[inline]
pub fn filter(policy: &impl Policy, round: &Round, offers: abi::Span) -> (u32, Verdict) {
    for (position, record) in (0..).zip(round.record.each(offers)) {
        let verdict = policy.filter(round, &Offer(record));
        if verdict.is_offer() {
            return (position, verdict);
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
    record
}

/// The bytes of the manifest as an array, which is what a custom section must be.
pub const fn section<const N: usize>(manifest: &str) -> [u8; N] {
    *manifest.as_bytes().first_chunk().expect("N is the manifest's length")
}
