//! The tables of reservations and volumes.

use std::collections::BTreeMap;

use proffer_allocator::{Resource, Resources};
use proffer_master::{Snapshot, resources};

use super::{Column, Item, Key, Page, ReservationRow, Selection, VolumeRow, page};

/// A page of reservations. One's name is its role's.
pub fn reservation_rows(snapshot: &Snapshot, selection: &Selection) -> Page<ReservationRow> {
    let mut rows = Vec::new();
    for agent in snapshot.agents.iter().filter(|it| selection.takes(&it.address.id)) {
        let mut kinds = BTreeMap::<_, Resources>::new();
        for mut resource in agent.total.iter() {
            let Some(last) = resource.reservations.pop() else { continue };
            let bare = Resource { reservations: Vec::new(), volume: None, ..resource };
            *kinds.entry((last.role, last.dynamic, last.principal)).or_default() += &bare.into();
        }
        rows.extend(kinds.into_iter().map(|((role, dynamic, principal), resources)| {
            ReservationRow {
                agent_id: agent.address.id.value.clone(),
                agent: agent.address.info.hostname.clone(),
                role,
                dynamic,
                principal,
                resources: resources.to_string(),
            }
        }));
    }
    page(snapshot, rows.iter(), selection)
}

/// A page of volumes. One's name is its id.
pub fn volume_rows(snapshot: &Snapshot, selection: &Selection) -> Page<VolumeRow> {
    let mut rows = Vec::new();
    for (agent, usage) in
        snapshot.agents_with_usage().iter().filter(|it| selection.takes(&it.0.address.id))
    {
        let used = || usage.used.iter().flat_map(|share| share.resources.volumes());
        for disk in agent.total.volumes() {
            let Some(volume) = disk.volume.clone() else { continue };
            rows.push(VolumeRow {
                in_use: used().any(|it| it.volume == disk.volume && it.role() == disk.role()),
                id: volume.id,
                agent_id: agent.address.id.value.clone(),
                agent: agent.address.info.hostname.clone(),
                role: disk.role().unwrap_or_default().into(),
                size: resources::amount(disk.value.thousandths()),
                path: volume.container_path,
                shared: volume.shared,
                principal: volume.principal,
            });
        }
    }
    page(snapshot, rows.iter(), selection)
}

impl<'a> Item<'a> for &'a ReservationRow {
    type Row = ReservationRow;

    fn text(&self) -> String {
        [&*self.role, &self.agent, &self.agent_id, self.principal.as_deref().unwrap_or_default()]
            .join(" ")
    }

    fn key(&self, _: Column) -> Key<'a> {
        Key::text(&self.role)
    }

    fn identity(&self) -> (&'a str, Key<'a>) {
        ("", Key::text(&self.agent_id))
    }

    fn row(&self) -> ReservationRow {
        (*self).clone()
    }
}

impl<'a> Item<'a> for &'a VolumeRow {
    type Row = VolumeRow;

    fn text(&self) -> String {
        [&*self.id, &self.role, &self.agent, &self.agent_id].join(" ")
    }

    fn key(&self, _: Column) -> Key<'a> {
        Key::text(&self.id)
    }

    fn identity(&self) -> (&'a str, Key<'a>) {
        (&self.role, Key::text(&self.agent_id))
    }

    fn row(&self) -> VolumeRow {
        (*self).clone()
    }
}
