//! Answers what a link asks of the host: cells of tables, counts by attribute, and names.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use proffer_sdk::abi::{self, Count};

use super::RoundInput;
use super::spread::Spread;
use super::tables::Member;
use super::warnings::{EXPECT_COLUMN, Warnings};
use crate::cluster::MembershipKey;
use crate::data::Data;
use crate::guest::Host;
use crate::{AgentKey, Cluster};

/// Each costs a round a look at every agent.
const MAX_ATTRIBUTES_COUNTED: usize = 16;

/// Shared with each link's instance, which cannot borrow from the planner.
pub(super) struct Lookups {
    cluster: Cluster,
    data: Data,
    /// The address of the first framework's record, and whose each record is.
    members: OnceCell<(u32, Vec<MembershipKey>)>,
    /// The round's offers so far.
    offers: RefCell<Vec<(AgentKey, MembershipKey)>>,
    spreads: RefCell<Vec<Spread>>,
    warnings: RefCell<Warnings>,
}

struct LinkHost {
    link: usize,
    lookups: Rc<Lookups>,
}

impl Lookups {
    pub fn new(input: &RoundInput, earlier: &Warnings) -> Self {
        let (members, offers, spreads) = Default::default();
        let (cluster, data) = (input.cluster.clone(), input.data.clone());
        Self { cluster, data, members, offers, spreads, warnings: earlier.clone().into() }
    }

    pub fn list_members(&self, members: &[Member]) {
        let first = members.first().map_or(0, |member| member.address);
        self.members.get_or_init(|| (first, members.iter().map(|it| it.membership).collect()));
    }

    pub fn host_of(self: &Rc<Self>, link: usize) -> Rc<dyn Host> {
        Rc::new(LinkHost { link, lookups: self.clone() })
    }

    #[inline]
    pub fn note_offer(&self, agent: AgentKey, membership: MembershipKey) {
        self.offers.borrow_mut().push((agent, membership));
    }

    /// See [`Host::expect`].
    pub fn expect(&self, link: usize, kind: u32, name: &str) {
        self.warnings.borrow_mut().expect(link, kind, name);
    }

    /// Those of this round and of the earlier ones that still hold.
    pub fn take_warnings(&self) -> Warnings {
        let mut warnings = self.warnings.take();
        warnings.check(&self.cluster, &self.data);
        warnings
    }

    fn membership_at(&self, address: u32) -> Option<MembershipKey> {
        let (first, memberships) = self.members.get()?;
        memberships
            .get(address.checked_sub(*first)? as usize / size_of::<abi::Framework>())
            .copied()
    }
}

impl Host for LinkHost {
    fn cell(&self, name: &str, row: &str, column: &str) -> Option<&str> {
        let Some(table) = self.lookups.data.get(name) else {
            self.expect(abi::EXPECT_TABLE, name);
            return None;
        };
        let Some(position) = table.find_column(column) else {
            self.expect(EXPECT_COLUMN, &format!("{name}.{column}"));
            return None;
        };
        let cell = table.cell(row, position);
        // Without a column, it only asks whether a list has the row.
        if !column.is_empty() {
            let was_found = cell.is_some() || table.cell(row, 0).is_some();
            self.lookups.warnings.borrow_mut().note_lookup(self.link, name, was_found);
        }
        cell
    }

    fn count(&self, framework: u32, by: &str, value: &str) -> Option<Count> {
        let Lookups { cluster, offers, spreads, .. } = &*self.lookups;
        let mut spreads = spreads.borrow_mut();
        let position = spreads.iter().position(|spread| spread.by == by).or_else(|| {
            self.expect(abi::EXPECT_ATTRIBUTE, by);
            (spreads.len() < MAX_ATTRIBUTES_COUNTED).then(|| {
                spreads.push(Spread::new(cluster, by));
                spreads.len() - 1
            })
        })?;
        let membership = self.lookups.membership_at(framework)?;
        Some(spreads[position].count(&offers.borrow(), membership, value))
    }

    fn expect(&self, kind: u32, name: &str) {
        self.lookups.expect(self.link, kind, name);
    }
}
