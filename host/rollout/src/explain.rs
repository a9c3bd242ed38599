//! "Why do I get no offers?" in words. The causes come from the planner; this only groups them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use proffer_allocator::{
    Cause, FrameworkKey, GangBar, LimitUse, Rival, RoundFault, RoundInput, Subject,
};
use proffer_sdk::abi::from_thousandths as amount;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Time;
use crate::{Lineup, PolicyId};

/// How many of one agent's causes are spelt out.
const MAX_CAUSES_TOLD: usize = 4;

/// What a round would do for one framework now, agent by agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The framework's id.
    pub framework_id: String,
    /// The framework's name.
    pub framework: String,
    /// The policy that was asked.
    pub policy: PolicyId,
    /// Absent if it has never had an offer.
    pub seconds_since_offer: Option<f64>,
    /// How many offers it has not answered.
    pub open_offers: u32,
    /// The largest first.
    pub groups: Vec<Group>,
    /// The limits that bind its roles.
    #[serde(default)]
    pub quota_limits: Vec<QuotaLimit>,
    /// How many of its roles have no groups, because it has too many to explain.
    #[serde(default)]
    pub roles_left_out: usize,
    /// If the deciding policy faults on this framework and so is not asked about it: that fault.
    pub set_aside: Option<String>,
}

/// A top-level role's limit on one resource, and how much of it is taken.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct QuotaLimit {
    /// The role that has the limit. It binds those below it too.
    pub role: String,
    /// What it limits.
    pub resource: String,
    /// The most that the role may have.
    pub limit: f64,
    /// How much is in use or reserved.
    pub consumed: f64,
    /// How much is on offer.
    pub offered: f64,
    /// How much more may be offered.
    pub left: f64,
    /// The same in words.
    pub text: String,
}

impl From<LimitUse> for QuotaLimit {
    fn from(limit: LimitUse) -> Self {
        Self {
            text: limits_in_words(std::slice::from_ref(&limit)),
            role: limit.role.to_string(),
            resource: limit.resource.to_string(),
            limit: amount(limit.limit),
            consumed: amount(limit.consumed),
            offered: amount(limit.offered),
            left: amount(limit.left()),
        }
    }
}

/// The agents that one cause keeps from the framework, in one of its roles.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// `would_offer`, `disconnected`, `suppressed`, `agent_inactive`, `constraints`, `region`,
    /// `gang`, `filter`, `on_offer`, `outranked`, `reservation`, `quota_limit`, `quota_headroom`,
    /// `capability`, `policy`, `set_aside` or `nothing_free`.
    pub cause: String,
    /// The cause in words.
    pub text: String,
    /// The framework's role.
    pub role: String,
    /// How many agents, listed or not.
    pub count: usize,
    /// The first few.
    pub agents: Vec<AgentReport>,
}

/// One agent of a group.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentReport {
    /// The agent's id.
    pub id: String,
    /// Its host name.
    pub name: String,
    /// What is neither in use nor on offer.
    pub free: String,
    /// Every cause on this agent, with amounts and times.
    pub detail: String,
}

