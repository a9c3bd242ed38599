//! The records that host and module share, as `docs/abi.md` describes them.
//!
//! Not part of the SDK's stable interface: policies use the views. The *layout* is stable. A type
//! that starts with `size` may gain fields at its end; the others never change.

#![allow(missing_docs, reason = "docs/abi.md is the one description of each field")]

use bytemuck::{Pod, Zeroable};

/// The newest ABI that this crate describes.
pub const VERSION: u32 = 2;
/// The custom section that holds the manifest.
pub const MANIFEST_SECTION: &str = "proffer.manifest";
/// The names of [`Amounts::common`].
pub const COMMON_NAMES: [&str; 5] = ["cpus", "mem", "disk", "gpus", "ports"];
/// The half-lives, in seconds, of every decayed figure.
pub const HALF_LIVES: [f64; 4] = [60.0, 3_600.0, 86_400.0, 604_800.0];
/// How many numbers a rank holds.
pub const RANK_WIDTH: usize = 6;
/// How many of those a link may use. The last link of a chain gives the rest to `drf`'s rank.
pub const LINK_RANK_WIDTH: usize = 4;
/// The size of a link's state, and of the text that shows it to an operator.
pub const MAX_STATE_BYTES: usize = 1 << 20;
pub const MAX_SUMMARY_BYTES: usize = 4 << 10;
/// What `read_cell` returns for a cell that is empty or not there.
pub const NO_CELL: u32 = u32::MAX;
/// The time of something that has not happened.
pub const NEVER: f64 = f64::NEG_INFINITY;

pub const STAGE_GUARANTEES: u32 = 1;
pub const STAGE_EVERYONE: u32 = 2;

pub const ROUND_FILTERS_GPU_AGENTS: u32 = 1;
pub const ROUND_LISTS_ALL_AGENTS: u32 = 2;
pub const ROUND_LAST_LINK: u32 = 4;

pub const FRAMEWORK_WANTS_OFFERS: u32 = 1;
pub const FRAMEWORK_DECLARES_MINIMUMS: u32 = 2;

pub const VERDICT_EXPIRES: u32 = 1;
pub const VERDICT_BOUNDS_REFUSAL: u32 = 2;
pub const VERDICT_BOUNDS_TASKS: u32 = 4;
pub const VERDICT_BY_RULE: u32 = 8;

pub const RULE_MINIMUMS: u32 = 1;
pub const RULE_GPU_AGENTS: u32 = 2;

pub const REPLY_LINK: u32 = 1;
pub const REPLY_REMEMBERS: u32 = 2;
pub const REPLY_NEW_STATE: u32 = 4;

pub const EXPECT_RESOURCE: u32 = 1;
pub const EXPECT_ROLE: u32 = 2;
pub const EXPECT_ATTRIBUTE: u32 = 3;
pub const EXPECT_TABLE: u32 = 4;

/// The hooks that are asked about a list of records. Each has a bit in [`Reply::abstains`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranked {
    Agents,
    Roles,
    Frameworks,
    Placements,
    AgentClasses,
    FrameworkClasses,
    Claims,
    Victims,
}

impl Ranked {
    pub const ALL: [Self; 8] = [
        Self::Agents,
        Self::Roles,
        Self::Frameworks,
        Self::Placements,
        Self::AgentClasses,
        Self::FrameworkClasses,
        Self::Claims,
        Self::Victims,
    ];

    #[inline]
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }

    /// The size of the answer about one record: a rank, or a class.
    #[inline]
    pub const fn answer_bytes(self) -> u32 {
        match self {
            Self::AgentClasses | Self::FrameworkClasses => size_of::<u64>() as u32,
            _ => size_of::<Rank>() as u32,
        }
    }
}

pub type Rank = [f64; RANK_WIDTH];

