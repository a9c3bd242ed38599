use std::collections::BTreeMap;

use super::{AgentKey, RoleKey};
use crate::{Quantities, Resource, Resources};

/// A shared volume is known by its agent, its role and its id.
pub(crate) type SharedVolume = (AgentKey, String, String);

/// The sum of bundles from many agents, in which a shared volume counts once for each role that
/// holds it. So, as in Mesos, a parent role is charged twice for a volume that two children share.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    pub amounts: Quantities,
    pub users: BTreeMap<(SharedVolume, RoleKey), Users>,
}

#[derive(Clone, Debug)]
pub(crate) struct Users {
    pub count: u32,
    pub size: Quantities,
}

/// A bundle on its way into or out of several tallies.
pub(crate) struct Entry<'a> {
    agent: AgentKey,
    holder: RoleKey,
    resources: &'a Resources,
    pub exclusive: Quantities,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub fn new(agent: AgentKey, holder: RoleKey, resources: &'a Resources) -> Self {
        let exclusive = match resources.has_shared() {
            true => resources.non_shared().quantities(),
            false => resources.quantities(),
        };
        Self { agent, holder, resources, exclusive }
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
    #[inline(always)]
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

    /// The amounts with each shared volume counted once, however many roles hold it.
    pub fn distinct(&self) -> Quantities {
        let neighbours = self.users.iter().zip(self.users.keys().skip(1));
        let repeats = neighbours.filter(|((this, _), next)| this.0 == next.0);
        repeats.fold(self.amounts.clone(), |sum, ((_, users), _)| sum - &users.size)
    }

    #[cold]
    fn add_shared(&mut self, entry: &Entry) {
        for (volume, size) in entry.shared() {
            let users =
                self.users.entry((volume, entry.holder)).or_insert(Users { count: 0, size });
            users.count += 1;
            if users.count == 1 {
                self.amounts += &users.size;
            }
        }
    }

    fn subtract_shared(&mut self, entry: &Entry) {
        for (volume, size) in entry.shared() {
            let key = (volume, entry.holder);
            match self.users.get_mut(&key) {
                Some(Users { count: 1, .. }) => {
                    self.users.remove(&key);
                    self.amounts -= &size;
                }
                Some(users) => users.count -= 1,
                None => {}
            }
        }
    }
}
