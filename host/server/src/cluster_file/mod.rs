//! The cluster as a file: all that operators have set, to export and to apply.

mod apply;
mod export;
mod format;

use std::collections::BTreeMap;

pub use format::{
    Applied, ClusterFile, Difference, FormatError, Link, MAX_FILE_BYTES, RoleQuota, Scalar,
    TableRows,
};
use proffer_access::Need;
use proffer_master::AgentLabels;

use crate::http::openapi::Api;

pub(crate) fn routes(api: Api) -> Api {
    api.get("/proffer/v1/cluster/export", Need::Read, export::export, "Give the cluster as a file")
        .post(
            "/proffer/v1/cluster/apply",
            Need::Operate,
            apply::apply,
            "Make the cluster as a file says",
        )
}

/// The agents that each host name stands for. One that is away yields to one that is registered.
fn by_hostname(agents: &[AgentLabels]) -> BTreeMap<&str, Vec<&AgentLabels>> {
    let mut named = BTreeMap::<_, Vec<&AgentLabels>>::new();
    agents.iter().for_each(|agent| named.entry(&*agent.hostname).or_default().push(agent));
    for namesakes in named.values_mut().filter(|all| all.iter().any(|it| it.is_registered)) {
        namesakes.retain(|agent| agent.is_registered);
    }
    named
}