/// Plans a round and reports on one framework, listing up to `agents_listed` agents in each group.
pub fn report(
    input: &RoundInput,
    lineup: &Lineup,
    framework: FrameworkKey,
    agents_listed: usize,
) -> Result<Report, RoundFault> {
    let (cluster, now, informed) = (&input.cluster, input.now, std::cell::OnceCell::new());
    // The round may hold a fault that no live one has met yet.
    let (explanations, policy) = lineup.explain(input, framework).or_else(|_| {
        let found = lineup.plan(input, &AtomicBool::new(false)).faults;
        informed.get_or_init(|| lineup.knowing(&found)).explain(input, framework)
    })?;
    let mut set_aside = informed.get().unwrap_or(lineup).set_aside.iter();
    let set_aside = set_aside.find(|it| it.subject.subject == Subject::Framework(framework));
    let mut groups = BTreeMap::new();
    for explanation in explanations {
        let Some(first) = explanation.causes.first() else { continue };
        let (cause, text) = heading(first, framework, policy);
        let key = (explanation.role.clone(), text.clone());
        let group = groups.entry(key).or_insert_with(|| {
            let role = explanation.role.to_string();
            Group { cause: cause.into(), text, role, count: 0, agents: Vec::new() }
        });
        group.count += 1;
        if group.agents.len() < agents_listed {
            let agent = cluster.agent(explanation.agent);
            group.agents.push(AgentReport {
                id: agent.id().into(),
                name: agent.name().into(),
                free: agent.free().to_string(),
                detail: sentence(&explanation.causes, framework, policy, now),
            });
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    let members: Vec<_> = cluster.members_of(framework).collect();
    let last_offer = members.iter().filter_map(|member| member.last_offer).reduce(f64::max);
    let limits = members.iter().flat_map(|member| cluster.limits_on(member.role));
    let limits = BTreeMap::from_iter(limits.map(|it| ((it.role.clone(), it.resource.clone()), it)));
    Ok(Report {
        framework_id: members.first().map(|it| it.id.to_string()).unwrap_or_default(),
        framework: members.first().map(|it| it.name.into()).unwrap_or_default(),
        policy: policy.clone(),
        set_aside: set_aside.map(|it| format!("{} faulted: {}", lineup.policy.id, it.fault)),
        seconds_since_offer: last_offer.map(|last| (now.as_secs_f64() - last).max(0.0)),
        open_offers: members.iter().map(|member| member.open_offers).sum(),
        groups,
        quota_limits: limits.into_values().map(QuotaLimit::from).collect(),
        roles_left_out: members.len().saturating_sub(proffer_allocator::roles_explained(cluster)),
    })
}

/// A length of time, to about two figures: `250ms`, `4.2s`, `3m 20s`, `13d 23h`.
pub fn span(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.subsec_millis()),
        1..10 => format!("{}s", (time.as_secs_f64() * 10.0).round() / 10.0),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 if seconds % 60 == 0 => format!("{}m", seconds / 60),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 if seconds % 3600 < 60 => format!("{}h", seconds / 3600),
        seconds @ 3600..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// One agent's causes, with their particulars.
pub(crate) fn sentence(
    causes: &[Cause],
    framework: FrameworkKey,
    policy: &PolicyId,
    now: Time,
) -> String {
    let tell = |cause: &Cause| {
        let (_, text) = heading(cause, framework, policy);
        match cause {
            Cause::Filter { until } => {
                format!("{text}, for another {}", span(until.saturating_sub(now)))
            }
            Cause::OnOffer { since, .. } => {
                format!("{text}, for the last {}", span(now.saturating_sub(*since)))
            }
            Cause::WouldOffer(it) if causes.len() > 1 => format!("the next round may offer {it}"),
            Cause::WouldOffer(it) | Cause::Reserved(it) | Cause::Capability(it) => {
                format!("{text}: {it}")
            }
            Cause::QuotaLimit { withheld, .. } => format!("{text}, which keeps out {withheld}"),
            Cause::Headroom { withheld, .. } => format!("{text}: {withheld}"),
            _ => text,
        }
    };
    let mut parts: Vec<_> = causes.iter().take(MAX_CAUSES_TOLD).map(tell).collect();
    parts.extend(
        causes.get(MAX_CAUSES_TOLD).map(|_| format!("and {} more", causes.len() - MAX_CAUSES_TOLD)),
    );
    parts.join("; ")
}

/// A cause's fixed name, and what all agents with that cause have in common.
fn heading(cause: &Cause, framework: FrameworkKey, policy: &PolicyId) -> (&'static str, String) {
    let rival = |it: &Rival| match it.key == framework {
        true => format!("this framework itself, in role {}", it.role),
        false => format!("{} ({})", it.name, it.id),
    };
    let (name, text) = match cause {
        Cause::WouldOffer(_) => {
            ("would_offer", "nothing is in the way, and the next round may offer it")
        }
        Cause::Disconnected => ("disconnected", "the framework is disconnected"),
        Cause::Suppressed => {
            ("suppressed", "the framework has suppressed offers, until it revives")
        }
        Cause::AgentInactive => {
            ("agent_inactive", "the agent is deactivated, drained or disconnected")
        }
        Cause::Constraints => ("constraints", "excluded by the framework's own offer constraints"),
        Cause::Held => ("preemption", "room is being made there for another framework"),
        Cause::RemoteRegion => {
            ("region", "in another region, and the framework lacks REGION_AWARE")
        }
        Cause::Gang(GangBar::Served) => ("gang", "its gang has had its offers"),
        Cause::Gang(GangBar::NoRoom) => (
            "gang",
            "its tasks must start together, and there is no room for them all on the agents or in its quota",
        ),
        Cause::Filter { .. } => ("filter", "under the framework's own decline filter"),
        Cause::OnOffer { to, .. } => return ("on_offer", format!("on offer to {}", rival(to))),
        Cause::Outranked(by) => return ("outranked", format!("outranked by {}", rival(by))),
        Cause::Reserved(_) => ("reservation", "reserved for another role"),
        Cause::QuotaLimit { limits, .. } => return ("quota_limit", limits_in_words(limits)),
        Cause::Headroom { roles, .. } => {
            let more =
                roles.get(3).map_or(String::new(), |_| format!(" and {} more", roles.len() - 3));
            let named = roles[..roles.len().min(3)].join(", ");
            return (
                "quota_headroom",
                format!("withheld for the quota guarantee of {named}{more}"),
            );
        }
        Cause::Capability(_) => (
            "capability",
            "the framework lacks the capability SHARED_RESOURCES or RESERVATION_REFINEMENT",
        ),
        Cause::Policy { link, reason } => {
            let speaker = match link.and_then(|link| policy.links.get(link)) {
                _ if policy.links.is_empty() => {
                    format!("policy {} {}", policy.name, policy.version)
                }
                Some(link) => format!("link {} {}", link.name, link.version),
                None => "a rule of Mesos's that no link waives".into(),
            };
            return ("policy", format!("{speaker} says: {reason}"));
        }
        Cause::NothingFree => ("nothing_free", "nothing free"),
        Cause::LeftOut(Subject::Framework(_)) => {
            ("set_aside", "the policy faults on this framework, and nothing else may serve it")
        }
        Cause::LeftOut(Subject::Agent(_)) => {
            ("set_aside", "the policy faults on this agent, so at most a fallback offers it")
        }
    };
    (name, text.into())
}

/// Such as `the quota limit of role ml leaves 1 of 4 cpus (3 in use)`. They are all of one role.
fn limits_in_words(limits: &[LimitUse]) -> String {
    let figures = limits.iter().map(|limit| {
        let taken = [
            (limit.consumed, "in use"),
            (limit.offered, "on offer"),
            (limit.unreported, "on agents that have yet to return"),
        ];
        let taken = taken.into_iter().filter(|it| it.0 > 0);
        let taken = Vec::from_iter(taken.map(|(it, how)| format!("{} {how}", amount(it))));
        let taken =
            if taken.is_empty() { String::new() } else { format!(" ({})", taken.join(", ")) };
        format!("{} of {} {}{taken}", amount(limit.left()), amount(limit.limit), limit.resource)
    });
    let role = limits.first().map_or("", |limit| &limit.role);
    format!("the quota limit of role {role} leaves {}", Vec::from_iter(figures).join(" and "))
}
