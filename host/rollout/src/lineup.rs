//! The policies that plan one round between them.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use proffer_allocator::{
    Cluster, Explanation, FrameworkKey, NamedSubject, Plan, Planned, Planning, PolicyState,
    RoundFault, RoundInput, Subject,
};

use crate::confinement::Search;
use crate::{LoadedPolicy, OnFault, PolicyId};

/// The deciding policy, those that stand ready behind it, and whom it is not asked about.
#[derive(Clone)]
pub struct Lineup {
    /// Plans for all but those that are set aside.
    pub policy: LoadedPolicy,
    /// What its last round left it. A fallback has no state.
    pub state: PolicyState,
    /// The first that can plan the round does what `policy` cannot.
    pub fallbacks: Vec<LoadedPolicy>,
    /// What earlier rounds have found `policy` to fault on.
    pub set_aside: Vec<SetAside>,
}

/// A framework or an agent on which the deciding policy faults.
#[derive(Clone, Debug)]
pub struct SetAside {
    /// Which.
    pub subject: NamedSubject,
    /// The fault, in words.
    pub fault: String,
}

/// A fault, and who answers for it.
#[derive(Clone, Debug)]
pub struct ChargedFault {
    /// The policy that faulted.
    pub policy: PolicyId,
    /// What went wrong.
    pub fault: RoundFault,
    /// The framework or agent that it is confined to, if it is.
    pub confined_to: Option<NamedSubject>,
}

impl ChargedFault {
    pub(crate) fn set_aside(&self) -> Option<SetAside> {
        Some(SetAside { subject: self.confined_to.clone()?, fault: self.fault.to_string() })
    }
}

/// What a [`Lineup`] made of a round.
#[derive(Default)]
pub struct RoundResult {
    /// `None` if every policy failed.
    pub plan: Option<Plan>,
    /// Whether the deciding policy planned the round, if only for some.
    pub is_own: bool,
    /// The fallback that took part, and how many of the plan's offers, from the first, are its own.
    pub fallback: Option<(PolicyId, usize)>,
    /// In the order in which they came.
    pub faults: Vec<ChargedFault>,
}

impl Lineup {
    /// Plans a round. A fault that is confined to a few frameworks or agents sets those aside, and
    /// any other hands the whole round to a fallback.
    pub fn plan(&self, input: &RoundInput, cancelled: &AtomicBool) -> RoundResult {
        let (mut left_out, mut faults) = (self.left_out(), Vec::new());
        let charge = |fault, confined_to| ChargedFault {
            policy: self.policy.id.clone(),
            fault,
            confined_to,
        };
        let mut fallback_plan = None;
        loop {
            let mut served = Vec::new();
            if !left_out.is_empty() && self.policy.id.on_fault == OnFault::Fallback {
                let fallback =
                    fallback_plan.get_or_insert_with(|| self.plan_quietly(input, cancelled));
                let offers = fallback.iter().flat_map(|(_, plan): &(_, Plan)| &plan.offers);
                served.extend(offers.filter(|offer| concerns(offer, &left_out)).cloned());
            }
            // What the fallback would give them comes first, or they would get only what is left over.
            let rest = (!served.is_empty()).then(|| RoundInput {
                cluster: input.cluster.with_offers(&served, input.now),
                ..input.clone()
            });
            let planning = self.planning(rest.as_ref().unwrap_or(input));
            let planning = planning.cancelled_by(cancelled).leaving_out(&left_out);
            let fault = match planning.plan() {
                Ok(mut plan) => {
                    faults.extend(plan.slowness().map(|slow| charge(slow.into(), None)));
                    let fallback = fallback_plan.flatten().map(|(id, _)| (id, served.len()));
                    plan.offers.splice(..0, served);
                    return RoundResult { plan: Some(plan), is_own: true, fallback, faults };
                }
                Err(fault) => planning.pinpoint(fault),
            };
            let Some(causes) = Search::new(planning, &left_out).find_causes(&fault) else {
                faults.push(charge(fault, None));
                return self.fall_back(input, cancelled, faults);
            };
            for (subject, fault) in causes {
                left_out.insert(subject);
                faults.push(charge(fault, input.cluster.name_of(subject)));
            }
        }
    }

    /// A lineup in which nothing stands behind the policy.
    pub(crate) fn alone(policy: LoadedPolicy, state: PolicyState) -> Self {
        Self { policy, state, fallbacks: Vec::new(), set_aside: Vec::new() }
    }

