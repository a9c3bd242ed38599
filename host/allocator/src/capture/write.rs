//! Turns a round into the structs of the latest version.

use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Capture, v1};
use crate::cluster::{
    AccountKey, Framework, Membership, MembershipKey, Role, RoleKey, Share, Tally,
};
use crate::constraints::{Constraint, Predicate, Selector};
use crate::{
    Agent, AgentKey, Cluster, Config, FrameworkKey, Name, Quantities, Resource, Resources, Subject,
    Time, Value,
};

pub(super) fn file(capture: &Capture) -> v1::File {
    let (input, cluster) = (&capture.input, &capture.input.cluster);
    let mut writer = Writer {
        cluster,
        now: input.now,
        agents: positions(cluster.agents().map(|(key, _)| key)),
        frameworks: positions(cluster.frameworks.iter().map(|(key, _)| FrameworkKey(key as u32))),
        memberships: positions(
            cluster.memberships.iter().map(|(key, _)| MembershipKey(key as u32)),
        ),
        roles: cluster.roles.keys().zip(0..).collect(),
        bundles: Vec::new(),
        bundle_positions: FxHashMap::default(),
        last_bundle: None,
    };
    let subject = |subject: &Subject| match subject {
        Subject::Framework(key) => writer.frameworks.get(key).copied().map(v1::Subject::Framework),
        Subject::Agent(key) => writer.agents.get(key).copied().map(v1::Subject::Agent),
    };
    let set_aside =
        capture.set_aside.iter().filter_map(|(it, why)| Some((subject(it)?, why.clone())));
    let chosen =
        |keys: &Vec<_>| keys.iter().filter_map(|key| writer.agents.get(key).copied()).collect();
    let Cluster { total, scalar_total, unreserved_total, unreported, .. } = cluster;
    v1::File {
        policy: capture.policy.clone(),
        fallbacks: capture.fallbacks.clone(),
        set_aside: set_aside.collect(),
        outcome: capture.outcome.clone(),
        now: input.now,
        seed: input.seed,
        chosen_agents: input.agents.as_ref().map(chosen),
        config: config(&cluster.config),
        data: input.data.iter().map(|(name, table)| (name.clone(), (**table).clone())).collect(),
        totals: [total, scalar_total, unreserved_total, unreported].map(amounts),
        roles: cluster.roles.iter().map(|role| writer.role(role)).collect(),
        frameworks: cluster.frameworks.iter().map(|(_, it)| framework(it)).collect(),
        memberships: cluster.memberships.iter().map(|(_, it)| writer.membership(it)).collect(),
        agents: cluster.agents().map(|(_, agent)| writer.agent(agent)).collect(),
        gpus_used: (0..)
            .zip(cluster.agents())
            .filter_map(|(at, (_, agent))| Some((at, agent.gpus_used.as_ref()?.to_vec())))
            .collect(),
        bundles: writer.bundles,
    }
}

/// Knows the position in the file of each thing that is referred to.
struct Writer<'a> {
    cluster: &'a Cluster,
    now: Time,
    agents: FxHashMap<AgentKey, u32>,
    frameworks: FxHashMap<FrameworkKey, u32>,
    memberships: FxHashMap<MembershipKey, u32>,
    roles: BTreeMap<RoleKey, u32>,
    bundles: Vec<Vec<v1::Resource>>,
    /// By the bundle's bytes.
    bundle_positions: FxHashMap<Vec<u8>, u32>,
    /// An agent's filters mostly refuse the same bundle.
    last_bundle: Option<(&'a Resources, u32)>,
}

