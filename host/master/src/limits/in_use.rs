//! How much of each total is in use, and whether there is room for more.

use std::cell::Cell;
use std::sync::Arc;

use proffer_allocator::{AgentKey, FrameworkKey};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Total, Totals};
use crate::Master;

/// The allocator counts decline filters and reservations itself.
#[derive(Default)]
pub(crate) struct TotalsInUse {
    principal_limits: Totals,
    /// What a principal was allowed to keep beyond its own limits is left out, or it would keep
    /// everyone else out.
    cluster: Totals,
    principals: FxHashMap<Arc<str>, Principal>,
    frameworks: FxHashMap<FrameworkKey, (Arc<str>, Totals)>,
    agent_bytes: FxHashMap<AgentKey, u64>,
    /// How often each total has been reached.
    times_reached: [Cell<u64>; Total::ALL.len()],
}

#[derive(Default)]
struct Principal {
    in_use: Totals,
    frameworks: FxHashSet<FrameworkKey>,
}

impl TotalsInUse {
    pub fn new(principal_limits: Totals) -> Self {
        Self { principal_limits, ..Self::default() }
    }

    /// Starts to count a framework under `principal`, or moves it there with all that it has.
    pub fn assign(&mut self, framework: FrameworkKey, principal: &str) {
        let had = self.remove_framework(framework);
        let principal = Arc::<str>::from(principal);
        self.principals.entry(principal.clone()).or_default().frameworks.insert(framework);
        self.frameworks.insert(framework, (principal, Totals::default()));
        self.change(framework, |totals| *totals = had);
    }

    /// Returns what it had.
    pub fn remove_framework(&mut self, framework: FrameworkKey) -> Totals {
        let had = self.of_framework(framework);
        self.change(framework, |totals| *totals = Totals::default());
        if let Some((name, _)) = self.frameworks.remove(&framework)
            && let Some(principal) = self.principals.get_mut(&name)
        {
            principal.frameworks.remove(&framework);
            if principal.frameworks.is_empty() {
                self.principals.remove(&name);
            }
        }
        had
    }

    /// Changes what a framework has, and with that its principal's and the cluster's sums.
    pub fn change(&mut self, framework: FrameworkKey, change: impl FnOnce(&mut Totals)) {
        let Some((name, own)) = self.frameworks.get_mut(&framework) else { return };
        let before = *own;
        change(own);
        let Some(Principal { in_use, .. }) = self.principals.get_mut(name) else { return };
        for total in Total::ALL.into_iter().filter(|total| own[*total] != before[*total]) {
            let limit = self.principal_limits[total];
            self.cluster[total] -= in_use[total].min(limit);
            in_use[total] = in_use[total] + own[total] - before[total];
            self.cluster[total] += in_use[total].min(limit);
        }
    }

    pub fn of_framework(&self, framework: FrameworkKey) -> Totals {
        self.frameworks.get(&framework).map(|it| it.1).unwrap_or_default()
    }

    pub fn principal_of(&self, framework: FrameworkKey) -> &str {
        self.frameworks.get(&framework).map_or("", |it| &it.0)
    }

    /// `None` removes the agent.
    pub fn set_agent(&mut self, agent: AgentKey, bytes: Option<u64>) {
        self.cluster[Total::AgentBytes] -= self.agent_bytes.remove(&agent).unwrap_or(0);
        self.cluster[Total::AgentBytes] += bytes.unwrap_or(0);
        self.agent_bytes.extend(bytes.map(|bytes| (agent, bytes)));
        self.cluster[Total::Agents] = self.agent_bytes.len() as u64;
    }

    /// The framework whose terms give a round the most to do.
    pub fn costliest_framework(&self) -> Option<FrameworkKey> {
        let cost = |it: &Totals| {
            it[Total::Roles] + it[Total::Constraints] + it[Total::FrameworkBytes] / 1024
        };
        self.frameworks.iter().max_by_key(|(key, it)| (cost(&it.1), **key)).map(|(key, _)| *key)
    }
}

impl Master {
    /// How much of a total the whole cluster has in use.
    pub fn in_use(&self, total: Total) -> u64 {
        match total {
            Total::FilterBytes => self.allocator.filter_bytes(),
            Total::ReservationBytes => self.allocator.reservation_bytes(),
            Total::ResourceKinds => self.allocator.total().uncommon_names().len() as u64,
            _ => self.totals_in_use.cluster[total],
        }
    }

    fn in_use_by(&self, name: &str, total: Total) -> u64 {
        let principal = self.totals_in_use.principals.get(name);
        match total {
            Total::FilterBytes => {
                let frameworks = principal.into_iter().flat_map(|it| &it.frameworks);
                frameworks.map(|framework| self.allocator.filter_bytes_of(*framework)).sum()
            }
            Total::ReservationBytes => self.allocator.reservation_bytes_of(name),
            _ => principal.map_or(0, |it| it.in_use[total]),
        }
    }

    /// Refuses `more` of a total if that would pass the principal's limit or the cluster's.
    pub(crate) fn check_room(
        &self,
        principal: &str,
        total: Total,
        more: u64,
    ) -> Result<(), String> {
        let limits = &self.config.limits;
        let in_cluster = self.in_use(total).saturating_add(more);
        let (who, limit, flag) = if more == 0 {
            return Ok(());
        // No principal has more than the cluster, which is the quicker to count.
        } else if in_cluster > limits.principal[total]
            && self.in_use_by(principal, total).saturating_add(more) > limits.principal[total]
        {
            (format!("Principal {principal:?}"), limits.principal[total], "--max-per-principal")
        } else if in_cluster > limits.cluster[total] {
            ("The master".into(), limits.cluster[total], "--max-total")
        } else {
            return Ok(());
        };
        let why = format!(
            "{who} would pass its limit of {}. An operator can raise it with `{flag} {}=N`",
            total.describe(limit),
            total.name()
        );
        let times = &self.totals_in_use.times_reached[total as usize];
        times.update(|times| times + 1);
        // Ever more rarely, so that a tenant at its limit cannot flood the log.
        if times.get().is_power_of_two() {
            tracing::warn!(principal, times = times.get(), "{why}");
        }
        Err(why)
    }
}
