//! The cluster's things as the records of `docs/abi.md`.

use std::sync::Arc;

use proffer_sdk::abi::{self, Span, from_thousandths, pack_texts};
use smallvec::SmallVec;

use super::RoundInput;
use super::arena::{GuestArena, nth};
use crate::cluster::{AccountKey, Membership, Profile, Role, Share};
use crate::guest::Fault;
use crate::{Agent, Cluster, Name, Quantities};

/// Copying a framework's texts for each of its roles is quicker than a lookup, up to this size.
const MAX_COPIED_BYTES: usize = 256;

/// Past usage of more resources than this leaves out those that no agent has any more.
const MAX_FORMER_NAMES: usize = 16;

impl GuestArena<'_> {
    #[inline(always)]
    pub fn amounts(&mut self, quantities: &Quantities) -> Result<abi::Amounts, Fault> {
        self.amounts_reusing(quantities, &mut Span::default())
    }

    /// Like [`Self::amounts`], but writes the uncommon ones over `room`, which grows as needed. A
    /// round may show a million bundles, and must not keep them all.
    #[inline(always)]
    pub fn amounts_reusing(
        &mut self,
        quantities: &Quantities,
        room: &mut Span,
    ) -> Result<abi::Amounts, Fault> {
        let other = match quantities.others() {
            [] => Span::default(),
            others => self.uncommon_amounts(others, room)?,
        };
        Ok(abi::Amounts { common: quantities.common, other })
    }

    /// Without its lists, its count of agents, what is free and what each link has of its own, which
    /// the caller fills in.
    pub fn round(&mut self, input: &RoundInput) -> Result<abi::Round, Fault> {
        let cluster = &input.cluster;
        let config = &cluster.config;
        Ok(abi::Round {
            size: size_of::<abi::Round>() as u32,
            flags: if config.filter_gpu_agents { abi::ROUND_FILTERS_GPU_AGENTS } else { 0 },
            stage: abi::STAGE_EVERYONE,
            now: input.now.as_secs_f64(),
            seed: input.seed,
            interval: config.interval.as_secs_f64(),
            used: self.amounts(&cluster.used())?,
            reply: self.reserve::<abi::Reply>(1)?,
            total: self.amounts(&cluster.total)?,
            scalar_total: self.amounts(&cluster.scalar_total)?,
            minimums: self.minimums(&config.minimums)?,
            unshared_names: self
                .put(&pack_texts(config.excluded_from_shares.iter().map(|it| &**it)))?,
            ..Default::default()
        })
    }

    #[inline]
    pub fn agent(&mut self, agent: &Agent) -> Result<abi::Agent, Fault> {
        let [id, name, region, zone, attributes] =
            agent.texts.spans(self.put(&agent.texts.bytes)?.address);
        let total = self.amounts(&agent.total.quantities())?;
        let free = match agent.has_shared_gpu() {
            true => agent.offerable().quantities(),
            false => agent.free.quantities(),
        };
        let gpus = match total.common {
            [_, _, _, 0, _] => Span::default(),
            _ => self.put(&agent.free_gpus()[..])?,
        };
        let (mut maintenance, mut measured) = Default::default();
        if let Some(condition) = &agent.condition {
            maintenance = self.put(condition.maintenance.as_slice().as_flattened())?;
            measured = self.put(condition.measured.as_slice().as_flattened())?;
        }
        Ok(abi::Agent {
            maintenance,
            measured,
            size: size_of::<abi::Agent>() as u32,
            open_offers: agent.offers.len() as u32,
            key: agent.key,
            id,
            name,
            region,
            zone,
            attributes,
            total,
            gpus,
            free: self.amounts(&free)?,
            used: self.amounts(&agent.used.quantities())?,
            last_offer: agent.last_offer,
            last_release: agent.last_release,
            last_failure: agent.last_failure,
        })
    }

    /// Without its parent and frameworks. `role` is `None` for a leaf `role/.`.
    pub fn role(
        &mut self,
        cluster: &Cluster,
        role: Option<&Role>,
        share: &Share,
    ) -> Result<abi::Role, Fault> {
        let mut record = abi::Role {
            size: size_of::<abi::Role>() as u32,
            key: share.key,
            path: self.put(share.path.as_bytes())?,
            weight: role.map_or(1.0, |role| role.weight),
            allocated: self.amounts(&share.allocated.amounts)?,
            used: self.amounts(&share.used.amounts)?,
            times_offered: share.times_offered,
            last_offer: share.last_offer,
            usage: self.usage(cluster, share.account)?,
            ..Default::default()
        };
        if let Some(quota) = role.and_then(|role| role.quota.as_ref()) {
            let guarantees: Vec<_> = quota.guarantees.iter().collect();
            record.guarantees = self.named(guarantees.iter().map(|it| (&it.0, it.1)))?;
            record.limits = self.named(quota.limits.iter().map(|it| (it.0, *it.1)))?;
        }
        Ok(record)
    }

    pub fn framework(
        &mut self,
        cluster: &Cluster,
        membership: &Membership,
        role: u32,
    ) -> Result<abi::Framework, Fault> {
        let (profile, history) = (&*membership.profile, &membership.history);
        let (texts, demand) = self.profile(membership)?;
        let [id, name, principal, labels] = profile.texts.spans(texts);
        let minimums = membership.subscription.as_ref().and_then(|it| it.minimums.as_deref());
        let flag = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
        Ok(abi::Framework {
            size: size_of::<abi::Framework>() as u32,
            flags: flag(membership.wants_offers(), abi::FRAMEWORK_WANTS_OFFERS)
                | flag(minimums.is_some(), abi::FRAMEWORK_DECLARES_MINIMUMS),
            capabilities: profile.capabilities,
            role,
            key: profile.key,
            arrival: profile.arrival,
            id,
            name,
            principal,
            labels,
            minimums: self.minimums(minimums.unwrap_or_default())?,
            usage: self.shared_usage(cluster, membership.account)?,
            demand,
            used: self.amounts(&membership.used.amounts)?,
            allocated: self.amounts(&membership.allocated.amounts)?,
            times_offered: history.times_offered,
            last_offer: history.last_offer,
            offers_this_round: 0,
            open_offers: membership.open_offers,
            expired_offers: history.expired_offers,
            tasks: membership.tasks,
            declines_in_a_row: history.declines_in_a_row,
            arrived: history.arrived,
            last_launch: history.last_launch,
            last_revive: history.last_revive,
            last_expiry: history.last_expiry,
            last_decline: history.last_decline,
            declines: history.declines,
            waiting_since: history.waiting_since,
            usual_task: self.amounts(&membership.usual_task())?,
        })
    }

    /// The address of a framework's texts, and its demand.
    #[inline]
    fn profile(&mut self, membership: &Membership) -> Result<(u32, abi::Amounts), Fault> {
        let Profile { texts, demand, .. } = &*membership.profile;
        let is_large = texts.bytes.len() > MAX_COPIED_BYTES || !demand.others().is_empty();
        if is_large && let Some(written) = self.profiles.get(&membership.framework) {
            return Ok(*written);
        }
        let written = (self.put(&texts.bytes)?.address, self.amounts(demand)?);
        if is_large {
            self.profiles.insert(membership.framework, written);
        }
        Ok(written)
    }

    #[inline(never)]
    fn uncommon_amounts(
        &mut self,
        amounts: &[(Arc<str>, i64)],
        room: &mut Span,
    ) -> Result<Span, Fault> {
        let len = amounts.len() as u32;
        if len > room.len {
            let len = len.max(2 * room.len);
            *room = Span { address: self.reserve::<abi::Amount>(len as usize)?, len };
        }
        for (index, (name, thousandths)) in amounts.iter().enumerate() {
            let amount = abi::Amount { name: self.uncommon_name(name)?, thousandths: *thousandths };
            self.memory().write(nth::<abi::Amount>(room.address, index), amount);
        }
        Ok(Span { address: room.address, len })
    }

    #[inline(never)]
    fn named<'n>(
        &mut self,
        amounts: impl ExactSizeIterator<Item = (&'n Name, i64)>,
    ) -> Result<Span, Fault> {
        self.array(amounts, |arena, (name, thousandths)| {
            Ok(abi::Amount { name: arena.name(name)?, thousandths })
        })
    }

    fn minimums(&mut self, minimums: &[Quantities]) -> Result<Span, Fault> {
        self.array(minimums.iter(), Self::amounts)
    }

    fn shared_usage(&mut self, cluster: &Cluster, account: AccountKey) -> Result<Span, Fault> {
        if let Some(written) = self.accounts.get(&account) {
            return Ok(*written);
        }
        self.usage(cluster, account).inspect(|span| _ = self.accounts.insert(account, *span))
    }

    fn usage(&mut self, cluster: &Cluster, account: AccountKey) -> Result<Span, Fault> {
        let account = cluster.ledger.get(account);
        // An account remembers every name that it has used, so it would outgrow the limit on names.
        let is_short = account.averages.len() <= MAX_FORMER_NAMES;
        let shown = account.averages.iter().filter(|it| is_short || cluster.total.get(&it.0) > 0);
        let shown: SmallVec<[_; 8]> = shown.collect();
        self.array(shown.into_iter(), |arena, (name, averages)| {
            Ok(abi::Usage {
                name: arena.name(name)?,
                as_of: account.as_of,
                current: from_thousandths(account.current.get(name)),
                averages: *averages,
            })
        })
    }

    #[inline]
    fn name(&mut self, name: &Name) -> Result<Span, Fault> {
        match name.common_index() {
            Some(index) => Ok(self.common_names[index]),
            None => self.uncommon_name(name.as_str()),
        }
    }

    fn uncommon_name(&mut self, name: &str) -> Result<Span, Fault> {
        if let Some(written) = self.names.get(name) {
            return Ok(*written);
        }
        self.put(name.as_bytes()).inspect(|span| _ = self.names.insert(name.into(), *span))
    }

    #[inline]
    fn array<I, T: bytemuck::Pod>(
        &mut self,
        items: impl ExactSizeIterator<Item = I>,
        mut record: impl FnMut(&mut Self, I) -> Result<T, Fault>,
    ) -> Result<Span, Fault> {
        let span = Span { address: self.reserve::<T>(items.len())?, len: items.len() as u32 };
        for (index, item) in items.enumerate() {
            let record = record(self, item)?;
            self.memory().write(nth::<T>(span.address, index), record);
        }
        Ok(span)
    }
}