macro_rules! layouts {
    ($($(#[$meta:meta])* struct $name:ident { $($field:ident: $type:ty,)* })*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type,)* }
    )*};
}

layouts! {
    /// `len` elements at `address`.
    struct Span {
        address: u32,
        len: u32,
    }

    /// Amounts in thousandths. `other` spans [`Amount`]s, sorted by name.
    struct Amounts {
        common: [i64; 5],
        other: Span,
    }

    struct Amount {
        name: Span,
        thousandths: i64,
    }

    struct Usage {
        name: Span,
        as_of: f64,
        current: f64,
        averages: [f64; 4],
    }

    struct Cap {
        name: Span,
        amount: f64,
    }

    struct Round {
        size: u32,
        flags: u32,
        stage: u32,
        agent_count: u32,
        now: f64,
        seed: u64,
        interval: f64,
        settings: Span,
        total: Amounts,
        scalar_total: Amounts,
        minimums: Span,
        unshared_names: Span,
        agents: Span,
        roles: Span,
        frameworks: Span,
        free: Amounts,
        used: Amounts,
        state: Span,
        reply: u32,
        placing: u32,
        waived: u32,
        reserved: u32,
    }

    struct Agent {
        size: u32,
        open_offers: u32,
        key: u64,
        id: Span,
        name: Span,
        region: Span,
        zone: Span,
        attributes: Span,
        total: Amounts,
        free: Amounts,
        used: Amounts,
        last_offer: f64,
        last_release: f64,
        last_failure: f64,
        gpus: Span,
        maintenance: Span,
        measured: Span,
    }

    struct Task {
        size: u32,
        framework: u32,
        agent: u32,
        tasks: u32,
        started: f64,
        resources: Amounts,
    }

    struct Role {
        size: u32,
        parent: u32,
        key: u64,
        path: Span,
        weight: f64,
        guarantees: Span,
        limits: Span,
        allocated: Amounts,
        used: Amounts,
        times_offered: u64,
        last_offer: f64,
        usage: Span,
        frameworks: Span,
    }

    struct Framework {
        size: u32,
        flags: u32,
        capabilities: u32,
        role: u32,
        key: u64,
        arrival: u64,
        id: Span,
        name: Span,
        principal: Span,
        labels: Span,
        minimums: Span,
        usage: Span,
        demand: Amounts,
        used: Amounts,
        allocated: Amounts,
        times_offered: u64,
        last_offer: f64,
        offers_this_round: u32,
        open_offers: u32,
        expired_offers: u32,
        tasks: u32,
        declines_in_a_row: u64,
        arrived: f64,
        last_launch: f64,
        last_revive: f64,
        last_expiry: f64,
        last_decline: f64,
        declines: [f64; 4],
        waiting_since: f64,
        usual_task: Amounts,
    }

    struct Offer {
        size: u32,
        agent: u32,
        framework: u32,
        resources: u32,
        executors: u32,
        tasks: u32,
        failures: u32,
        declines: u32,
    }

    struct Verdict {
        size: u32,
        flags: u32,
        reason: Span,
        caps: Span,
        expires_in: f64,
        refusal_at_most: f64,
        at_most_tasks: u32,
        waives: u32,
    }

    struct Reply {
        flags: u32,
        abstains: u32,
        wake_at: f64,
        state: Span,
        summary: Span,
    }

    struct Plan {
        offers: Span,
        agents: Span,
    }

    struct Count {
        tasks: u32,
        open_offers: u32,
        least: u32,
        values: u32,
    }
}

/// Thousandths as a number, rounded as Mesos rounds, so that near-ties between shares agree.
#[inline]
pub fn from_thousandths(thousandths: i64) -> f64 {
    (thousandths / 1000) as f64 + (thousandths % 1000) as f64 / 1000.0
}

/// The `key` of an id or path: 64-bit FNV-1a.
pub fn key_of(id: &str) -> u64 {
    id.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// A list of texts as the boundary carries it: each one's length, then its bytes.
pub fn pack_texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
    let mut packed = Vec::new();
    for text in texts {
        packed.extend((text.len() as u32).to_le_bytes());
        packed.extend(text.as_bytes());
    }
    packed
}
