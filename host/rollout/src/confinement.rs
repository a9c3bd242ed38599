//! Finds the few frameworks or agents that a fault is confined to.
//!
//! A fault is confined if it vanishes once they are left out of the round. That is tried by planning
//! again in fresh instances, a bounded number of times.

use std::collections::BTreeSet;

use proffer_allocator::guest::{Fault, Ranked};
use proffer_allocator::{Hook, Plan, Planning, RoundFault, Subject};

/// How many frameworks and agents may be set aside at once.
pub const MAX_SET_ASIDE: usize = 8;

/// What one search may spend, since nothing is offered meanwhile. The fuel is a few seconds' worth.
const MAX_ATTEMPTS: u32 = 100;
const MAX_FUEL: u64 = 8_000_000_000;

/// On how many other agents a framework must fault too, to clear the one in question.
const CONTROL_AGENTS: usize = 3;

/// Whom to suspect of a fault.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Suspicion {
    /// What the policy was asked about: the framework, if the question names one.
    AskedFramework,
    /// The same, but the agent first.
    AskedAgent,
    /// One that the policy looked at while it answered about another.
    OtherFramework,
    OtherAgent,
}

/// Each cause with its fault, and the plan without them.
struct Finding {
    causes: Vec<(Subject, RoundFault)>,
    plan: Plan,
}

pub(crate) struct Search<'a> {
    planning: Planning<'a>,
    /// Those that were left out when the fault came.
    known: &'a BTreeSet<Subject>,
    attempts: u32,
    fuel: u64,
}

impl<'a> Search<'a> {
    pub fn new(planning: Planning<'a>, known: &'a BTreeSet<Subject>) -> Self {
        Self { planning: planning.muted(), known, attempts: 0, fuel: 0 }
    }

    /// Who else must be left out for the round to have a plan, or `None` if the fault is not confined.
    ///
    /// Several answers may hold. The best leaves the policy the most offers to make, and then
    /// blames the fewest. In doubt a framework is blamed, so that no tenant takes agents from others.
    pub fn find_causes(mut self, fault: &RoundFault) -> Option<Vec<(Subject, RoundFault)>> {
        use Suspicion::*;
        let mut best: Option<Finding> = None;
        let merit = |it: &Finding| (it.plan.offers.len(), MAX_SET_ASIDE - it.causes.len());
        for suspicion in [AskedFramework, AskedAgent, OtherFramework, OtherAgent] {
            let Some(finding) = self.follow(suspicion, fault) else { continue };
            if finding.is_conclusive(fault) {
                return Some(finding.causes);
            }
            if best.as_ref().is_none_or(|best| merit(&finding) > merit(best)) {
                best = Some(finding);
            }
        }
        best.map(|finding| finding.causes)
    }

    /// Leaves out one suspect after another, until no fault is left.
    fn follow(&mut self, suspicion: Suspicion, first: &RoundFault) -> Option<Finding> {
        let (mut left_out, mut causes, mut fault) = (self.known.clone(), Vec::new(), first.clone());
        while left_out.len() < MAX_SET_ASIDE && may_be_confined(&fault) {
            let suspect = self.suspect(suspicion, &fault, &left_out)?;
            left_out.insert(suspect);
            // With no agent left, any fault would vanish.
            let mut agents = self.planning.input().cluster.agents();
            agents.find(|(key, _)| !left_out.contains(&Subject::Agent(*key)))?;
            causes.push((suspect, fault));
            fault = match self.attempt(&left_out)? {
                Ok(plan) => return Some(Finding { causes, plan }),
                Err(fault) => {
                    self.fuel += fault.fuel;
                    self.planning.leaving_out(&left_out).pinpoint(fault)
                }
            };
        }
        None
    }

