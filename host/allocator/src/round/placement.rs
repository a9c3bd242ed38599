//! A stage turned around: the framework whose turn it is takes its best remaining agent.

use super::Planner;
use super::batch::{Candidate, Cursor, MAX_BATCH};
use super::preferences::{Head, Preferences};
use super::warnings::EXPECT_CLASSES;
use crate::GangBar;
use crate::guest::{Fault, Ranked};

/// How a framework's turn ended.
enum Turn {
    Took(Head),
    /// It is offered none of the agents that are left.
    Passed,
    /// Nor would any other framework of its role be, as reservations and quota leave it nothing.
    RoleHasNothing,
}

impl Planner<'_> {
    /// Shares out the agents, which are in the order of `rank_agent`. If that takes too much work,
    /// gives those of which it has offered nothing.
    pub(super) fn place(&mut self, order: &[u32]) -> Result<Vec<u32>, Fault> {
        let members = self.order.all_members(&self.tables);
        let mut preferences = Preferences::new(&mut self.tables, order, &members)?;
        let mut is_offered = vec![false; order.len()];
        let mut has_had_turn = vec![false; self.tables.members.len()];
        let mut heads = Vec::new();
        while preferences.unspent > 0
            && let Some((leaf, member)) = self.order.first(&self.tables)
        {
            if self.tables.effort.exceeds(self.cluster.config.round_steps, &self.tables.arena) {
                let mut links = self.tables.traits.iter();
                let link = links.position(|link| link.may_answer(Ranked::Placements));
                self.tables.lookups.expect(link.unwrap_or(0), EXPECT_CLASSES, "");
                let rest = order.iter().zip(is_offered).filter(|(_, is_offered)| !is_offered);
                return Ok(rest.map(|(agent, _)| *agent).collect());
            }
            if self.tables.members[member as usize].bar.is_some()
                && !self.is_watched(member as usize)
            {
                self.order.retire_first(leaf, 1, &self.tables);
                continue;
            }
            preferences.begin_turn(&mut self.tables, member)?;
            let saw_every_agent = !std::mem::replace(&mut has_had_turn[member as usize], true);
            match self.take_turn(&mut preferences, order, &mut heads, leaf, member)? {
                Turn::Took(head) => {
                    is_offered[head.position as usize] = true;
                    if self.tables.agents[order[head.position as usize] as usize].free.is_empty() {
                        preferences.spend(head);
                    }
                    // A gang keeps its turn.
                    if !self.is_partly_served(member as usize) {
                        self.rank_again()?;
                    }
                }
                _ if self.is_partly_served(member as usize) => {
                    self.bar(member as usize, GangBar::Served);
                    self.rank_again()?;
                }
                Turn::RoleHasNothing if saw_every_agent && self.watched.is_empty() => {
                    self.order.retire_first(leaf, self.order.members(leaf).len(), &self.tables);
                }
                _ => self.order.retire_first(leaf, 1, &self.tables),
            }
        }
        Ok(Vec::new())
    }

    /// `heads` is room for those of one batch.
    #[inline]
    fn take_turn(
        &mut self,
        preferences: &mut Preferences,
        order: &[u32],
        heads: &mut Vec<Head>,
        leaf: usize,
        member: u32,
    ) -> Result<Turn, Fault> {
        let watched = Some(member as usize).filter(|member| self.is_watched(*member));
        let (mut size, mut outcome) = (1, Turn::RoleHasNothing);
        loop {
            self.batch.clear();
            heads.clear();
            while heads.len() < size
                && let Some(head) = preferences.pop(&mut self.tables, member)
            {
                let agent = order[head.position as usize];
                self.tables.effort.add_steps(2);
                self.batch.usual = None;
                let Some(whole) = self.bundle_for_role(agent as usize, leaf, watched) else {
                    continue;
                };
                outcome = Turn::Passed;
                if let Some(bundle) = self.admit(agent as usize, member, whole, &mut Vec::new()) {
                    let after = Cursor::default();
                    self.batch.candidates.push(Candidate {
                        agent,
                        member,
                        bundle,
                        after,
                        skips: self.skips,
                    });
                    heads.push(head);
                }
            }
            if heads.is_empty() {
                return Ok(outcome);
            }
            match self.offer_first_that_passes()? {
                Some(position) => {
                    preferences.put_back(member, &heads[position + 1..]);
                    return Ok(Turn::Took(heads[position]));
                }
                // Only the last candidate's reason comes back.
                None if watched.is_some() => {}
                None => size = (size * 4).min(MAX_BATCH),
            }
        }
    }
}
