//! Builds a round from a file's structs. Every reference is checked, since the file may be anyone's.

use std::sync::Arc;

use proffer_sdk::abi::key_of;

use super::{Capture, CaptureError, damaged, v1};
use crate::cluster::{
    AccountKey, AgentFrameworkState, Counts, Filter, Framework, History, MembershipKey, OpenOffer,
    Profile, RoleKey, Tally, Texts, Users,
};
use crate::constraints::{Constraint, Constraints, Pattern, Predicate, Selector};
use crate::guest::MAX_LINKS;
use crate::{
    Agent, AgentKey, AgentSpec, Attribute, Cluster, Config, FrameworkKey, OfferKey, Quantities,
    Quota, Reservation, Resource, Resources, RoleSpec, RoundInput, Subject, Time, Value, Volume,
};

/// No master admits a longer one, and the tree of roles is walked by recursion.
const MAX_ROLE_BYTES: usize = 255;

type Result<T> = std::result::Result<T, CaptureError>;

pub(super) fn capture(file: v1::File) -> Result<Capture> {
    let [total, scalar_total, unreserved_total, unreported] = file.totals.map(quantities);
    let config = Arc::new(config(file.config));
    let mut reader = Reader {
        cluster: Cluster {
            config,
            total,
            scalar_total,
            unreserved_total,
            unreported,
            ..Cluster::default()
        },
        now: file.now,
        bundles: file
            .bundles
            .into_iter()
            .map(|it| Resources::from_copies(it.into_iter().map(resource)))
            .collect(),
        roles: Vec::new(),
    };
    for role in &file.roles {
        let Cluster { roles, ledger, .. } = &mut reader.cluster;
        reader.roles.push(match role.path.len() {
            ..=MAX_ROLE_BYTES => roles.ensure(&role.path, ledger),
            _ => return Err(damaged("a role's name is too long")),
        });
    }
    file.frameworks.into_iter().for_each(|it| _ = reader.cluster.frameworks.insert(framework(it)));
    file.memberships.into_iter().try_for_each(|it| reader.add_membership(it))?;
    // After the memberships, whose arrival resets some of a role's counts.
    file.roles.into_iter().enumerate().try_for_each(|(at, role)| reader.fill_role(at, role))?;
    file.agents.into_iter().try_for_each(|agent| reader.add_agent(agent))?;

    let mut cluster = reader.cluster;
    for (at, used) in file.gpus_used {
        cluster.find_agent(AgentKey(at)).ok_or_else(|| damaged("it has GPUs of no agent"))?;
        cluster.agent_mut(AgentKey(at)).gpus_used = Some(used.into());
    }
    let set_aside = file.set_aside.into_iter().map(|(subject, why)| match subject {
        v1::Subject::Framework(at) => (Subject::Framework(FrameworkKey(at)), why),
        v1::Subject::Agent(at) => (Subject::Agent(AgentKey(at)), why),
    });
    let agents = file.chosen_agents.map(|chosen| chosen.into_iter().map(AgentKey).collect());
    let data = Arc::new(file.data.into_iter().map(|(name, table)| (name, table.into())).collect());
    let is_whole = |chain: &v1::CapturedPolicy| (1..=MAX_LINKS).contains(&chain.links.len());
    if !file.fallbacks.iter().chain([&file.policy]).all(is_whole) {
        return Err(damaged("a chain has no links, or too many"));
    }
    Ok(Capture {
        input: RoundInput {
            cluster,
            now: file.now,
            seed: file.seed,
            agents,
            data,
            preemptable: None,
        },
        policy: file.policy,
        fallbacks: file.fallbacks,
        set_aside: set_aside.collect(),
        outcome: file.outcome,
    })
}

/// Nothing is removed from its cluster, so a position in the file is also a key.
struct Reader {
    cluster: Cluster,
    now: Time,
    bundles: Vec<Resources>,
    roles: Vec<RoleKey>,
}

