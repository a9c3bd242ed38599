use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use proffer_mesos::v1::master_info::{Capability, capability};
use proffer_mesos::{MESOS_VERSION, v1};

use crate::{Limits, PreemptionBudget};

/// How a master behaves. The defaults are those of Mesos.
#[derive(Clone, Debug)]
pub struct Config {
    /// Who this master is; see [`master_info`]. Its id begins every id that it hands out, so it
    /// must be new at each start.
    pub info: v1::MasterInfo,
    /// Every round's seed derives from it.
    pub seed: u64,
    /// With an interval of zero, what a framework hands back is offered on at once. A refusal that
    /// launched nothing then lasts at least a second, so that no offer goes round for ever.
    pub allocator: proffer_allocator::Config,
    /// When rounds run.
    pub rounds: Rounds,
    /// The time between heartbeats on a stream, if there are any.
    pub heartbeat_interval: Option<Duration>,
    /// The time between pings. Without them no agent becomes unreachable.
    pub agent_ping_timeout: Option<Duration>,
    /// How many pings in a row an agent may miss.
    pub max_agent_ping_timeouts: u32,
    /// How long the agents in the store have to return after a restart.
    pub agent_reregister_timeout: Duration,
    /// How much running work policies may take back.
    pub preemption_budget: PreemptionBudget,
    /// How much the master holds.
    pub limits: Limits,
    /// Whether to emit [`Output::Observed`](crate::Output::Observed).
    pub observe: bool,
    /// Shown as they are to anyone who may read the state, so they must hold no secret.
    pub flags: BTreeMap<String, String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            info: master_info("master", "localhost", ([127, 0, 0, 1], 5050).into()),
            seed: 0,
            allocator: proffer_allocator::Config::default(),
            rounds: Rounds::Automatic,
            heartbeat_interval: Some(Duration::from_secs(15)),
            agent_ping_timeout: Some(Duration::from_secs(15)),
            max_agent_ping_timeouts: 5,
            agent_reregister_timeout: Duration::from_mins(10),
            preemption_budget: PreemptionBudget::default(),
            limits: Limits::default(),
            observe: false,
            flags: BTreeMap::new(),
        }
    }
}

/// When rounds run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounds {
    /// A full round each interval, and others at once over the agents that an event affects.
    Automatic,
    /// The same, but idle time is skipped: the gap after a fruitless round doubles, and timed
    /// rounds stop until something happens.
    Simulated {
        /// For how long a policy that depends on time is given the chance to change its mind.
        patience: Duration,
    },
    /// Only [`Master::start_full_round`](crate::Master::start_full_round) starts one.
    Manual,
}

/// Describes a master as Mesos's clients expect.
pub fn master_info(id: &str, hostname: &str, address: SocketAddr) -> v1::MasterInfo {
    let capabilities =
        [capability::Type::AgentUpdate, capability::Type::AgentDraining, capability::Type::QuotaV2];
    v1::MasterInfo {
        id: id.to_owned(),
        ip: match address.ip() {
            IpAddr::V4(ip) => u32::from_le_bytes(ip.octets()),
            IpAddr::V6(_) => 0,
        },
        port: address.port().into(),
        pid: Some(format!("master@{address}")),
        hostname: Some(hostname.to_owned()),
        version: Some(MESOS_VERSION.to_owned()),
        address: Some(v1::Address {
            hostname: Some(hostname.to_owned()),
            ip: Some(address.ip().to_string()),
            port: address.port().into(),
        }),
        domain: None,
        capabilities: capabilities.map(|it| Capability { r#type: Some(it.into()) }).into(),
    }
}
