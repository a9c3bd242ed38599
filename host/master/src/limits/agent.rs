//! How large an agent's description may be, and how much may be reserved on it.

use proffer_allocator::{AgentKey, Resources};
use proffer_mesos::{link, to_json_value, v1};
use prost::Message;

use super::{KIB, MIB, Total, check_bytes, size};
use crate::conversion::Conversion;
use crate::refusal::ensure;
use crate::resources::{self, MAX_RESOURCES};
use crate::{Master, role};

const MAX_INFO_BYTES: u64 = 256 * KIB;
const MAX_ATTRIBUTES: usize = 256;
/// A pattern takes time for each byte of the text that it is matched against.
const MAX_TEXT_BYTES: u64 = KIB;

/// The labels, principals and path of one reservation or volume.
const MAX_RESERVATION_TEXT_BYTES: u64 = 16 * KIB;
/// All the reservations and volumes of one agent, which are stored as one record.
const MAX_RESERVATION_BYTES: u64 = 4 * MIB;

/// A round lists each custom resource as total, free and used.
const RECORD_BYTES_PER_NAME: usize = 48;

pub(crate) fn check_info(info: &v1::AgentInfo, ip: &str, version: &str) -> Result<(), String> {
    ensure!(
        info.attributes.len() <= MAX_ATTRIBUTES,
        "An agent may have at most {MAX_ATTRIBUTES} attributes"
    );
    let mut texts =
        vec![("The host name", &*info.hostname), ("The address", ip), ("The version", version)];
    if let Some(domain) = info.domain.as_ref().and_then(|it| it.fault_domain.as_ref()) {
        texts.extend([("The region", &*domain.region.name), ("The zone", &domain.zone.name)]);
    }
    for attribute in &info.attributes {
        texts.push(("An attribute's name", &attribute.name));
        texts.extend(attribute.text.iter().map(|text| ("An attribute's value", &*text.value)));
    }
    texts.into_iter().try_for_each(|(what, text)| check_bytes(what, text.len(), MAX_TEXT_BYTES))?;
    info.resources.iter().try_for_each(|resource| resources::check_name(&resource.name))?;
    check_bytes("The agent's attributes and resources", info.encoded_len(), MAX_INFO_BYTES)
}

fn bytes_of(info: &v1::AgentInfo, total: &Resources) -> u64 {
    (info.encoded_len() + RECORD_BYTES_PER_NAME * total.quantities().uncommon_names().len()) as u64
}

impl Master {
    /// Checks that there is room for an agent. One that returns as it was, or with work that this
    /// master has not heard of, is always let in.
    pub(crate) fn check_agent_fits(
        &self,
        call: &link::Register,
        total: &Resources,
    ) -> Result<(), String> {
        let info = &call.agent_info;
        let registered = info.id.as_ref().and_then(|id| self.agents.key(id));
        let known = registered.map(|key| &self.agents[key].declared.info);
        let known = known.or_else(|| Some(&self.recall(info.id.as_ref()?)?.info.0));
        let has_work = !call.tasks.is_empty() || total.volumes().next().is_some();
        // The store has it as JSON, in which an absent field has become its default.
        let is_same = |known| to_json_value::<v1::AgentInfo>(known) == to_json_value(info);
        let is_kept = || known.map_or(info.id.is_some() && has_work, is_same);
        self.check_new_description(call, total, known)
            .or_else(|why| if is_kept() { Ok(()) } else { Err(why) })
    }

    fn check_new_description(
        &self,
        call: &link::Register,
        total: &Resources,
        known: Option<&v1::AgentInfo>,
    ) -> Result<(), String> {
        let info = &call.agent_info;
        check_info(info, &call.ip, &call.version)?;
        let (amounts, in_cluster) = (total.quantities(), self.allocator.total());
        let new_names = amounts.uncommon_names().filter(|name| in_cluster.amount(name) == 0.0);
        let bytes_before = known.map_or(0, |known| bytes_of(known, total));
        let more = [
            (Total::Agents, known.is_none().into()),
            (Total::AgentBytes, bytes_of(info, total).saturating_sub(bytes_before)),
            (Total::ResourceKinds, new_names.count() as u64),
        ];
        more.into_iter().try_for_each(|(total, more)| self.check_room("", total, more))
    }

    /// Enters an agent's present description in the totals.
    pub(crate) fn count_agent(&mut self, key: AgentKey) {
        let bytes = bytes_of(&self.agents[key].address.info, self.allocator.agent(key).total());
        self.totals_in_use.set_agent(key, Some(bytes));
    }

    /// Checks that there is room for the reservations or volumes that a conversion adds.
    pub(crate) fn check_conversion_fits(
        &self,
        agent: AgentKey,
        conversion: &Conversion,
    ) -> Result<(), String> {
        let before = self.allocator.agent(agent).total();
        let after = conversion.applied_to(before);
        ensure!(
            after.iter().count() <= MAX_RESOURCES,
            "An agent can have at most {MAX_RESOURCES} reservations and volumes"
        );
        let grown = after.footprint().bytes.saturating_sub(before.footprint().bytes);
        if grown == 0 || conversion.gives_up {
            return Ok(());
        }
        for resource in conversion.converted.iter() {
            let bytes = resource.text_bytes() as usize;
            check_bytes("The text of a reservation or volume", bytes, MAX_RESERVATION_TEXT_BYTES)?;
            resource.role().into_iter().try_for_each(role::check_size)?;
        }
        ensure!(
            after.footprint().bytes <= MAX_RESERVATION_BYTES,
            "An agent's reservations and volumes may come to {}",
            size(MAX_RESERVATION_BYTES)
        );
        let (most_entries, most_bytes) = (MAX_RESOURCES as u64 / 2, MAX_RESERVATION_BYTES / 2);
        let made = after.made_by_principal();
        for principal in conversion.converted.made_by_principal().into_keys() {
            let own = made.get(principal).copied().unwrap_or_default();
            ensure!(
                own.entries <= most_entries && own.bytes <= most_bytes,
                "On one agent, one principal may have {most_entries} reservations and volumes, of \
                 {} in all",
                size(most_bytes)
            );
            self.check_room(principal, Total::ReservationBytes, grown)?;
        }
        Ok(())
    }
}
