//! Frameworks whose tasks must start together.
//!
//! A gang is offered nothing until the agents have room for all of it. It then gets its offers in one
//! turn, and no more than it needs. The policy still says whose turn it is, and may skip any agent.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::batch::{Candidate, Cursor};
use super::tables::Tables;
use super::{Planner, rules};
use crate::guest::Fault;
use crate::{Cluster, GangBar, Quantities, Resources};

/// The gangs that take part in a round, by member.
pub(super) struct Gangs<'a> {
    all: FxHashMap<usize, Gang<'a>>,
    /// How many members, gangs or not, may still be offered anything in this stage.
    takers: usize,
}

struct Gang<'a> {
    task: &'a Quantities,
    /// The tasks that this round's offers do not yet hold.
    left: i64,
    has_begun: bool,
}

impl<'a> Gangs<'a> {
    pub fn new(cluster: &'a Cluster, tables: &mut Tables) -> Self {
        let (mut all, free) = (FxHashMap::default(), LazyCell::new(|| cluster.free()));
        let members = tables.members.iter_mut().enumerate();
        for (index, member) in members.filter(|(_, it)| it.is_gang && it.wants_offers) {
            let membership = cluster.membership(member.membership);
            member.bar = membership.gang_bar(&free);
            if let (None, Some((count, task))) = (member.bar, membership.gang()) {
                all.insert(index, Gang { task, left: count.into(), has_begun: false });
            }
        }
        Self { all, takers: 0 }
    }

    /// A gang that its guarantee held only in part goes on in the second stage.
    pub fn start_stage(&mut self, tables: &mut Tables) {
        let unfinished = self.all.iter().filter(|(_, gang)| gang.has_begun && gang.left > 0);
        unfinished.for_each(|(member, _)| tables.members[*member].bar = None);
        self.takers =
            tables.members.iter().filter(|it| it.wants_offers && it.bar.is_none()).count();
    }
}

impl Planner<'_> {
    /// Whether the rest of the stage could neither offer nor explain anything.
    #[inline]
    pub(super) fn is_everyone_served(&self) -> bool {
        self.gangs.takers == 0 && self.watched.is_empty()
    }

    /// Counts an offer towards a gang. Says no to the first, if the rest would not follow.
    pub(super) fn admit_to_gang(&mut self, member: usize, offer: &Resources) -> bool {
        let Some(gang) = self.gangs.all.get_mut(&member) else { return true };
        if !gang.has_begun && gang.left > 1 {
            let (tables, mut lacking) = (&self.tables, gang.left);
            let entry = &tables.members[member];
            let has_room = tables.agents.iter().any(|it| {
                tables.effort.add_steps(1);
                if rules::check(self.cluster, self.now, it, entry, &it.free, &tables.effort).is_ok()
                {
                    lacking = lacking.saturating_sub(it.free.quantities().times(gang.task));
                }
                lacking <= 0
            });
            if !has_room {
                self.bar(member, GangBar::NoRoom);
                return false;
            }
        }
        gang.has_begun = true;
        gang.left = gang.left.saturating_sub(offer.quantities().times(gang.task));
        if gang.left <= 0 {
            self.bar(member, GangBar::Served);
        }
        true
    }

    /// Whether it has had some of its offers, and may have more.
    #[inline]
    pub(super) fn is_partly_served(&self, member: usize) -> bool {
        let entry = &self.tables.members[member];
        entry.is_gang
            && entry.bar.is_none()
            && self.gangs.all.get(&member).is_some_and(|gang| gang.has_begun)
    }

    /// Offers a gang the other agents in their order, until it has enough.
    pub(super) fn complete_gang(&mut self, first: Candidate, order: &[u32]) -> Result<(), Fault> {
        let member = first.member as usize;
        let leaf = self.tables.members[member].node as usize;
        for &agent in order.iter().filter(|agent| **agent != first.agent) {
            if !self.is_partly_served(member) {
                break;
            }
            self.batch.clear();
            self.tables.effort.add_steps(1);
            if let Some(whole) = self.bundle_for_role(agent as usize, leaf, None)
                && let Some(bundle) =
                    self.admit(agent as usize, first.member, whole, &mut Vec::new())
            {
                let after = Cursor::default();
                self.batch.candidates.push(Candidate { agent, bundle, after, ..first });
                self.offer_first_that_passes()?;
            }
        }
        self.bar(member, GangBar::Served);
        Ok(())
    }

    /// Offers it nothing more in this stage.
    pub(super) fn bar(&mut self, member: usize, why: GangBar) {
        let bar = &mut self.tables.members[member].bar;
        self.gangs.takers -= usize::from(bar.is_none());
        bar.get_or_insert(why);
    }
}