    /// A round under the policy itself, with nobody left out.
    pub fn planning<'a>(&'a self, input: &'a RoundInput) -> Planning<'a> {
        Planning::new(input, &*self.policy.module).remembering(&self.state)
    }

    /// What the policy plans for those that it does not fault on, if there are any.
    pub(crate) fn plan_for_the_rest(
        &self,
        input: &RoundInput,
        cancelled: &AtomicBool,
    ) -> Result<Plan, RoundFault> {
        let RoundResult { plan, mut faults, .. } = self.plan(input, cancelled);
        let is_confined = faults.iter().any(|it| it.confined_to.is_some());
        let is_useless = is_confined && self.knowing(&faults).serves_nobody(&input.cluster);
        plan.filter(|_| !is_useless).ok_or_else(|| faults.swap_remove(0).fault)
    }

    /// Whether everything that could have had an offer is set aside.
    pub(crate) fn serves_nobody(&self, cluster: &Cluster) -> bool {
        let left_out = self.left_out();
        let mut wanting = cluster.members().filter(|member| member.wants_offers);
        wanting.all(|member| left_out.contains(&Subject::Framework(member.framework)))
            || cluster.agents().all(|(key, _)| left_out.contains(&Subject::Agent(key)))
    }

    /// Plans the whole round under the first fallback that can.
    pub(crate) fn fall_back(
        &self,
        input: &RoundInput,
        cancelled: &AtomicBool,
        mut faults: Vec<ChargedFault>,
    ) -> RoundResult {
        let mut withheld = BTreeSet::new();
        if self.policy.id.on_fault == OnFault::Withhold {
            withheld = self.left_out();
            let named = faults
                .iter()
                .filter_map(|it| it.confined_to.as_ref().or(it.fault.framework.as_deref()));
            withheld.extend(named.map(|it| it.subject));
        }
        for LoadedPolicy { id, module } in self.ready_fallbacks() {
            let planning =
                Planning::new(input, &**module).cancelled_by(cancelled).leaving_out(&withheld);
            match planning.plan() {
                Ok(plan) => {
                    let fallback = Some((id.clone(), plan.offers.len()));
                    return RoundResult { plan: Some(plan), is_own: false, fallback, faults };
                }
                Err(fault) => {
                    let fault = planning.pinpoint(fault);
                    faults.push(ChargedFault { policy: id.clone(), fault, confined_to: None });
                }
            }
        }
        RoundResult { faults, ..RoundResult::default() }
    }

    /// What the round does for one framework, and the policy that answers for that.
    pub(crate) fn explain(
        &self,
        input: &RoundInput,
        framework: FrameworkKey,
    ) -> Result<(Vec<Explanation>, &PolicyId), RoundFault> {
        let left_out = self.left_out();
        if left_out.contains(&Subject::Framework(framework))
            && self.policy.id.on_fault == OnFault::Fallback
        {
            for LoadedPolicy { id, module } in self.ready_fallbacks() {
                if let Ok(explanations) = Planning::new(input, &**module).explain(framework) {
                    return Ok((explanations, id));
                }
            }
        }
        let planning = self.planning(input).leaving_out(&left_out);
        Ok((planning.explain(framework)?, &self.policy.id))
    }

    /// The same lineup, with what these faults are confined to set aside too.
    #[must_use]
    pub fn knowing(&self, faults: &[ChargedFault]) -> Self {
        let mut lineup = self.clone();
        lineup.set_aside.extend(faults.iter().filter_map(ChargedFault::set_aside));
        lineup
    }

    pub(crate) fn left_out(&self) -> BTreeSet<Subject> {
        self.set_aside.iter().map(|it| it.subject.subject).collect()
    }

    /// A fallback that faults here is not charged, since it may well trip over the same tenant.
    fn plan_quietly(&self, input: &RoundInput, cancelled: &AtomicBool) -> Option<(PolicyId, Plan)> {
        self.ready_fallbacks().find_map(|LoadedPolicy { id, module }| {
            Some((id.clone(), Planning::new(input, &**module).cancelled_by(cancelled).plan().ok()?))
        })
    }

    /// No round waits for a fallback that is still being compiled.
    fn ready_fallbacks(&self) -> impl Iterator<Item = &LoadedPolicy> {
        self.fallbacks.iter().filter(|fallback| fallback.module.prepare())
    }
}

fn concerns(offer: &Planned, subjects: &BTreeSet<Subject>) -> bool {
    [Subject::Framework(offer.framework), Subject::Agent(offer.agent)]
        .iter()
        .any(|it| subjects.contains(it))
}
