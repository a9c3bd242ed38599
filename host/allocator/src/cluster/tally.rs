use std::collections::BTreeMap;

use super::AgentKey;
use crate::{Quantities, Resource, Resources};

/// A shared volume is known by its agent, its role and its id.
type SharedVolume = (AgentKey, String, String);

/// The sum of bundles from many agents, in which a shared volume counts once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub amounts: Quantities,
    users: BTreeMap<SharedVolume, u32>,
}

/// A bundle on its way into or out of several tallies.
pub(crate) struct Entry<'a> {
    agent: AgentKey,
    resources: &'a Resources,
    pub exclusive: Quantities,
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn new(agent: AgentKey, resources: &'a Resources) -> Self {
        let exclusive = match resources.has_shared() {
            true => resources.non_shared().quantities(),
            false => resources.quantities(),
        };
        Self { agent, resources, exclusive }
    }

    fn shared(&self) -> impl Iterator<Item = (SharedVolume, Quantities)> {
        self.resources.volumes().filter(|it| it.is_shared()).map(|resource: &Resource| {
            let id = resource.volume.as_ref().map(|volume| volume.id.clone()).unwrap_or_default();
            let size =
                Quantities::from_iter([(resource.name.clone(), resource.value.thousandths())]);
            ((self.agent, resource.role().unwrap_or_default().to_owned(), id), size)
        })
    }
}

impl Tally {
    #[inline]
    pub fn add(&mut self, entry: &Entry) {
        self.amounts += &entry.exclusive;
        if entry.resources.has_shared() {
            self.add_shared(entry);
        }
    }

    #[inline]
    pub fn subtract(&mut self, entry: &Entry) {
        self.amounts -= &entry.exclusive;
        if entry.resources.has_shared() {
            self.subtract_shared(entry);
        }
    }

    fn add_shared(&mut self, entry: &Entry) {
        for (volume, size) in entry.shared() {
            let users = self.users.entry(volume).or_default();
            *users += 1;
            if *users == 1 {
                self.amounts += &size;
            }
        }
    }

    fn subtract_shared(&mut self, entry: &Entry) {
        for (volume, size) in entry.shared() {
            match self.users.remove(&volume) {
                Some(1) => self.amounts -= &size,
                Some(users) => drop(self.users.insert(volume, users - 1)),
                None => {}
            }
        }
    }
}