impl Reader {
    fn add_membership(&mut self, it: v1::Membership) -> Result<()> {
        let path = self.cluster.roles[nth(&self.roles, it.role)?].path().clone();
        self.cluster.frameworks.get(it.framework as usize).ok_or_else(dangling)?;
        let key = self.cluster.add_membership(FrameworkKey(it.framework), &path, Time::ZERO);
        let (allocated, used) = self.holdings(it.holdings, self.cluster.membership(key).account)?;
        let subscription = it.subscription.map(|subscription| {
            let groups = subscription.constraints.into_iter();
            let groups = groups.map(|group| group.into_iter().map(constraint).collect());
            Ok(Arc::new(RoleSpec {
                role: path.to_string(),
                suppressed: it.is_suppressed,
                minimums: subscription
                    .minimums
                    .map(|all| all.into_iter().map(quantities).collect()),
                constraints: Constraints(groups.collect::<Result<_>>()?),
            }))
        });
        let [open_offers, tasks, executors, expired_offers] = it.counts;
        let [
            arrived,
            waiting_since,
            last_offer,
            last_launch,
            last_revive,
            last_expiry,
            last_decline,
        ] = it.times;
        let new = &mut self.cluster.memberships[key.index()];
        (new.subscription, new.is_suppressed) = (subscription.transpose()?, it.is_suppressed);
        (new.allocated, new.used) = (allocated, used);
        (new.open_offers, new.tasks, new.executors) = (open_offers, tasks, executors);
        new.usual_task.size = quantities(it.usual_task);
        new.history = History {
            times_offered: it.times_offered,
            expired_offers,
            declines_in_a_row: it.declines_in_a_row,
            arrived,
            waiting_since,
            last_offer,
            last_launch,
            last_revive,
            last_expiry,
            last_decline,
            declines: it.declines,
        };
        self.cluster.memberships_wanting_offers += usize::from(new.wants_offers());
        Ok(())
    }

    fn fill_role(&mut self, position: usize, it: v1::Role) -> Result<()> {
        let mut role = self.cluster.roles[self.roles[position]].clone();
        for (share, read) in [&mut role.share, &mut role.own_share].into_iter().zip(it.shares) {
            (share.allocated, share.used) = self.holdings(read.holdings, share.account)?;
            (share.times_offered, share.last_offer) = (read.times_offered, read.last_offer);
        }
        role.quota = it.quota.map(|(guarantees, limits)| {
            let limits =
                limits.into_iter().map(|(name, limit)| (name.as_str().into(), limit.max(0)));
            Arc::new(Quota { guarantees: quantities(guarantees), limits: limits.collect() })
        });
        role.weight = it.weight;
        [role.reserved, role.unreserved, role.unreserved_used] =
            [it.reserved, it.unreserved, it.unreserved_used].map(quantities);
        self.cluster.roles_with_quota += usize::from(role.quota.is_some());
        *self.cluster.roles.get_mut(self.roles[position]) = role;
        Ok(())
    }

    /// Fills in the account, and gives what is allocated and what is used.
    fn holdings(&mut self, it: v1::Holdings, account: AccountKey) -> Result<(Tally, Tally)> {
        let account = self.cluster.ledger.get_mut(account);
        (account.as_of, account.current) = (it.usage_as_of, quantities(it.usage_current));
        account.averages =
            it.usage_averages.iter().map(|it| (it.0.as_str().into(), it.1)).collect();
        let [mut allocated, used] =
            [it.allocated, it.used].map(|it| Tally { amounts: quantities(it), ..Tally::default() });
        for volume in it.volumes {
            let name = (AgentKey(volume.agent), volume.reserved_for, volume.id);
            let users = Users { count: volume.users, size: quantities(volume.size) };
            allocated.users.insert((name, nth(&self.roles, volume.holding_role)?), users);
        }
        Ok((allocated, used))
    }

    fn add_agent(&mut self, it: v1::Agent) -> Result<()> {
        let [total, free, used] = it.bundles.map(|at| nth(&self.bundles, at));
        let attributes = it.attributes.into_iter().map(|(name, value, is_text)| Attribute {
            name,
            value,
            is_text,
        });
        let v1::Agent { id, name, region, zone, is_active, last_offer, last_release, .. } = it;
        let spec =
            AgentSpec { id, name, attributes: attributes.collect(), region, zone, total: total? };
        let mut agent = Agent::new(spec, &self.cluster.config, 0);
        (agent.free, agent.used, agent.is_active) = (free?, used?, is_active);
        (agent.last_offer, agent.last_release) = (last_offer, last_release);
        agent.last_failure = it.last_failure;
        for (membership, bundle, age) in it.offers {
            agent.offers.push(OpenOffer {
                key: OfferKey(0),
                membership: self.membership(membership)?,
                resources: nth(&self.bundles, bundle)?,
                made: self.now.saturating_sub(Time::from_millis(age)),
                expires: None,
                refusal_at_most: None,
            });
        }
        let mut state = AgentFrameworkState::default();
        for (membership, bundle, left) in it.filters {
            let until = self.now.saturating_add(Time::from_millis(left));
            let filter = Filter { refused: nth(&self.bundles, bundle)?, until };
            state.add_filter(self.membership(membership)?, filter);
        }
        let mut position = 0u32;
        state.counts.reserve(it.counts.len());
        for (step, [executors, tasks, failures, declines]) in it.counted.into_iter().zip(it.counts)
        {
            position = position.saturating_add(step);
            state.counts.insert(
                self.membership(position)?,
                Counts { executors, tasks, failures, declines },
            );
        }
        let has_state = state.memberships().next().is_some();
        agent.framework_state = has_state.then(|| state.into());
        let key = AgentKey(self.cluster.agents.insert(agent) as u32);
        Arc::make_mut(&mut self.cluster.inactive_agents).extend((!is_active).then_some(key));
        self.cluster.agent_count += 1;
        Ok(())
    }

