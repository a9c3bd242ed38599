//! The part of a bundle that is more than a plain number.

use super::{Quantities, Resource};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub resource: Resource,
    /// More than one only for a volume.
    pub copies: u32,
}

/// Items sorted by kind, one of each kind, with what a round asks of them worked out once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Items {
    pub list: Vec<Item>,
    /// A shared volume counts once.
    pub quantities: Quantities,
    pub unreserved_scalars: Quantities,
    pub bytes: u64,
    pub any_reserved: bool,
    pub any_refined: bool,
    pub any_shared: bool,
}

impl Items {
    /// Sorts the items, adds up those of one kind, and drops the empty ones.
    pub fn new(mut list: Vec<Item>) -> Option<Self> {
        list.retain(|item| item.copies > 0 && item.resource.value.thousandths() > 0);
        list.sort_by(|a, b| a.resource.cmp_kind(&b.resource));
        list.dedup_by(|next, kept| {
            let same = next.resource.cmp_kind(&kept.resource).is_eq();
            match kept.resource.volume {
                Some(_) if same => kept.copies = kept.copies.saturating_add(next.copies),
                None if same => kept.resource.value.add(&next.resource.value),
                _ => {}
            }
            same
        });
        list.shrink_to_fit();
        let any = |test: fn(&Resource) -> bool| list.iter().any(|item| test(&item.resource));
        let unreserved = |item: &&Item| item.resource.is_scalar() && item.resource.role().is_none();
        (!list.is_empty())
            .then(|| Self {
                quantities: sum(list.iter()),
                unreserved_scalars: sum(list.iter().filter(unreserved)),
                bytes: list.iter().map(|item| item.resource.bytes()).sum(),
                any_reserved: any(|resource| !resource.reservations.is_empty()),
                any_refined: any(|resource| resource.reservations.len() > 1),
                any_shared: any(Resource::is_shared),
                list: Vec::new(),
            })
            .map(|summary| Self { list, ..summary })
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.list.iter().all(|theirs| {
            self.position(theirs).map(|at| &self.list[at]).is_some_and(|mine| {
                mine.copies >= theirs.copies && mine.resource.value.contains(&theirs.resource.value)
            })
        })
    }

    pub fn without(&self, other: &Self) -> Option<Self> {
        let mut list = self.list.clone();
        for theirs in &other.list {
            let Some(mine) = self.position(theirs).map(|at| &mut list[at]) else { continue };
            match mine.resource.volume {
                Some(_) => mine.copies = mine.copies.saturating_sub(theirs.copies),
                None => mine.resource.value.subtract(&theirs.resource.value),
            }
        }
        Self::new(list)
    }

    fn position(&self, wanted: &Item) -> Option<usize> {
        self.list.binary_search_by(|item| item.resource.cmp_kind(&wanted.resource)).ok()
    }
}

fn sum<'a>(items: impl Iterator<Item = &'a Item>) -> Quantities {
    let amount = |Item { resource, copies }: &Item| {
        let copies = if resource.is_shared() { 1 } else { i64::from(*copies) };
        (resource.name.clone(), resource.value.thousandths().saturating_mul(copies))
    };
    items.map(amount).collect()
}
