//! Shares out one agent: finds what each framework in turn could be offered, and asks the policy.

use proffer_sdk::Capability;
use proffer_sdk::abi::{self, Span};

use super::answers::Terms;
use super::board::{Board, at, nth};
use super::explain::Obstacle;
use super::{Guaranteed, Planned, Planner, Stage};
use crate::Resources;
use crate::cluster::Standing;
use crate::guest::Fault;

/// Most often the first candidate passes, so batches start at one and grow to this.
const MAX_BATCH: usize = 64;

/// The capabilities without which part of a bundle is left out.
const SHARED: u32 = Capability::SharedResources.bit();
const REFINED: u32 = Capability::ReservationRefinement.bit();

/// The candidates of one call to `filter`.
pub(super) struct Batch {
    candidates: Vec<Candidate>,
    bundles: Vec<Bundle>,
    /// The bundle of any role that has no quota, on an agent that has no reservations.
    usual: Option<usize>,
    fresh_ranks: Vec<(u32, abi::Rank)>,
    /// In the module's memory: room for the offers and their amounts, a list of them, a verdict.
    offers: u32,
    amounts: u32,
    list: u32,
    verdict: u32,
    /// For each candidate, room for its uncommon resources.
    room: [Span; MAX_BATCH],
}

#[derive(Clone, Copy)]
struct Candidate {
    member: u32,
    bundle: u32,
    /// Where to go on from if this one is made an offer.
    after: Cursor,
}

/// A place in the order: which leaf, and which of its members.
#[derive(Clone, Copy, Default)]
struct Cursor {
    leaf: u32,
    member: u32,
}

/// What some candidates of a batch would be offered.
struct Bundle {
    /// `None` for all that is free, which is not copied until it is offered.
    part: Option<Resources>,
    /// Of its amounts in the module's memory, once they are there.
    address: Option<u32>,
}

impl Batch {
    pub fn new(board: &mut Board) -> Result<Self, Fault> {
        let offers = board.reserve::<abi::Offer>(MAX_BATCH)?;
        Ok(Self {
            candidates: Vec::with_capacity(MAX_BATCH),
            bundles: Vec::new(),
            usual: None,
            fresh_ranks: Vec::new(),
            room: [Span::default(); MAX_BATCH],
            offers,
            amounts: board.reserve::<abi::Amounts>(MAX_BATCH)?,
            list: board.list::<abi::Offer>(offers, MAX_BATCH)?.address,
            verdict: board.reserve::<abi::Verdict>(1)?,
        })
    }

    #[inline]
    fn add_bundle(&mut self, part: Option<Resources>) -> usize {
        self.bundles.push(Bundle { part, address: None });
        self.bundles.len() - 1
    }
}

