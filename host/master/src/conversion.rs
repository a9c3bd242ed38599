//! Reservations and volumes, whether a framework or an operator asks for them.

use std::collections::BTreeMap;

use proffer_allocator::{AgentKey, OfferKey, Resource, Resources};
use proffer_mesos::{link, v1};
use serde::{Deserialize, Serialize};

use crate::refusal::ensure;
use crate::{Master, Time, resources};

/// Who asks for a conversion.
#[derive(Clone, Copy)]
pub(crate) struct Asker<'a> {
    pub principal: Option<&'a str>,
    /// The role of a framework's offer. Operators have none.
    pub role: Option<&'a str>,
    pub may_share: bool,
}

/// One form of some resources that is to become another.
#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    pub consumed: Resources,
    pub converted: Resources,
    /// Whether it only undoes reservations or volumes, which no limit may prevent.
    pub gives_up: bool,
}

impl Conversion {
    pub fn reserve(
        wanted: &[v1::Resource],
        source: &[v1::Resource],
        asker: Asker,
    ) -> Result<Self, String> {
        let wanted = resources::read(wanted, asker.role)?;
        resources::check_whole_gpus(&wanted)?;
        for resource in &wanted {
            let reservation = resource.reservations.last().filter(|it| it.dynamic);
            let reservation = reservation.ok_or_else(|| not_dynamic(resource))?;
            check_principal(asker, reservation.principal.as_deref(), "reservation")?;
            if let Some(role) = asker.role {
                ensure!(
                    reservation.role == role,
                    "A reserve operation was attempted for a resource with role '{}', but the \
                     resource was allocated to role '{role}'",
                    reservation.role
                );
            }
            // A volume's directory is named after its role.
            ensure!(
                resource.volume.is_none(),
                "Proffer does not support changing the reservation of a persistent volume"
            );
        }
        let converted = wanted.iter().cloned().collect();
        if source.is_empty() {
            return Ok(Self {
                consumed: changed(&wanted, pop_reservation),
                converted,
                gives_up: false,
            });
        }
        let source = resources::read(source, asker.role)?;
        let statically = |it: &mut Resource| it.reservations.retain(|level| !level.dynamic);
        ensure!(
            changed(&source, statically) == changed(&wanted, statically),
            "Source and target resources may differ only in their dynamic reservations"
        );
        Ok(Self { consumed: source.into_iter().collect(), converted, gives_up: false })
    }

    pub fn unreserve(reserved: &[v1::Resource], asker: Asker) -> Result<Self, String> {
        let reserved = resources::read(reserved, asker.role)?;
        resources::check_whole_gpus(&reserved)?;
        for resource in &reserved {
            let dynamic = resource.reservations.last().is_some_and(|it| it.dynamic);
            ensure!(dynamic, "{}", not_dynamic(resource));
            ensure!(
                resource.volume.is_none(),
                "A dynamically reserved persistent volume {resource} cannot be unreserved \
                 directly. Please destroy the persistent volume first then unreserve the resource"
            );
        }
        let converted = changed(&reserved, pop_reservation);
        Ok(Self { consumed: reserved.into_iter().collect(), converted, gives_up: true })
    }

    pub fn create(volumes: &[v1::Resource], asker: Asker) -> Result<Self, String> {
        let volumes = read_volumes(volumes, asker)?;
        for volume in volumes.iter().filter_map(|resource| resource.volume.as_ref()) {
            ensure!(!volume.read_only, "Read-only persistent volume not supported");
            ensure!(
                asker.may_share || !volume.shared,
                "Creating the shared volume '{}' needs the SHARED_RESOURCES capability",
                volume.id
            );
            check_principal(asker, volume.principal.as_deref(), "volume")?;
        }
        let consumed = changed(&volumes, |it| it.volume = None);
        Ok(Self { consumed, converted: volumes.into_iter().collect(), gives_up: false })
    }

    pub fn destroy(volumes: &[v1::Resource], asker: Asker) -> Result<Self, String> {
        read_volumes(volumes, asker).map(Self::unmake)
    }

    fn unmake(volumes: Vec<Resource>) -> Self {
        let converted = changed(&volumes, |it| it.volume = None);
        Self { consumed: volumes.into_iter().collect(), converted, gives_up: true }
    }

    pub fn applied_to(&self, resources: &Resources) -> Resources {
        resources.clone() - &self.consumed + &self.converted
    }
}

/// The generation in which each of an agent's volumes was made, by `ROLE/ID`. One that is not here
/// is no newer than what the agent has stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VolumeGenerations(BTreeMap<String, u64>);