impl<'a> Writer<'a> {
    fn role(&self, role: &Role) -> v1::Role {
        let share = |share: &Share| v1::Share {
            holdings: self.holdings(&share.allocated, &share.used, share.account),
            times_offered: share.times_offered,
            last_offer: share.last_offer,
        };
        let limit = |(name, limit): (&Name, &i64)| (name.to_string(), *limit);
        let quota = role.quota.as_ref();
        v1::Role {
            path: role.path().to_string(),
            weight: role.weight,
            quota: quota.map(|it| (amounts(&it.guarantees), it.limits.iter().map(limit).collect())),
            shares: [&role.share, &role.own_share].map(share),
            reserved: amounts(&role.reserved),
            unreserved: amounts(&role.unreserved),
            unreserved_used: amounts(&role.unreserved_used),
        }
    }

    fn holdings(&self, allocated: &Tally, used: &Tally, account: AccountKey) -> v1::Holdings {
        let volumes = allocated.users.iter().filter_map(|(((agent, role, id), holder), users)| {
            Some(v1::SharedVolume {
                agent: *self.agents.get(agent)?,
                reserved_for: role.clone(),
                id: id.clone(),
                holding_role: *self.roles.get(holder)?,
                users: users.count,
                size: amounts(&users.size),
            })
        });
        let account = self.cluster.ledger.get(account);
        v1::Holdings {
            allocated: amounts(&allocated.amounts),
            volumes: volumes.collect(),
            used: amounts(&used.amounts),
            usage_as_of: account.as_of,
            usage_current: amounts(&account.current),
            usage_averages: account.averages.iter().map(|it| (it.0.to_string(), it.1)).collect(),
        }
    }

    fn membership(&self, it: &Membership) -> v1::Membership {
        let history = &it.history;
        v1::Membership {
            framework: self.frameworks[&it.framework],
            role: self.roles[&it.role],
            subscription: it.subscription.as_ref().map(|spec| v1::Subscription {
                minimums: spec.minimums.as_ref().map(|all| all.iter().map(amounts).collect()),
                constraints: spec
                    .constraints
                    .0
                    .iter()
                    .map(|it| it.iter().map(constraint).collect())
                    .collect(),
            }),
            is_suppressed: it.is_suppressed,
            holdings: self.holdings(&it.allocated, &it.used, it.account),
            counts: [it.open_offers, it.tasks, it.executors, history.expired_offers],
            times_offered: history.times_offered,
            declines_in_a_row: history.declines_in_a_row,
            times: [
                history.arrived,
                history.waiting_since,
                history.last_offer,
                history.last_launch,
                history.last_revive,
                history.last_expiry,
                history.last_decline,
            ],
            usual_task: amounts(&it.usual_task.size),
            declines: history.declines,
        }
    }

    fn agent(&mut self, agent: &'a Agent) -> v1::Agent {
        // Rounded up, so that a filter with any time left still blocks.
        let milliseconds = |time: Time| time.as_nanos().div_ceil(1_000_000) as u64;
        let (spec, state, now) = (&agent.spec, agent.framework_state.as_deref(), self.now);
        let counts = state.iter().flat_map(|it| &it.counts);
        let mut counts = Vec::from_iter(counts.map(|(key, it)| (self.memberships[key], it)));
        counts.sort_unstable_by_key(|it| it.0);
        let before = [0].into_iter().chain(counts.iter().map(|it| it.0));
        let filters = state.into_iter().flat_map(|it| it.filters()).filter(|it| it.1.until > now);
        let mut entry = |key, resources, time| {
            (self.memberships[&key], self.bundle(resources), milliseconds(time))
        };
        v1::Agent {
            id: spec.id.clone(),
            name: spec.name.clone(),
            attributes: spec
                .attributes
                .iter()
                .map(|it| (it.name.clone(), it.value.clone(), it.is_text))
                .collect(),
            region: spec.region.clone(),
            zone: spec.zone.clone(),
            is_active: agent.is_active,
            last_offer: agent.last_offer,
            last_release: agent.last_release,
            last_failure: agent.last_failure,
            offers: agent
                .offers
                .iter()
                .map(|it| entry(it.membership, &it.resources, now.saturating_sub(it.made)))
                .collect(),
            filters: filters.map(|(key, it)| entry(key, &it.refused, it.until - now)).collect(),
            bundles: [&agent.total, &agent.free, &agent.used].map(|it| self.bundle(it)),
            counted: counts.iter().zip(before).map(|(it, before)| it.0 - before).collect(),
            counts: counts
                .iter()
                .map(|(_, it)| [it.executors, it.tasks, it.failures, it.declines])
                .collect(),
        }
    }

