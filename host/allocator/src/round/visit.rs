//! Shares out one agent: finds what each framework in turn could be offered, and asks the policy.

use proffer_sdk::{Capability, abi};

use super::arena::at;
use super::batch::{Candidate, Cursor, MAX_BATCH};
use super::effort::STEPS_PER_ENTRY;
use super::explain::Obstacle;
use super::rules::{self, Rule};
use super::terms::{OfferTerms, least};
use super::{Guaranteed, Planned, Planner, Stage};
use crate::guest::Fault;
use crate::{FrameworkKey, GangBar, Resources};

/// The capabilities without which part of a bundle is left out.
const SHARED: u32 = Capability::SharedResources.bit();
const REFINED: u32 = Capability::ReservationRefinement.bit();

impl Planner<'_> {
    pub(super) fn visit(&mut self, agent: usize, order: &[u32]) -> Result<(), Fault> {
        let (mut cursor, mut size) = (Cursor::default(), 1);
        while !self.tables.agents[agent].free.is_empty() {
            self.gather(agent, &mut cursor, size);
            if self.batch.candidates.is_empty() {
                break;
            }
            match self.offer_first_that_passes()? {
                Some(position) => {
                    let chosen = self.batch.candidates[position];
                    (cursor, size) = (chosen.after, 1);
                    if self.is_partly_served(chosen.member as usize) {
                        self.complete_gang(chosen, order)?;
                    }
                }
                None => size = (size * 4).min(MAX_BATCH),
            }
        }
        self.rank_again()
    }

    /// Asks the policy about the batch, plans the first offer that it passes, and gives its position.
    #[inline]
    pub(super) fn offer_first_that_passes(&mut self) -> Result<Option<usize>, Fault> {
        let Some((position, terms)) = self.filter_batch()? else {
            let last = self.batch.candidates[self.batch.candidates.len() - 1];
            if self.is_watched(last.member as usize) {
                self.note_skip(last)?;
            }
            return Ok(None);
        };
        self.skips = self.batch.candidates[position].skips;
        self.offer(self.batch.candidates[position], terms)?;
        Ok(Some(position))
    }

    /// Moves those who have had offers to their new places.
    #[inline]
    pub(super) fn rank_again(&mut self) -> Result<(), Fault> {
        self.order.refresh(&mut self.tables)?;
        for leaf in self.served.drain(..).filter(|leaf| !self.budget.is_owed(*leaf as usize)) {
            self.order.retire(leaf as usize, &self.tables);
        }
        Ok(())
    }

    /// See [`Planning::ask_about`](super::Planning::ask_about).
    pub(super) fn ask_about(&mut self, framework: FrameworkKey) -> Result<(), Fault> {
        self.tables.begin()?;
        let member = self.tables.members.iter().position(|it| it.framework == framework);
        let (Some(member), Some(agent)) = (member, self.tables.agents.first()) else {
            return Ok(());
        };
        let bundle = self.batch.add_bundle(Some(agent.agent.total.clone())) as u32;
        let (member, after) = (member as u32, Cursor::default());
        self.batch.candidates.push(Candidate {
            agent: 0,
            member,
            bundle,
            after,
            skips: self.skips,
        });
        self.tables.has_placement(member, 0)?;
        self.filter_batch().map(drop)
    }

    #[inline]
    fn filter_batch(&mut self) -> Result<Option<(usize, OfferTerms)>, Fault> {
        let shown = self.batch.show(&mut self.tables)?;
        self.tables.filter(shown).inspect_err(|_| self.note_failure())
    }

    #[cold]
    fn note_failure(&mut self) {
        let (failed, all) = (&mut self.tables.failed, &self.batch.candidates[..]);
        let suspects = failed.position.map_or(all, |position| &all[position..=position]);
        let shared = |part: fn(&Candidate) -> u32| {
            suspects.first().map(part).filter(|first| suspects.iter().all(|it| part(it) == *first))
        };
        (failed.member, failed.agent) = (shared(|it| it.member), shared(|it| it.agent));
    }

    /// Fills the batch with up to `size` candidates that the host has nothing against.
    #[inline]
    fn gather(&mut self, agent: usize, cursor: &mut Cursor, size: usize) {
        self.batch.clear();
        while let Some(leaf) = self.order.leaf(cursor.leaf as usize, &self.tables) {
            let from = cursor.member;
            let is_ready = from as usize != self.order.members(leaf).len()
                && self
                    .bundle_for_role(agent, leaf, self.next_watched(leaf, from))
                    .is_some_and(|bundle| self.gather_members(agent, leaf, bundle, cursor, size));
            self.tables.effort.add_steps(1 + u64::from(cursor.member - from));
            if is_ready {
                break;
            }
            *cursor = Cursor { leaf: cursor.leaf + 1, member: 0 };
        }
    }

    /// Says whether the batch is ready.
    #[inline]
    fn gather_members(
        &mut self,
        agent: usize,
        leaf: usize,
        whole: usize,
        cursor: &mut Cursor,
        size: usize,
    ) -> bool {
        let resources = self.batch.bundles[whole].resources(&self.tables.agents[agent]);
        if resources.has_shared() || resources.has_refined() || !self.watched.is_empty() {
            return self.gather_members_one_by_one(agent, leaf, whole, cursor, size);
        }
        let (index, members) = (agent as u32, self.order.members(leaf));
        let agent = &self.tables.agents[agent];
        while let Some(&member) = members.get(cursor.member as usize) {
            cursor.member += 1;
            let entry = &self.tables.members[member as usize];
            let effort = &self.tables.effort;
            if let Err(rule) = rules::check(self.cluster, self.now, agent, entry, resources, effort)
            {
                self.skips.count(rule);
                continue;
            }
            let (bundle, after, skips) = (whole as u32, *cursor, self.skips);
            self.batch.candidates.push(Candidate { agent: index, member, bundle, after, skips });
            if self.batch.candidates.len() == size {
                return true;
            }
        }
        false
    }

    /// The same, where capabilities can make the bundle differ or a member is being explained.
    #[cold]
    fn gather_members_one_by_one(
        &mut self,
        agent: usize,
        leaf: usize,
        whole: usize,
        cursor: &mut Cursor,
        size: usize,
    ) -> bool {
        let mut stripped = Vec::new();
        while let Some(&member) = self.order.members(leaf).get(cursor.member as usize) {
            cursor.member += 1;
            let Some(bundle) = self.admit(agent, member, whole, &mut stripped) else { continue };
            let candidate = Candidate {
                agent: agent as u32,
                member,
                bundle,
                after: *cursor,
                skips: self.skips,
            };
            self.batch.candidates.push(candidate);
            // Only the last candidate's reason comes back.
            if self.batch.candidates.len() == size || self.is_watched(member as usize) {
                return true;
            }
        }
        false
    }

    /// The part of its role's bundle that a member could be offered, unless the host has something
    /// against that. `stripped` has the parts made for others.
    #[inline]
    pub(super) fn admit(
        &mut self,
        agent: usize,
        member: u32,
        whole: usize,
        stripped: &mut Vec<(u32, usize)>,
    ) -> Option<u32> {
        let (member, resources) = (member as usize, self.resources_of(agent, whole));
        let needed = if resources.has_shared() { SHARED } else { 0 }
            | if resources.has_refined() { REFINED } else { 0 };
        let bundle = match needed & !self.tables.members[member].capabilities {
            0 => whole,
            lacking => self.strip(agent, whole, lacking, stripped),
        };
        if bundle != whole && self.is_watched(member) {
            let kept = self.resources_of(agent, bundle);
            let left_out = self.resources_of(agent, whole).clone() - kept;
            self.note(agent, member, Obstacle::Incapable(left_out));
        }
        if let Err(rule) = self.check(agent, member, self.resources_of(agent, bundle)) {
            self.skips.count(rule);
            self.note(agent, member, Obstacle::Ruled(rule));
            return None;
        }
        Some(bundle as u32)
    }

    /// What reservations and quota leave for a leaf, unless that is nothing. `watched` is told what
    /// they keep back.
    #[inline]
    pub(super) fn bundle_for_role(
        &mut self,
        agent: usize,
        leaf: usize,
        watched: Option<usize>,
    ) -> Option<usize> {
        let free = &self.tables.agents[agent].free;
        let is_usual =
            !free.has_reserved() && !self.budget.has_quota(leaf) && self.watched.is_empty();
        let bundle = match self.batch.usual {
            Some(usual) if is_usual => usual,
            _ if is_usual && !self.budget.has_unmet_guarantees() => self.batch.add_bundle(None),
            _ => {
                let part = self.part_for_role(agent, leaf, watched);
                self.batch.add_bundle(part)
            }
        };
        if is_usual {
            self.batch.usual = Some(bundle);
        }
        if self.resources_of(agent, bundle).is_empty() {
            self.skips.count(Rule::NothingLeft);
            return None;
        }
        Some(bundle)
    }

    /// `None` if that is all that is free.
    fn part_for_role(
        &mut self,
        agent: usize,
        leaf: usize,
        watched: Option<usize>,
    ) -> Option<Resources> {
        let (free, role) = (&self.tables.agents[agent].free, self.tables.nodes[leaf].role.path());
        self.tables.effort.add_steps(STEPS_PER_ENTRY * (1 + free.footprint().entries));
        let Some(withheld) = self.budget.withheld(self.stage, leaf, &free.unreserved_scalars())
        else {
            return Some(Resources::default());
        };
        let is_whole = withheld.by_limit.is_empty() && withheld.for_others.is_empty();
        if is_whole && !free.has_reserved() && self.watched.is_empty() {
            return None;
        }
        let open = free.open_to(role);
        if let Some(member) = watched {
            self.note_role(agent, member, &open, &withheld);
        }
        Some(open - &Resources::from(&(withheld.by_limit + &withheld.for_others)))
    }

    fn strip(
        &mut self,
        agent: usize,
        whole: usize,
        lacking: u32,
        known: &mut Vec<(u32, usize)>,
    ) -> usize {
        if let Some(&(_, bundle)) = known.iter().find(|it| it.0 == lacking) {
            return bundle;
        }
        let part = self.resources_of(agent, whole).filter(|resource| {
            (lacking & SHARED == 0 || !resource.is_shared())
                && (lacking & REFINED == 0 || resource.reservations.len() < 2)
        });
        let bundle = self.batch.add_bundle(Some(part));
        known.push((lacking, bundle));
        bundle
    }

    #[inline]
    fn resources_of(&self, agent: usize, bundle: usize) -> &Resources {
        self.batch.bundles[bundle].resources(&self.tables.agents[agent])
    }

    fn check(&self, agent: usize, member: usize, resources: &Resources) -> Result<(), Rule> {
        rules::check(
            self.cluster,
            self.now,
            &self.tables.agents[agent],
            &self.tables.members[member],
            resources,
            &self.tables.effort,
        )
    }

    /// Plans what the policy passed, on its terms.
    #[inline]
    fn offer(&mut self, chosen: Candidate, mut terms: OfferTerms) -> Result<(), Fault> {
        let agent = chosen.agent as usize;
        let (member, key) = (chosen.member as usize, self.tables.agents[agent].key);
        let (membership, leaf) =
            (self.tables.members[member].membership, self.tables.members[member].node);
        if terms.at_most_tasks.is_some() {
            terms.cap_tasks_of(self.cluster.membership(membership));
        }
        let earlier = (!self.guaranteed.is_empty())
            .then(|| self.guaranteed.get(&(key, membership)))
            .flatten();
        let free = &mut self.tables.agents[agent].free;
        let takes_all = self.batch.bundles[chosen.bundle as usize].is_all_that_is_free()
            && terms.caps.is_empty()
            && earlier.is_none()
            && !self.tables.members[member].is_gang
            && !free.has_shared();
        // Moving the usual offer saves two atomic operations, which show in a large round.
        let mut resources = match takes_all {
            true => std::mem::take(free),
            false => self.resources_of(agent, chosen.bundle as usize).clone(),
        };
        let earlier = earlier.map(|Guaranteed { position, caps }| {
            // Caps bound the sum of both stages.
            let had = &self.offers[*position].resources;
            let amounts = had.quantities();
            terms.caps.extend(caps.iter().cloned());
            terms.caps.iter_mut().for_each(|(name, cap)| *cap = (*cap - amounts.get(name)).max(0));
            resources -= &had.shared();
            *position
        });
        terms.caps.iter().for_each(|(name, cap)| resources.cap(name, *cap));
        // The framework may have declined just this smaller offer.
        if (!terms.caps.is_empty() || earlier.is_some())
            && let Err(rule) = self.check(agent, member, &resources)
        {
            let obstacle = match rule {
                Rule::NothingLeft => Obstacle::CappedToNothing { link: terms.capped_by },
                rule => Obstacle::Ruled(rule),
            };
            self.note(agent, member, obstacle);
            return Ok(());
        } else if self.tables.members[member].is_gang && !self.admit_to_gang(member, &resources) {
            self.note(agent, member, Obstacle::Ruled(Rule::Gang(GangBar::NoRoom)));
            return Ok(());
        }

        self.tables.effort.add_steps(STEPS_PER_ENTRY * resources.footprint().entries);
        self.budget.spend(self.stage, leaf as usize, &resources);
        if !takes_all {
            self.tables.agents[agent].free.take(&resources);
        }
        self.tables.enter_offer(agent, member, &resources, earlier.is_none())?;
        self.order.mark_stale(member, &self.tables);
        let OfferTerms { caps, expires_in, refusal_at_most, .. } = terms;
        if let Some(offer) = earlier.map(|position| &mut self.offers[position]) {
            offer.resources += &resources;
            offer.expires_in = least(offer.expires_in, expires_in);
            offer.refusal_at_most = least(offer.refusal_at_most, refusal_at_most);
            offer.stages = 2;
            return Ok(());
        }
        if self.stage == Stage::Guarantees {
            // The second stage passes over an agent that has nothing left.
            if !self.tables.agents[agent].free.is_empty() {
                let offer = Guaranteed { position: self.offers.len(), caps };
                self.guaranteed.insert((key, membership), offer);
            }
            self.served.push(leaf);
        }
        let framework = self.tables.members[member].framework;
        self.offers.push(Planned {
            framework,
            agent: key,
            resources,
            expires_in,
            refusal_at_most,
            membership,
            stages: 1,
        });
        Ok(())
    }

    /// Notes the policy's reason, and whether it would have passed all that is free: if so, the
    /// blame lies with whatever made the bundle smaller.
    fn note_skip(&mut self, skipped: Candidate) -> Result<(), Fault> {
        let (agent, link) = (skipped.agent as usize, self.tables.asked);
        let memory = self.tables.arena.memory_of(link);
        let reason = memory.reason(self.batch.verdict)?;
        let flags: u32 = memory.read(at!(self.batch.verdict, Verdict.flags));
        let link = (flags & abi::VERDICT_BY_RULE == 0).then_some(link);
        let mut passes_whole = false;
        if *self.resources_of(agent, skipped.bundle as usize) != self.tables.agents[agent].free {
            let shown = self.batch.show_last_with_all_that_is_free(&mut self.tables);
            passes_whole = self.tables.filter(shown)?.is_some();
        }
        self.note(agent, skipped.member as usize, Obstacle::Policy { link, reason, passes_whole });
        Ok(())
    }
}