impl VolumeGenerations {
    pub fn note(&mut self, conversion: &Conversion, generation: u64) {
        conversion.consumed.volumes().filter_map(Self::key).for_each(|it| _ = self.0.remove(&it));
        let made = conversion.converted.volumes().filter_map(Self::key);
        self.0.extend(made.map(|key| (key, generation)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn was_made_after(&self, resource: &Resource, generation: u64) -> bool {
        Self::key(resource).and_then(|key| self.0.get(&key)).is_some_and(|it| *it > generation)
    }

    fn key(resource: &Resource) -> Option<String> {
        let id = &resource.volume.as_ref()?.id;
        Some(format!("{}/{id}", resource.role()?))
    }
}

fn read_volumes(messages: &[v1::Resource], asker: Asker) -> Result<Vec<Resource>, String> {
    let volumes = resources::read(messages, asker.role)?;
    for resource in &volumes {
        ensure!(resource.volume.is_some(), "Not a persistent volume: {resource}");
        ensure!(resource.value.thousandths() > 0, "The volume {resource} has no size");
    }
    resources::check_unique_volumes(&volumes)?;
    Ok(volumes)
}

fn check_principal(asker: Asker, named: Option<&str>, what: &str) -> Result<(), String> {
    match asker.principal {
        Some(principal) if named != Some(principal) => {
            Err(format!("The {what} must name the principal who asks for it, '{principal}'"))
        }
        _ => Ok(()),
    }
}

fn not_dynamic(resource: &Resource) -> String {
    format!("Resource {resource} is not dynamically reserved")
}

fn pop_reservation(resource: &mut Resource) {
    resource.reservations.pop();
}

fn changed(resources: &[Resource], change: impl Fn(&mut Resource)) -> Resources {
    let mut copies = resources.to_vec();
    copies.iter_mut().for_each(change);
    copies.into_iter().collect()
}

/// Whether taking `wanted` away would leave less of `resources`.
pub(crate) fn overlap(resources: &Resources, wanted: &Resources) -> bool {
    resources.clone() - wanted != *resources
}

impl Master {
    /// Checks a conversion against the volumes that the agent has and uses.
    pub(crate) fn check_conversion(
        &self,
        agent: AgentKey,
        conversion: &Conversion,
    ) -> Result<(), String> {
        let books = self.allocator.agent(agent);
        for volume in conversion.consumed.volumes() {
            let volume = Resources::from(volume.clone());
            ensure!(books.total().contains(&volume), "Persistent volumes not found");
            ensure!(!books.used().contains(&volume), "Persistent volumes in use");
        }
        resources::check_unique_volumes(
            books.total().volumes().chain(conversion.converted.volumes()),
        )?;
        self.check_conversion_fits(agent, conversion)
    }

    /// Rescinds the offers that hold a volume which is about to be destroyed.
    pub(crate) fn rescind_volumes(&mut self, agent: AgentKey, conversion: &Conversion, now: Time) {
        let doomed = conversion.consumed.filter(|resource| resource.volume.is_some());
        let holds = |key: &OfferKey| {
            self.allocator.offer(*key).is_some_and(|offer| overlap(&offer.resources, &doomed))
        };
        let holders: Vec<_> = self.allocator.offers_on(agent).filter(holds).collect();
        self.rescind(holders, now);
    }

    /// Converts free resources, and has the agent and the store record the result.
    pub(crate) fn convert(&mut self, key: AgentKey, conversion: &Conversion) {
        self.allocator.convert(key, &conversion.consumed, &conversion.converted);
        let agent = &mut self.agents[key];
        agent.generation = agent.generation.saturating_add(1);
        agent.volumes.note(conversion, agent.generation);
        self.persist_agent(key);
        self.send_checkpoint(key);
    }

    /// Brings an agent up from the generation that it has stored.
    ///
    /// A volume that was made since may have the id of one that the agent still holds. So the agent
    /// first gets a total without such volumes, on which it deletes their namesakes.
    pub(crate) fn send_missed_checkpoints(&mut self, key: AgentKey, stored: u64) {
        let (agent, total) = (&self.agents[key], self.allocator.agent(key).total());
        if agent.generation <= stored {
            return;
        }
        let is_new = |volume: &&Resource| agent.volumes.was_made_after(volume, stored);
        let new = Vec::from_iter(total.volumes().filter(is_new).cloned());
        if !new.is_empty() {
            let total = resources::to_messages(&Conversion::unmake(new).applied_to(total));
            self.outbox
                .tell_agent(agent.link, link::Checkpoint { total, generation: Some(stored) });
        }
        self.send_checkpoint(key);
    }

    fn send_checkpoint(&mut self, key: AgentKey) {
        let agent = &self.agents[key];
        let total = resources::to_messages(self.allocator.agent(key).total());
        let checkpoint = link::Checkpoint { total, generation: Some(agent.generation) };
        self.outbox.tell_agent(agent.link, checkpoint);
    }
}