impl Planner<'_> {
    pub(super) fn visit(&mut self, site: usize) -> Result<(), Fault> {
        let (mut cursor, mut size) = (Cursor::default(), 1);
        while !self.tables.sites[site].free.is_empty() {
            self.gather(site, &mut cursor, size)?;
            let Some(&last) = self.batch.candidates.last() else { break };
            let offers = Span { address: self.batch.list, len: self.batch.candidates.len() as u32 };
            match self.tables.filter(offers, self.batch.verdict)? {
                Some(position) => {
                    let chosen = self.batch.candidates[position];
                    let terms = self.tables.board.memory().terms(self.batch.verdict)?;
                    self.offer(site, chosen, terms)?;
                    (cursor, size) = (chosen.after, 1);
                }
                None if self.is_watched(last.member as usize) => self.note_skip(site, last)?,
                None => size = (size * 4).min(MAX_BATCH),
            }
        }
        self.order.refresh(&mut self.tables, &mut self.batch.fresh_ranks)?;
        for leaf in self.served.drain(..).filter(|leaf| !self.budget.is_owed(*leaf as usize)) {
            self.order.retire(leaf as usize, &self.tables);
        }
        Ok(())
    }

    /// Fills the batch with up to `size` candidates that the host has nothing against.
    #[inline]
    fn gather(&mut self, site: usize, cursor: &mut Cursor, size: usize) -> Result<(), Fault> {
        self.batch.candidates.clear();
        self.batch.bundles.clear();
        self.batch.usual = None;
        while let Some(leaf) = self.order.leaf(cursor.leaf as usize, &self.tables) {
            if cursor.member as usize != self.order.members(leaf).len()
                && let Some(bundle) = self.bundle_for_role(site, leaf, cursor.member)
                && self.gather_members(site, leaf, bundle, cursor, size)?
            {
                break;
            }
            *cursor = Cursor { leaf: cursor.leaf + 1, member: 0 };
        }
        Ok(())
    }

    /// Says whether the batch is ready.
    #[inline]
    fn gather_members(
        &mut self,
        site: usize,
        leaf: usize,
        whole: usize,
        cursor: &mut Cursor,
        size: usize,
    ) -> Result<bool, Fault> {
        let resources = self.resources_of(site, whole);
        let needed = if resources.has_shared() { SHARED } else { 0 }
            | if resources.has_refined() { REFINED } else { 0 };
        let mut stripped = Vec::new();
        while let Some(&member) = self.order.members(leaf).get(cursor.member as usize) {
            cursor.member += 1;
            let bundle = match needed & !self.tables.members[member as usize].capabilities {
                0 => whole,
                lacking => self.strip(site, whole, lacking, &mut stripped),
            };
            let candidate = Candidate { member, bundle: bundle as u32, after: *cursor };
            let is_watched = self.is_watched(member as usize);
            if is_watched && bundle != whole {
                let kept = self.resources_of(site, bundle);
                let left_out = self.resources_of(site, whole).clone() - kept;
                self.note(site, member as usize, Obstacle::Incapable(left_out));
            }
            match self.check(site, member as usize, self.resources_of(site, bundle)) {
                Ok(standing) => self.add_candidate(site, candidate, standing)?,
                Err(obstacle) => {
                    self.note(site, member as usize, obstacle);
                    continue;
                }
            }
            // Only the last candidate's reason comes back.
            if self.batch.candidates.len() == size || is_watched {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What reservations and quota leave for a leaf, unless that is nothing.
    #[inline]
    fn bundle_for_role(&mut self, site: usize, leaf: usize, from: u32) -> Option<usize> {
        let free = &self.tables.sites[site].free;
        let is_usual =
            !free.has_reserved() && !self.budget.has_quota(leaf) && self.watched.is_none();
        let bundle = match self.batch.usual {
            Some(usual) if is_usual => usual,
            _ if is_usual && !self.budget.has_unmet_guarantees() => self.batch.add_bundle(None),
            _ => {
                let part = self.part_for_role(site, leaf, from);
                self.batch.add_bundle(Some(part))
            }
        };
        if is_usual {
            self.batch.usual = Some(bundle);
        }
        (!self.resources_of(site, bundle).is_empty()).then_some(bundle)
    }

    fn part_for_role(&mut self, site: usize, leaf: usize, from: u32) -> Resources {
        let (free, role) = (&self.tables.sites[site].free, self.tables.nodes[leaf].role.path());
        let Some(withheld) = self.budget.withheld(self.stage, leaf, &free.unreserved_scalars())
        else {
            return Resources::default();
        };
        let open = free.open_to(role);
        if self.watched.is_some() {
            self.note_role(site, leaf, from, &open, &withheld);
        }
        open - &Resources::from(&(withheld.by_limit + &withheld.for_others))
    }

    fn strip(
        &mut self,
        site: usize,
        whole: usize,
        lacking: u32,
        known: &mut Vec<(u32, usize)>,
    ) -> usize {
        if let Some(&(_, bundle)) = known.iter().find(|it| it.0 == lacking) {
            return bundle;
        }
        let part = self.resources_of(site, whole).filter(|resource| {
            (lacking & SHARED == 0 || !resource.is_shared())
                && (lacking & REFINED == 0 || resource.reservations.len() < 2)
        });
        let bundle = self.batch.add_bundle(Some(part));
        known.push((lacking, bundle));
        bundle
    }

    #[inline]
    fn resources_of(&self, site: usize, bundle: usize) -> &Resources {
        self.batch.bundles[bundle].part.as_ref().unwrap_or(&self.tables.sites[site].free)
    }

    #[inline]
    fn add_candidate(
        &mut self,
        site: usize,
        candidate: Candidate,
        counts: [u32; 4],
    ) -> Result<(), Fault> {
        let (position, agent) = (self.batch.candidates.len(), self.tables.sites[site].address);
        let (board, bundle) =
            (&mut self.tables.board, &mut self.batch.bundles[candidate.bundle as usize]);
        let resources = match (&bundle.part, bundle.address) {
            (None, _) => at!(agent, Agent.free),
            (_, Some(address)) => address,
            (Some(part), None) => {
                let address = nth::<abi::Amounts>(self.batch.amounts, position);
                let amounts =
                    board.amounts_reusing(&part.quantities(), &mut self.batch.room[position])?;
                board.memory().write(address, amounts);
                *bundle.address.insert(address)
            }
        };
        let [executors, tasks, failures, declines] = counts;
        let offer = abi::Offer {
            size: size_of::<abi::Offer>() as u32,
            agent,
            framework: self.tables.members[candidate.member as usize].address,
            resources,
            executors,
            tasks,
            failures,
            declines,
        };
        board.memory().write(nth::<abi::Offer>(self.batch.offers, position), offer);
        self.batch.candidates.push(candidate);
        Ok(())
    }

    /// The host's own rules. Gives the member's history on the agent if they allow the offer.
    #[inline]
    fn check(
        &self,
        site: usize,
        member: usize,
        resources: &Resources,
    ) -> Result<[u32; 4], Obstacle> {
        let (site, member) = (&self.tables.sites[site], &self.tables.members[member]);
        if member.has_constraints {
            let subscription = self.cluster.seat(member.seat).subscription.as_ref();
            if subscription.is_some_and(|it| !it.constraints.admit(&site.agent.spec)) {
                return Err(Obstacle::Constraints);
            }
        }
        if site.is_remote && member.capabilities & Capability::RegionAware.bit() == 0 {
            return Err(Obstacle::Remote);
        }
        if resources.is_empty() {
            return Err(Obstacle::NothingLeft);
        }
        match site.has_standings.then(|| site.agent.standings.get(&member.seat)).flatten() {
            Some(standing @ &Standing { executors, tasks, failures, declines, .. }) => {
                match standing.blocks(resources, self.now) {
                    Some(until) => Err(Obstacle::Filter(until)),
                    None => Ok([executors, tasks, failures, declines]),
                }
            }
            None => Ok([0; 4]),
        }
    }

    /// Plans what the policy passed, on its terms.
    #[inline]
    fn offer(&mut self, site: usize, chosen: Candidate, mut terms: Terms) -> Result<(), Fault> {
        let (member, agent) = (chosen.member as usize, self.tables.sites[site].key);
        let (seat, leaf) = (self.tables.members[member].seat, self.tables.members[member].node);
        let mut resources = self.resources_of(site, chosen.bundle as usize).clone();
        let earlier =
            (!self.guaranteed.is_empty()).then(|| self.guaranteed.get(&(agent, seat))).flatten();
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
            && let Err(obstacle) = self.check(site, member, &resources)
        {
            let is_empty = matches!(obstacle, Obstacle::NothingLeft);
            self.note(site, member, if is_empty { Obstacle::CappedToNothing } else { obstacle });
            return Ok(());
        }

        self.budget.spend(self.stage, leaf as usize, &resources.unreserved_scalars());
        self.tables.enter_offer(site, member, &resources, earlier.is_none())?;
        self.order.mark_stale(member, &self.tables);
        let Terms { caps, expires_in, refusal_at_most } = terms;
        if let Some(offer) = earlier.map(|position| &mut self.offers[position]) {
            offer.resources += &resources;
            offer.expires_in = offer.expires_in.into_iter().chain(expires_in).min();
            offer.refusal_at_most = offer.refusal_at_most.into_iter().chain(refusal_at_most).min();
            offer.stages = 2;
            return Ok(());
        }
        if self.stage == Stage::Guarantees {
            self.guaranteed.insert((agent, seat), Guaranteed { position: self.offers.len(), caps });
            self.served.push(leaf);
        }
        let framework = self.tables.members[member].framework;
        self.offers.push(Planned {
            framework,
            agent,
            resources,
            expires_in,
            refusal_at_most,
            seat,
            stages: 1,
        });
        Ok(())
    }

    /// Notes the policy's reason, and whether it would have passed all that is free: if so, the
    /// blame lies with whatever made the bundle smaller.
    fn note_skip(&mut self, site: usize, skipped: Candidate) -> Result<(), Fault> {
        let reason = self.tables.board.memory().reason(self.batch.verdict)?;
        let mut passes_whole = false;
        if *self.resources_of(site, skipped.bundle as usize) != self.tables.sites[site].free {
            let position = self.batch.candidates.len() - 1;
            let offer = nth::<abi::Offer>(self.batch.offers, position);
            let free = at!(self.tables.sites[site].address, Agent.free);
            self.tables.board.memory().write(at!(offer, Offer.resources), free);
            let offers = Span { address: nth::<u32>(self.batch.list, position), len: 1 };
            passes_whole = self.tables.filter(offers, self.batch.verdict)?.is_some();
        }
        self.note(site, skipped.member as usize, Obstacle::Policy { reason, passes_whole });
        Ok(())
    }
}
