//! What a round is told about running work, and the host's own limits on taking it back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{AgentKey, Cluster, FrameworkKey, Quantities, Resources, is_within};

/// A round that has this asks the policy for claims.
#[derive(Clone, Debug, Default)]
pub struct Preemptable {
    /// Listing every task is costly, so this is `None` until a plan has asked for it.
    pub running: Option<Vec<Running>>,
    /// What may still be taken.
    pub allowance: Allowance,
    /// For how many tasks room may be made at once, where that is not one.
    pub most_tasks: BTreeMap<FrameworkKey, u32>,
}

/// What ends together: a command task, or an executor with its tasks.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Running {
    pub framework: FrameworkKey,
    pub agent: AgentKey,
    pub role: Arc<str>,
    /// That of the task, or else of the executor.
    pub id: String,
    pub is_executor: bool,
    pub tasks: u32,
    /// In seconds.
    pub started: f64,
    /// Without volumes, which no end frees for another.
    pub resources: Resources,
}

/// The room that a plan would make on one agent.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Claim {
    pub framework: FrameworkKey,
    pub role: Arc<str>,
    pub agent: AgentKey,
    pub grace: Duration,
    pub victims: Vec<Running>,
}

/// What a plan would take back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims {
    /// One framework's stand together, and are granted together.
    pub granted: Vec<Claim>,
    /// The frameworks for which the policy named victims in vain.
    pub refused: Vec<(FrameworkKey, Refusal)>,
    /// Whether some framework with a claim has no room, so that [`Preemptable::running`] matters.
    pub needs_running: bool,
}

/// Why no room is made for a framework.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Refusal {
    #[error("the victims would exceed what is left of the master's --preemption-budget")]
    Budget,
    #[error("the victims' role would fall below its guarantee")]
    Guarantee,
    #[error("the tasks that the policy names would not make enough room on any agent")]
    TooFew,
}

/// The budget and the guarantees, as they stand after the victims so far.
#[derive(Clone, Debug, Default)]
pub struct Allowance {
    /// Of the budget.
    pub left: Quantities,
    /// An unspent budget admits one victim of any size.
    pub is_unspent: bool,
    /// By role: what victims hold that have yet to end.
    pub leaving: BTreeMap<Arc<str>, Quantities>,
}

impl Allowance {
    /// Counts victims against it, if all of them may be taken for a framework in `role`.
    pub fn admit<'a>(
        &mut self,
        cluster: &Cluster,
        role: &str,
        victims: impl IntoIterator<Item = &'a Running>,
    ) -> Result<(), Refusal> {
        let mut after = self.clone();
        for victim in victims {
            after.check_guarantees(cluster, role, victim)?;
            let size = victim.resources.scalars();
            if !std::mem::take(&mut after.is_unspent) && !after.left.contains(&size) {
                return Err(Refusal::Budget);
            }
            // Once it is overdrawn in one resource, nothing more is taken of any.
            after.left =
                if after.left.contains(&size) { after.left - &size } else { Quantities::default() };
            *after.leaving.entry(victim.role.clone()).or_default() +=
                &victim.resources.unreserved_scalars();
        }
        *self = after;
        Ok(())
    }

    pub(crate) fn check_guarantees(
        &self,
        cluster: &Cluster,
        claimant: &str,
        victim: &Running,
    ) -> Result<(), Refusal> {
        let taken = victim.resources.unreserved_scalars();
        let paths =
            std::iter::successors(Some(&*victim.role), |path| Some(path.rsplit_once('/')?.0));
        for role in paths.filter_map(|path| cluster.roles.get(path)) {
            // What moves from one of a role's children to another stays with that role.
            let stays = *victim.role != *claimant && is_within(claimant, role.path());
            let Some(quota) = role.quota.as_ref().filter(|_| !stays) else { continue };
            let leaving = self.leaving.iter().filter(|it| is_within(it.0, role.path()));
            let consumed = role.reserved.clone() + &role.unreserved_used;
            let kept = leaving.fold(consumed, |kept, it| kept - it.1) - &taken;
            if quota
                .guarantees
                .iter()
                .any(|(name, least)| taken.get(&name) > 0 && kept.get(&name) < least)
            {
                return Err(Refusal::Guarantee);
            }
        }
        Ok(())
    }
}