    fn suspect(
        &mut self,
        suspicion: Suspicion,
        fault: &RoundFault,
        left_out: &BTreeSet<Subject>,
    ) -> Option<Subject> {
        let cluster = &self.planning.input().cluster;
        let [framework, agent] =
            [&fault.framework, &fault.agent].map(|it| Some(it.as_ref()?.subject));
        let mut suspects: Vec<_> = match suspicion {
            Suspicion::AskedFramework => return framework.or(agent),
            Suspicion::AskedAgent => return self.unless_cleared(fault, left_out).or(framework),
            Suspicion::OtherAgent => cluster.agents().map(|(key, _)| Subject::Agent(key)).collect(),
            Suspicion::OtherFramework => {
                let mut members: Vec<_> = cluster.members().collect();
                // A role is ranked only among siblings, so leaving those out would hide its fault.
                let is_in_role = |role| {
                    fault.role.as_ref().is_some_and(|it| proffer_allocator::is_within(role, it))
                };
                members.sort_by_key(|member| !is_in_role(member.role));
                members.iter().map(|member| Subject::Framework(member.framework)).collect()
            }
        };
        let mut seen = left_out.clone();
        seen.extend(framework.into_iter().chain(agent));
        suspects.retain(|suspect| seen.insert(*suspect));
        // If the fault outlasts all the others, the one that was asked about is a cause too.
        self.bisect(&suspects, fault, left_out).or_else(|| match suspicion {
            Suspicion::OtherAgent => self.unless_cleared(fault, left_out),
            _ => framework,
        })
    }

    /// The agent that was asked about, unless the framework's fault comes on other agents too. In a
    /// busy cluster it may be the only one free, and leaving it out would hide any fault.
    fn unless_cleared(
        &mut self,
        fault: &RoundFault,
        left_out: &BTreeSet<Subject>,
    ) -> Option<Subject> {
        let agent = fault.agent.as_ref()?.subject;
        let Some(Subject::Framework(framework)) = fault.framework.as_ref().map(|it| it.subject)
        else {
            return Some(agent);
        };
        let all = self.planning.input().cluster.agents().map(|(key, _)| key);
        let is_other =
            |key: &_| Subject::Agent(*key) != agent && !left_out.contains(&Subject::Agent(*key));
        let others = Vec::from_iter(all.filter(is_other));
        let mut controls = others.iter().step_by(others.len().div_ceil(CONTROL_AGENTS).max(1));
        let is_cleared = controls.all(|control| {
            let answer = self.planning.leaving_out(left_out).ask_about(framework, *control);
            answer.inspect_err(|fault| self.fuel += fault.fuel).is_err()
        });
        (!is_cleared).then_some(agent)
    }

    /// The last of the shortest run of suspects, from the first, without which `fault` is gone.
    fn bisect(
        &mut self,
        suspects: &[Subject],
        fault: &RoundFault,
        left_out: &BTreeSet<Subject>,
    ) -> Option<Subject> {
        let mut cures = |count: usize| {
            let hidden = left_out.iter().chain(&suspects[..count]).copied().collect();
            let Err(next) = self.attempt(&hidden)? else { return Some(true) };
            // Another role's fault has a cause of its own, which is looked for afterwards.
            let is_of_a_role =
                [fault, &next].iter().all(|it| it.hook == Some(Hook::Rank(Ranked::Roles)));
            if !is_of_a_role {
                return Some(false);
            }
            self.fuel += next.fuel;
            Some(self.planning.leaving_out(&hidden).pinpoint(next).role != fault.role)
        };
        let (mut too_few, mut enough) = (0, suspects.len());
        if enough == 0 || !cures(enough)? {
            return None;
        }
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *(if cures(middle)? { &mut enough } else { &mut too_few }) = middle;
        }
        Some(suspects[enough - 1])
    }

    /// `None` if the search must end.
    fn attempt(&mut self, left_out: &BTreeSet<Subject>) -> Option<Result<Plan, RoundFault>> {
        self.attempts += 1;
        if self.attempts > MAX_ATTEMPTS || self.fuel > MAX_FUEL {
            return None;
        }
        let outcome = self.planning.leaving_out(left_out).plan();
        self.fuel += outcome.as_ref().map_or_else(|fault| fault.fuel, |plan| plan.fuel);
        if outcome.as_ref().is_err_and(|fault| !may_be_confined(fault)) {
            self.attempts = MAX_ATTEMPTS;
        }
        Some(outcome)
    }
}

impl Finding {
    /// One cause explains it all, and the agent that the fault was on has not gone to waste.
    fn is_conclusive(&self, fault: &RoundFault) -> bool {
        let is_offered =
            |agent| self.plan.offers.iter().any(|it| Subject::Agent(it.agent) == agent);
        let is_about_an_agent_alone = fault.framework.is_none();
        self.causes.len() == 1
            && (is_about_an_agent_alone
                || fault.agent.as_ref().is_none_or(|it| is_offered(it.subject)))
    }
}

/// Only a hook's own fault comes again in the same way.
fn may_be_confined(fault: &RoundFault) -> bool {
    fault.hook.is_some_and(|hook| hook != Hook::Begin) && fault.cause != Fault::Deadline
}
