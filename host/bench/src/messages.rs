//! What the made-up agents and frameworks say, in a benchmark and under load alike.

use proffer_mesos::scheduler::Call;
use proffer_mesos::v1::framework_info::{Capability, capability};
use proffer_mesos::v1::offer::Operation;
use proffer_mesos::{link, ranges, scalar, v1};

pub const AGENT_CPUS: f64 = 24.0;
pub const AGENT_MEM: f64 = 4096.0;

/// The agent of Mesos's own allocator benchmarks.
pub fn registration(index: usize) -> link::Register {
    let resources = vec![
        scalar("cpus", AGENT_CPUS),
        scalar("mem", AGENT_MEM),
        scalar("disk", 4096.0),
        ranges("ports", [31_000..=32_000]),
    ];
    link::Register {
        agent_info: v1::AgentInfo {
            hostname: format!("agent-{index}"),
            resources,
            ..Default::default()
        },
        ip: "127.0.0.1".into(),
        version: proffer_mesos::MESOS_VERSION.into(),
        ..Default::default()
    }
}

pub fn agent_index(hostname: &str) -> Option<usize> {
    hostname.strip_prefix("agent-")?.parse().ok()
}

pub fn framework(index: usize, role: String) -> v1::FrameworkInfo {
    v1::FrameworkInfo {
        user: "nobody".into(),
        name: format!("framework-{index}"),
        roles: vec![role],
        capabilities: vec![Capability { r#type: Some(capability::Type::MultiRole.into()) }],
        ..Default::default()
    }
}

/// Launches tasks on an offer, or declines it if there are none.
pub fn accept(offer: &v1::Offer, task_infos: Vec<v1::TaskInfo>, refuse_seconds: f64) -> Call {
    let launch = (!task_infos.is_empty()).then(|| Operation::launch(task_infos));
    let filters = v1::Filters { refuse_seconds: Some(refuse_seconds) };
    let accept = Call::accept(vec![offer.id.clone()], launch.into_iter().collect(), filters);
    Call { framework_id: Some(offer.framework_id.clone()), ..accept }
}

pub fn acknowledge(framework: &v1::FrameworkId, status: v1::TaskStatus) -> Option<Call> {
    Some(Call { framework_id: Some(framework.clone()), ..Call::acknowledge(&status)? })
}

/// A task that takes all of an offer, and is named after it.
pub fn task(offer: &v1::Offer) -> v1::TaskInfo {
    v1::TaskInfo {
        name: "task".into(),
        task_id: offer.id.value.clone().into(),
        agent_id: offer.agent_id.clone(),
        resources: offer.resources.clone(),
        command: Some(v1::CommandInfo { value: Some("true".into()), ..Default::default() }),
        ..Default::default()
    }
}

/// With no `uuid`, it needs no acknowledgement.
pub fn update(launch: &link::Launch, state: v1::TaskState, uuid: Option<Vec<u8>>) -> link::Update {
    let status = v1::TaskStatus {
        task_id: launch.task.task_id.clone(),
        state: state.into(),
        agent_id: Some(launch.task.agent_id.clone()),
        source: Some(v1::task_status::Source::Executor.into()),
        uuid,
        ..Default::default()
    };
    let framework_id = launch.framework.id.clone().unwrap_or_default();
    link::Update { framework_id, status, latest_state: state.into() }
}