    fn bundle(&mut self, resources: &'a Resources) -> u32 {
        if let Some((_, position)) = self.last_bundle.filter(|last| last.0 == resources) {
            return position;
        }
        let bundle = Vec::from_iter(resources.with_copies().map(resource));
        let bytes = postcard::to_stdvec(&bundle).expect("every list knows its length");
        let position = *self.bundle_positions.entry(bytes).or_insert_with(|| {
            self.bundles.push(bundle);
            self.bundles.len() as u32 - 1
        });
        self.last_bundle = Some((resources, position));
        position
    }
}

pub(super) fn positions<Key: Eq + Hash>(keys: impl Iterator<Item = Key>) -> FxHashMap<Key, u32> {
    keys.zip(0..).collect()
}

pub(super) fn amounts(quantities: &Quantities) -> v1::Amounts {
    quantities.iter().map(|(name, amount)| (name.to_string(), amount)).collect()
}

fn config(config: &Config) -> v1::Config {
    v1::Config {
        interval: config.interval,
        minimums: config.minimums.iter().map(amounts).collect(),
        filter_gpu_agents: config.filter_gpu_agents,
        excluded_from_shares: config.excluded_from_shares.clone(),
        offer_timeout: config.offer_timeout,
        region: config.region.clone(),
        round_steps: config.round_steps,
    }
}

pub(super) fn resource((resource, copies): (Resource, u32)) -> v1::Resource {
    let reservations = resource.reservations.into_iter().map(|it| v1::Reservation {
        role: it.role,
        dynamic: it.dynamic,
        principal: it.principal,
        labels: it.labels,
    });
    v1::Resource {
        name: resource.name.to_string(),
        value: match resource.value {
            Value::Scalar(amount) => v1::Value::Scalar(amount),
            Value::Ranges(ranges) => {
                v1::Value::Ranges(ranges.iter().map(|it| it.into_inner()).collect())
            }
            Value::Set(set) => v1::Value::Set(set.into_iter().collect()),
        },
        reservations: reservations.collect(),
        volume: resource.volume.map(|volume| (volume.id, volume.shared)),
        copies,
    }
}

fn framework(Framework { profile, is_active, .. }: &Framework) -> v1::Framework {
    let [_, _, principal, labels] = profile.texts.parts();
    v1::Framework {
        id: profile.id.to_string(),
        name: profile.name.clone(),
        principal: String::from_utf8_lossy(principal).into_owned(),
        payer: profile.payer.to_string(),
        labels: labels.into(),
        arrival: profile.arrival,
        capabilities: profile.capabilities,
        demand: amounts(&profile.demand),
        is_active: *is_active,
    }
}

fn constraint(Constraint { selector, predicate }: &Constraint) -> (v1::Selector, v1::Predicate) {
    let selector = match selector {
        Selector::Hostname => v1::Selector::Hostname,
        Selector::Region => v1::Selector::Region,
        Selector::Zone => v1::Selector::Zone,
        Selector::Attribute(name) => v1::Selector::Attribute(name.clone()),
    };
    let predicate = match predicate {
        Predicate::Exists => v1::Predicate::Exists,
        Predicate::NotExists => v1::Predicate::NotExists,
        Predicate::Equals(text) => v1::Predicate::Equals(text.clone()),
        Predicate::NotEquals(text) => v1::Predicate::NotEquals(text.clone()),
        Predicate::Matches(pattern) => v1::Predicate::Matches(pattern.source().into()),
        Predicate::NotMatches(pattern) => v1::Predicate::NotMatches(pattern.source().into()),
    };
    (selector, predicate)
}
