//! About how much memory a bundle takes, for the limits on what tenants make the master hold.

use std::collections::BTreeMap;

use super::{Resource, Resources, Value};

/// What each entry, and each text or range in one, takes besides the text itself.
const ENTRY_BYTES: usize = 128;
const PART_BYTES: usize = 16;

/// The size of some entries of a bundle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Footprint {
    pub entries: u64,
    pub bytes: u64,
}

impl Resource {
    /// The bytes of its reservations and its volume.
    pub fn text_bytes(&self) -> u64 {
        let reservations = self.reservations.iter().flat_map(|it| {
            let labels = it.labels.iter().flat_map(|(key, value)| [key].into_iter().chain(value));
            [&it.role].into_iter().chain(&it.principal).chain(labels)
        });
        let volume = self
            .volume
            .iter()
            .flat_map(|it| [&it.id, &it.container_path].into_iter().chain(&it.principal));
        reservations.chain(volume).map(|text| (PART_BYTES + text.len()) as u64).sum()
    }

    pub(super) fn bytes(&self) -> u64 {
        let value = match &self.value {
            Value::Scalar(_) => 0,
            Value::Ranges(ranges) => PART_BYTES * ranges.iter().count(),
            Value::Set(set) => set.iter().map(|member| PART_BYTES + member.len()).sum(),
        };
        (ENTRY_BYTES + value) as u64 + self.text_bytes()
    }

    /// Who made it a volume or reserved it dynamically, if anyone did. Empty if it does not say.
    fn made_by(&self) -> Option<&str> {
        let volume = self.volume.as_ref().map(|it| &it.principal);
        let reservation = self.reservations.last().filter(|it| it.dynamic).map(|it| &it.principal);
        Some(volume.or(reservation)?.as_deref().unwrap_or_default())
    }
}

impl Resources {
    /// All but its unreserved cpus, mem, disk and gpus, which take no room of their own.
    #[inline]
    pub fn footprint(&self) -> Footprint {
        let of_items = |items: &super::Items| Footprint {
            entries: items.list.len() as u64,
            bytes: items.bytes,
        };
        self.items.as_deref().map(of_items).unwrap_or_default()
    }

    /// Its dynamic reservations and volumes, by the principal that each names.
    pub fn made_by_principal(&self) -> BTreeMap<&str, Footprint> {
        let mut made = BTreeMap::<_, Footprint>::new();
        for resource in self.list().iter().map(|item| &item.resource) {
            if let Some(sum) = resource.made_by().map(|it| made.entry(it).or_default()) {
                sum.entries += 1;
                sum.bytes += resource.bytes();
            }
        }
        made
    }
}
