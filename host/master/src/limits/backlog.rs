//! Keeps one framework from filling an agent's link, which all the agent's tenants share.
//!
//! A driver drops a link that falls too far behind, and the tasks of frameworks that do not
//! checkpoint end with it. So long before that, calls that would send much are refused.

use proffer_allocator::{AgentKey, FrameworkKey};
use proffer_mesos::scheduler::Call;
use prost::Message;

use super::KIB;
use crate::{Connection, Master, RefusedCall};

/// An agent takes calls of up to this size as fast as a master can.
const SMALL_CALL_BYTES: u64 = 16 * KIB;

impl Master {
    /// Says whether an agent's link has much waiting to be sent.
    pub fn set_congested(&mut self, link: Connection, is_congested: bool) {
        match is_congested {
            true => self.congested.insert(link),
            false => self.congested.remove(&link),
        };
    }

    /// Refuses a framework's call if it would add much to a congested link.
    pub(crate) fn check_backlog(&self, key: FrameworkKey, call: &Call) -> Result<(), RefusedCall> {
        if self.congested.is_empty() {
            return Ok(());
        }
        let framework = &self.frameworks[key];
        // Each launch carries the framework's description.
        let copied = if call.accept.is_some() { framework.info_bytes } else { 0 };
        if call.encoded_len() as u64 + copied <= SMALL_CALL_BYTES {
            return Ok(());
        }
        let named = [
            call.message.as_ref().map(|it| &it.agent_id),
            call.shutdown.as_ref().map(|it| &it.agent_id),
            call.acknowledge.as_ref().map(|it| &it.agent_id),
        ];
        let named = named.into_iter().flatten().filter_map(|id| self.agents.key(id));
        let offers = call.accept.iter().flat_map(|accept| &accept.offer_ids);
        let offered = offers.filter_map(|id| Some(self.find_offer(id)?.1.agent));
        let describes_itself = call.subscribe.is_some() || call.update_framework.is_some();
        let told = framework.agents.iter().copied().filter(|_| describes_itself);
        let is_congested = |agent: &AgentKey| {
            self.agents[*agent].link.is_some_and(|link| self.congested.contains(&link))
        };
        let Some(agent) = named.chain(offered).chain(told).find(is_congested) else {
            return Ok(());
        };
        let id = &self.agents[agent].address.id;
        Err(RefusedCall::new(
            503,
            format!("Agent {id} has yet to take what it was sent: try again"),
        ))
    }
}