    fn membership(&self, position: u32) -> Result<MembershipKey> {
        let exists = (position as usize) < self.cluster.memberships.len();
        exists.then_some(MembershipKey(position)).ok_or_else(dangling)
    }
}

fn nth<T: Clone>(list: &[T], position: u32) -> Result<T> {
    list.get(position as usize).cloned().ok_or_else(dangling)
}

fn dangling() -> CaptureError {
    damaged("it refers to something that it does not hold")
}

pub(super) fn quantities(amounts: v1::Amounts) -> Quantities {
    amounts.into_iter().map(|(name, amount)| (name.as_str().into(), amount)).collect()
}

fn config(it: v1::Config) -> Config {
    Config {
        interval: it.interval,
        minimums: it.minimums.into_iter().map(quantities).collect(),
        filter_gpu_agents: it.filter_gpu_agents,
        excluded_from_shares: it.excluded_from_shares,
        offer_timeout: it.offer_timeout,
        region: it.region,
        round_steps: it.round_steps,
    }
}

pub(super) fn resource(it: v1::Resource) -> (Resource, u32) {
    let value = match it.value {
        v1::Value::Scalar(amount) => Value::Scalar(amount),
        v1::Value::Ranges(ranges) => {
            Value::Ranges(ranges.into_iter().map(|it| it.0..=it.1).collect())
        }
        v1::Value::Set(set) => Value::Set(set.into_iter().collect()),
    };
    let reservations = it.reservations.into_iter().map(|it| Reservation {
        role: it.role,
        dynamic: it.dynamic,
        principal: it.principal,
        labels: it.labels,
    });
    let volume = it.volume.map(|(id, shared)| Volume { id, shared, ..Volume::default() });
    let name = it.name.as_str().into();
    (Resource { name, value, reservations: reservations.collect(), volume }, it.copies)
}

fn framework(it: v1::Framework) -> Framework {
    let profile = Profile {
        key: key_of(&it.id),
        gang: Profile::gang_in(&it.labels),
        texts: Texts::new([
            it.id.as_bytes(),
            it.name.as_bytes(),
            it.principal.as_bytes(),
            &it.labels,
        ]),
        id: it.id.into(),
        name: it.name,
        arrival: it.arrival,
        capabilities: it.capabilities,
        payer: it.payer.into(),
        demand: quantities(it.demand),
    };
    Framework {
        profile: profile.into(),
        memberships: Default::default(),
        has_left: false,
        is_active: it.is_active,
    }
}

fn constraint((selector, predicate): (v1::Selector, v1::Predicate)) -> Result<Constraint> {
    let selector = match selector {
        v1::Selector::Hostname => Selector::Hostname,
        v1::Selector::Region => Selector::Region,
        v1::Selector::Zone => Selector::Zone,
        v1::Selector::Attribute(name) => Selector::Attribute(name),
    };
    let pattern = |source: String| Pattern::new(&source).map_err(damaged);
    let predicate = match predicate {
        v1::Predicate::Exists => Predicate::Exists,
        v1::Predicate::NotExists => Predicate::NotExists,
        v1::Predicate::Equals(text) => Predicate::Equals(text),
        v1::Predicate::NotEquals(text) => Predicate::NotEquals(text),
        v1::Predicate::Matches(source) => Predicate::Matches(pattern(source)?),
        v1::Predicate::NotMatches(source) => Predicate::NotMatches(pattern(source)?),
    };
    Ok(Constraint { selector, predicate })
}
