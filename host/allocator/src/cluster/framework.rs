use std::borrow::Cow;
use std::sync::Arc;

use proffer_sdk::abi::{HALF_LIVES, NEVER, key_of, pack_texts};
use smallvec::SmallVec;

use super::usage::decay;
use super::{AccountKey, FrameworkKey, MembershipKey, RoleKey, Tally, Texts};
use crate::{FrameworkSpec, Quantities, Resources, RoleSpec};

/// The label in which a framework says that it needs so many of its first minimum, all at once.
pub const GANG_LABEL: &str = "proffer.gang";

/// Why a gang is offered nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangBar {
    /// It has the offers that it can get.
    Served,
    /// The agents have no room for all of it.
    NoRoom,
}

#[derive(Clone, Debug)]
pub(crate) struct Framework {
    pub profile: Arc<Profile>,
    pub memberships: SmallVec<[MembershipKey; 1]>,
    /// It has left, and is kept only until what it ran is released.
    pub has_left: bool,
    pub is_active: bool,
}

/// What a framework says of itself, the same in each of its roles.
#[derive(Clone, Debug)]
pub(crate) struct Profile {
    pub id: Arc<str>,
    pub name: String,
    pub key: u64,
    pub arrival: u64,
    pub capabilities: u32,
    /// Whose account its usage goes to.
    pub payer: Arc<str>,
    /// Id, name, principal and labels.
    pub texts: Texts<4>,
    /// The sum of its latest REQUEST.
    pub demand: Quantities,
    /// The number in its [`GANG_LABEL`], or zero.
    pub gang: u32,
}

/// A framework in one role: the unit that is ranked, offered to and charged.
#[derive(Clone, Debug)]
pub(crate) struct Membership {
    pub framework: FrameworkKey,
    pub role: RoleKey,
    pub account: AccountKey,
    pub profile: Arc<Profile>,
    /// `None` once it has left the role, where its tasks may still run.
    pub subscription: Option<Arc<RoleSpec>>,
    pub is_active: bool,
    pub is_suppressed: bool,
    pub allocated: Tally,
    pub used: Tally,
    pub open_offers: u32,
    pub tasks: u32,
    pub executors: u32,
    pub history: History,
    pub usual_task: UsualTask,
    /// The cluster's version when its framework last described itself.
    pub described_in: u64,
}

/// The size that most of a framework's latest tasks have had, by Boyer and Moore's majority vote.
#[derive(Clone, Debug, Default)]
pub(crate) struct UsualTask {
    pub size: Quantities,
    votes: u8,
}

/// Times are in seconds.
#[derive(Clone, Debug)]
pub(crate) struct History {
    pub times_offered: u64,
    pub expired_offers: u32,
    pub declines_in_a_row: u64,
    pub arrived: f64,
    /// When it began to want offers for its present work.
    pub waiting_since: f64,
    pub last_offer: f64,
    pub last_launch: f64,
    pub last_revive: f64,
    pub last_expiry: f64,
    pub last_decline: f64,
    /// As of `last_decline`.
    pub declines: [f64; HALF_LIVES.len()],
}

impl Profile {
    pub fn new(spec: &FrameworkSpec, arrival: u64, demand: Quantities) -> Self {
        let labels = pack_texts(spec.labels.iter().flat_map(|(key, value)| [&**key, value]));
        let principal = spec.principal.as_deref();
        let [id, name, shown] = [&*spec.id, &spec.name, principal.unwrap_or("")].map(str::as_bytes);
        Self {
            id: spec.id.as_str().into(),
            name: spec.name.clone(),
            key: key_of(&spec.id),
            arrival,
            capabilities: spec.capabilities,
            payer: principal.unwrap_or(&spec.user).into(),
            texts: Texts::new([id, name, shown, &labels]),
            demand,
            gang: Self::gang_in(&labels),
        }
    }

    /// From packed labels, which is how a capture has them.
    pub fn gang_in(mut labels: &[u8]) -> u32 {
        let mut text = || {
            let (len, rest) = labels.split_first_chunk()?;
            labels = rest;
            labels.split_off(..u32::from_le_bytes(*len) as usize)
        };
        let mut pairs = std::iter::from_fn(|| text().zip(text()));
        let value = pairs.find(|(key, _)| *key == GANG_LABEL.as_bytes());
        value.and_then(|(_, it)| str::from_utf8(it).ok()?.parse().ok()).unwrap_or(0)
    }
}

impl Membership {
    #[inline]
    pub fn wants_offers(&self) -> bool {
        self.subscription.is_some() && self.is_active && !self.is_suppressed
    }

    /// The first of the smallest offers that it has said it can use.
    #[inline]
    pub fn first_minimum(&self) -> Option<&Quantities> {
        self.subscription.as_ref()?.minimums.as_ref()?.first()
    }

    /// How many tasks must start together, and what each needs.
    #[inline]
    pub fn gang(&self) -> Option<(u32, &Quantities)> {
        (self.profile.gang > 0).then(|| Some((self.profile.gang, self.first_minimum()?)))?
    }

    /// What keeps a gang from any offer, however the cluster's `free` resources lie.
    pub fn gang_bar(&self, free: &Quantities) -> Option<GangBar> {
        let (count, task) = self.gang()?;
        match self.open_offers {
            0 => (free.times(task) < count.into()).then_some(GangBar::NoRoom),
            _ => Some(GangBar::Served),
        }
    }

    /// Until its first launch, that is its declared minimum.
    #[inline]
    pub fn usual_task(&self) -> Cow<'_, Quantities> {
        match self.first_minimum() {
            Some(minimum) if self.usual_task.size.is_empty() => Cow::Owned(task_size(minimum)),
            _ => Cow::Borrowed(&self.usual_task.size),
        }
    }

    pub fn is_vacant(&self) -> bool {
        self.subscription.is_none() && [self.open_offers, self.tasks, self.executors] == [0; 3]
    }
}

impl UsualTask {
    /// A new size takes over after at most this many launches.
    const MAX_VOTES: u8 = 4;

    pub fn count(&mut self, task: &Resources) {
        let size = task_size(&task.scalars());
        if size == self.size {
            self.votes = Self::MAX_VOTES.min(self.votes + 1);
        } else if self.votes > 1 {
            self.votes -= 1;
        } else {
            *self = Self { size, votes: 1 };
        }
    }
}

/// Without disk and ports, which hold volumes and fixed ports that no cut may take away.
fn task_size(amounts: &Quantities) -> Quantities {
    let mut size = amounts.clone();
    ["disk", "ports"].into_iter().for_each(|name| size.set(&name.into(), 0));
    size
}

impl History {
    pub fn new(now: f64) -> Self {
        Self {
            times_offered: 0,
            expired_offers: 0,
            declines_in_a_row: 0,
            arrived: now,
            waiting_since: now,
            last_offer: NEVER,
            last_launch: NEVER,
            last_revive: NEVER,
            last_expiry: NEVER,
            last_decline: NEVER,
            declines: Default::default(),
        }
    }

    pub fn decline(&mut self, now: f64) {
        if now > self.last_decline {
            for (declines, remaining) in
                self.declines.iter_mut().zip(decay(now - self.last_decline))
            {
                *declines *= remaining;
            }
            self.last_decline = now;
        }
        self.declines = self.declines.map(|declines| declines + 1.0);
        self.declines_in_a_row += 1;
    }
}
