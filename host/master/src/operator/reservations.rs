//! Reservations and volumes as an operator names them: by role and amount, or by id.
//!
//! Mesos's calls need each resource spelt out with its principal and labels. Here those are looked up.

use proffer_allocator::{Reservation, Resource, Resources, Volume};
use proffer_mesos::v1;

use super::Prepared;
use crate::conversion::{Asker, Conversion};
use crate::{Master, RefusedCall, resources};

/// A persistent volume that is to be made.
#[allow(missing_docs)]
pub struct NewVolume {
    pub id: String,
    pub role: String,
    pub megabytes: f64,
    /// Where it appears in a sandbox.
    pub path: String,
    pub shared: bool,
}

/// The caller's principal is already in what it is given.
const OPERATOR: Asker = Asker { principal: None, role: None, may_share: true };

impl Master {
    /// Like [`Self::prepare`], for reserving unreserved resources.
    pub fn prepare_reserve(
        &self,
        agent: v1::AgentId,
        role: &str,
        wanted: &Resources,
        principal: Option<String>,
    ) -> Result<Prepared, RefusedCall> {
        let reservation =
            Reservation { role: role.into(), dynamic: true, principal, labels: Vec::new() };
        let reserved = with_reservations(wanted, &[reservation]);
        self.prepare_conversion(
            agent,
            Conversion::reserve(&resources::to_messages(&reserved), &[], OPERATOR),
        )
    }

    /// The same for giving back this much of a role's dynamic reservations, or all that no volume has.
    pub fn prepare_unreserve(
        &self,
        agent: v1::AgentId,
        role: &str,
        wanted: Option<Resources>,
    ) -> Result<Prepared, RefusedCall> {
        let is_dynamic = |it: &Resource| it.reservations.last().is_some_and(|it| it.dynamic);
        let (all, unused) = self.reserved_for(&agent, role)?;
        let [all, unused] = [all, unused].map(|it| it.filter(is_dynamic));
        let taken = match wanted {
            Some(wanted) => take(&unused, &wanted).or_else(|| take(&all, &wanted)),
            None => Some(all.clone()).filter(|all| !all.is_empty()),
        };
        let lacking = || match all.is_empty() {
            true => format!("the agent has no dynamic reservation for {role} outside volumes"),
            false => format!("the agent's dynamic reservations for {role} come to only {all}"),
        };
        let taken = taken.ok_or_else(|| RefusedCall::new(409, lacking()))?;
        self.prepare_conversion(
            agent,
            Conversion::unreserve(&resources::to_messages(&taken), OPERATOR),
        )
    }

    /// The same for making a volume of disk that is reserved for its role.
    pub fn prepare_volume(
        &self,
        agent: v1::AgentId,
        NewVolume { id, role, megabytes, path, shared }: NewVolume,
        principal: Option<String>,
    ) -> Result<Prepared, RefusedCall> {
        let wanted = Resource::scalar("disk", megabytes);
        let is_enough = |it: &Resource| {
            it.name == wanted.name && it.value.thousandths() >= wanted.value.thousandths()
        };
        let disk = self.reserved_for(&agent, &role)?.1.iter().find(is_enough).ok_or_else(|| {
            let text = format!(
                "no reservation for {role} on the agent has {megabytes} MB of unused disk: make one with \
                 `proffer reserve {agent} {role} disk:{megabytes}`"
            );
            RefusedCall::new(409, text)
        })?;
        let volume = Volume { id, principal, container_path: path, read_only: false, shared };
        let volume = Resource { value: wanted.value, volume: Some(volume), ..disk };
        self.prepare_conversion(
            agent,
            Conversion::create(&resources::to_messages(&volume.into()), OPERATOR),
        )
    }

    /// The same for destroying the only volume that has this whole id, among those that are asked about.
    pub fn prepare_volume_removal(
        &self,
        id: &str,
        agent: Option<v1::AgentId>,
        role: Option<&str>,
    ) -> Result<Prepared, RefusedCall> {
        let agents = self.agents.iter().map(|(key, it)| (key, &it.address.id));
        let volumes = agents.filter(|it| agent.as_ref().is_none_or(|id| id == it.1)).flat_map(
            |(key, agent)| {
                self.allocator.agent(key).total().volumes().map(move |volume| (agent, volume))
            },
        );
        let is_meant = |(_, it): &(_, &Resource)| {
            it.volume.as_ref().is_some_and(|it| it.id == id)
                && (role.is_none() || it.role() == role)
        };
        match Vec::from_iter(volumes.filter(is_meant))[..] {
            [(agent, volume)] => {
                let volume = resources::to_messages(&volume.clone().into());
                self.prepare_conversion(agent.clone(), Conversion::destroy(&volume, OPERATOR))
            }
            [] => Err(RefusedCall::new(
                404,
                format!("there is no volume {id:?}: `proffer volumes` lists them"),
            )),
            ref several => {
                let text = format!(
                    "{} volumes have the id {id:?}: name its agent or its role",
                    several.len()
                );
                Err(RefusedCall::new(409, text))
            }
        }
    }

    /// What is reserved for just this role outside volumes, and the part of it that is not in use.
    fn reserved_for(
        &self,
        agent: &v1::AgentId,
        role: &str,
    ) -> Result<(Resources, Resources), RefusedCall> {
        let away = || RefusedCall::new(409, "the agent is away: try again when it has returned");
        let books = self.agent_books(agent).ok_or_else(away)?;
        let all = books.total().filter(|it| it.role() == Some(role) && it.volume.is_none());
        Ok((all.clone(), all - books.used()))
    }
}

fn with_reservations(resources: &Resources, reservations: &[Reservation]) -> Resources {
    resources.iter().map(|it| Resource { reservations: reservations.to_vec(), ..it }).collect()
}

/// The part of `reserved` that comes to `wanted`, which has no reservations.
fn take(reserved: &Resources, wanted: &Resources) -> Option<Resources> {
    let (mut taken, mut missing) = (Resources::default(), wanted.clone());
    for resource in reserved.iter() {
        let asked = with_reservations(&missing, &resource.reservations);
        let lacking = asked.clone() - &resource.into();
        taken += &(asked - &lacking);
        missing = with_reservations(&lacking, &[]);
    }
    missing.is_empty().then_some(taken)
}
