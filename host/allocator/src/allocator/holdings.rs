//! What tasks and executors hold.

use super::Allocator;
use crate::cluster::{Entry, MembershipKey, Tally};
use crate::{AgentKey, Cluster, FrameworkKey, Resources, Time};

/// What resources are held for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Holder {
    Task,
    Executor,
}

impl Allocator {
    /// Gives free resources to one task or executor. The framework need not be subscribed to the
    /// role, since a rejoining agent may report tasks of a role that it has left.
    pub fn hold(
        &mut self,
        framework: FrameworkKey,
        role: &str,
        agent: AgentKey,
        resources: &Resources,
        holder: Holder,
        now: Time,
    ) {
        let key = self
            .find_membership(framework, role)
            .unwrap_or_else(|| self.add_membership(framework, role, now));
        let now = now.as_secs_f64();
        let books = self.cluster.agent_mut(agent);
        books.free.take(resources);
        books.used += resources;
        self.cluster.charge(key, agent, resources, true, now);
        let membership = &mut self.cluster.memberships[key.index()];
        *holder.pick(&mut membership.tasks, &mut membership.executors) += 1;
        if holder == Holder::Task {
            membership.history.last_launch = now;
            membership.usual_task.count(resources);
        }
        self.edit_counts(agent, key, |it| *holder.pick(&mut it.tasks, &mut it.executors) += 1);
    }

    /// Says on which devices the GPUs of a task lie, when it `starts` and again when it ends.
    pub fn use_gpus(&mut self, agent: AgentKey, devices: &[u16], thousandths: i64, starts: bool) {
        self.cluster.agent_mut(agent).use_gpus(devices, thousandths, starts);
    }

    /// Frees what one call of [`Self::hold`] gave. `failed` counts against the framework on that
    /// agent, for the policy to see.
    #[allow(clippy::too_many_arguments, reason = "the arguments of `hold`, and how it ended")]
    pub fn release(
        &mut self,
        framework: FrameworkKey,
        role: &str,
        agent: AgentKey,
        resources: &Resources,
        holder: Holder,
        failed: bool,
        now: Time,
    ) {
        let Some(key) = self.find_membership(framework, role) else { return };
        let now = now.as_secs_f64();
        let books = self.cluster.agent_mut(agent);
        books.put_back(resources);
        books.used -= resources;
        books.last_release = now;
        if failed {
            books.last_failure = now;
        }
        self.cluster.charge(key, agent, resources, false, now);
        let membership = &mut self.cluster.memberships[key.index()];
        *holder.pick(&mut membership.tasks, &mut membership.executors) -= 1;
        self.edit_counts(agent, key, |counts| {
            *holder.pick(&mut counts.tasks, &mut counts.executors) -= 1;
            counts.failures = counts.failures.saturating_add(failed.into());
        });
        self.remove_membership_if_vacant(key);
        self.forget_agent_if_done(agent);
    }
}

impl Holder {
    fn pick<T>(self, tasks: T, executors: T) -> T {
        match self {
            Self::Task => tasks,
            Self::Executor => executors,
        }
    }
}

impl Cluster {
    /// Enters the start or the end of some use in the books of a membership and of its roles.
    fn charge(
        &mut self,
        membership: MembershipKey,
        agent: AgentKey,
        resources: &Resources,
        starts: bool,
        now: f64,
    ) {
        let Self { memberships, roles, ledger, .. } = self;
        let entry = Entry::new(agent, memberships[membership.index()].role, resources);
        let unreserved = resources.unreserved_scalars();
        let mut enter = |allocated: &mut Tally, used: &mut Tally, account| {
            let before = used.amounts.clone();
            for tally in [allocated, &mut *used] {
                if starts { tally.add(&entry) } else { tally.subtract(&entry) }
            }
            ledger.record(account, &before, &used.amounts, now);
        };
        let membership = &mut memberships[membership.index()];
        enter(&mut membership.allocated, &mut membership.used, membership.account);
        let own = &mut roles.get_mut(membership.role).own_share;
        enter(&mut own.allocated, &mut own.used, own.account);
        roles.climb(membership.role, |role| {
            enter(&mut role.share.allocated, &mut role.share.used, role.share.account);
            for sum in [&mut role.unreserved, &mut role.unreserved_used] {
                if starts { *sum += &unreserved } else { *sum -= &unreserved }
            }
        });
    }
}
