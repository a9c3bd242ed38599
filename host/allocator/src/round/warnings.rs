//! What an operator should know of a policy that has not failed, such as a name that it misspells.

use std::collections::BTreeSet;

use proffer_sdk::abi::{EXPECT_ATTRIBUTE, EXPECT_RESOURCE, EXPECT_ROLE, EXPECT_TABLE};

use crate::data::Data;
use crate::guest::{MAX_TEXT, sanitize_guest_text};
use crate::{Cluster, Name};

/// How many names, and how many warnings of its own, are kept for each link.
const MAX_OF_A_KIND: usize = 32;
/// How many of the names that there are a warning lists.
const NAMES_LISTED: usize = 12;

/// The kind of a name that is a table's, a dot and a column's.
pub(super) const EXPECT_COLUMN: u32 = u32::MAX;
/// The kind of the warning that placing took too much work.
pub(super) const EXPECT_CLASSES: u32 = u32::MAX - 1;

/// The kind of a table in which a link looks for rows, and should find some.
const EXPECT_ROWS: u32 = u32::MAX - 2;

/// All that the links of a policy have expected of the cluster, in any round so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Warnings(Vec<Expectation>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Expectation {
    link: usize,
    kind: u32,
    name: String,
    standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Standing {
    Unchecked,
    Unmet(String),
    /// A role that has been seen is no typo, although it may come and go.
    Met,
}

/// Something that a link expects and the cluster does not have, or that the link itself warns of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Warning<'a> {
    /// The link's position in its chain.
    pub link: usize,
    /// A sentence, safe to print.
    pub text: &'a str,
    kind: u32,
    name: &'a str,
}

impl Warning<'_> {
    /// The resource that no agent has, if that is what it is about.
    pub fn resource(&self) -> Option<&str> {
        (self.kind == EXPECT_RESOURCE).then_some(self.name)
    }

    /// Whether it says that placing took too much work.
    pub fn is_about_effort(&self) -> bool {
        self.kind == EXPECT_CLASSES
    }

    /// Whether the two are about the same thing, in whatever words.
    pub fn repeats(&self, other: &Warning) -> bool {
        (self.link, self.kind, self.name) == (other.link, other.kind, other.name)
    }
}

impl Warnings {
    pub(super) const NONE: Self = Self(Vec::new());

    /// Those that stand, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = Warning<'_>> {
        self.0.iter().filter_map(|Expectation { link, kind, name, standing }| match standing {
            Standing::Unmet(text) => Some(Warning { link: *link, text, kind: *kind, name }),
            Standing::Unchecked | Standing::Met => None,
        })
    }

    /// Forgets those that no round can check, as when a table that they may be about is replaced.
    pub fn forget_texts(&mut self) {
        self.0.retain(|it| is_name(it.kind));
    }

    /// See [`Host::expect`](crate::guest::Host::expect).
    pub(super) fn expect(&mut self, link: usize, kind: u32, name: &str) {
        let name = &name[..name.floor_char_boundary(MAX_TEXT)];
        let alike = || self.0.iter().filter(|it| it.link == link && it.kind == kind);
        let texts = || self.0.iter().filter(|it| it.link == link && !is_name(it.kind));
        let count = if is_name(kind) { alike().count() } else { texts().count() };
        if count < MAX_OF_A_KIND && alike().all(|it| it.name != name) {
            self.0.push(Expectation {
                link,
                kind,
                name: name.into(),
                standing: Standing::Unchecked,
            });
        }
    }

    /// A missing row is usual. A table in which none is ever found has the wrong names.
    pub(super) fn note_lookup(&mut self, link: usize, table: &str, was_found: bool) {
        let is_its =
            |it: &&mut Expectation| (it.link, it.kind) == (link, EXPECT_ROWS) && it.name == table;
        let standing = if was_found { Standing::Met } else { Standing::Unchecked };
        match self.0.iter_mut().find(is_its) {
            Some(known) if was_found => known.standing = standing,
            Some(_) => {}
            None => {
                self.0.push(Expectation { link, kind: EXPECT_ROWS, name: table.into(), standing })
            }
        }
    }

    /// Holds each against the present. A cluster with no agents yet says nothing about their names.
    pub(super) fn check(&mut self, cluster: &Cluster, data: &Data) {
        for Expectation { kind, name, standing, .. } in &mut self.0 {
            let is_settled = match *kind {
                EXPECT_RESOURCE | EXPECT_ATTRIBUTE if cluster.agent_count == 0 => true,
                EXPECT_TABLE | EXPECT_COLUMN => false,
                _ => *standing == Standing::Met,
            };
            if !is_settled {
                let unmet = |text: String| Standing::Unmet(sanitize_guest_text(text.as_bytes()));
                *standing = complaint(*kind, name, cluster, data).map_or(Standing::Met, unmet);
            }
        }
    }
}

fn is_name(kind: u32) -> bool {
    [EXPECT_RESOURCE, EXPECT_ROLE, EXPECT_ATTRIBUTE, EXPECT_TABLE, EXPECT_COLUMN].contains(&kind)
}

/// `None` if the cluster has the name.
fn complaint(kind: u32, name: &str, cluster: &Cluster, data: &Data) -> Option<String> {
    Some(match kind {
        EXPECT_RESOURCE => {
            let resource = Name::from(name);
            if resource.common_index().is_some() || cluster.total.get(&resource) > 0 {
                return None;
            }
            let known = list(cluster.total.iter().map(|(name, _)| name.to_string()));
            format!("no agent has the resource `{name}`; they have {known}")
        }
        EXPECT_ATTRIBUTE => {
            if cluster.agents().any(|(_, agent)| agent.attribute(name).is_some()) {
                return None;
            }
            let all = cluster.agents().flat_map(|(_, agent)| &agent.spec.attributes);
            let known = list(BTreeSet::from_iter(all.take(1_000).map(|it| it.name.as_str())));
            format!("no agent has the attribute `{name}`; they have {known}")
        }
        EXPECT_ROLE if cluster.roles.get(name).is_some() => return None,
        EXPECT_ROLE => {
            let known = list(cluster.roles.iter().map(|role| role.path()));
            format!("nothing has used the role `{name}` yet; in use are {known}")
        }
        EXPECT_TABLE if data.contains_key(name) => return None,
        EXPECT_TABLE => format!("there is no table `{name}`; published are {}", list(data.keys())),
        EXPECT_COLUMN => {
            let (table, column) = name.split_once('.')?;
            let found = data.get(table).filter(|it| it.find_column(column).is_none())?;
            format!(
                "the table `{table}` has no column `{column}`; it has {}",
                list(found.columns())
            )
        }
        EXPECT_ROWS => {
            let rows = list(data.get(name)?.rows().filter_map(|mut cells| cells.next()));
            format!("the table `{name}` has none of the rows that it has looked for; it has {rows}")
        }
        EXPECT_CLASSES => {
            "placing took more work than a round may do, so some agents were offered \
                           in the order of rank_agent: give frameworks and agents classes"
                .into()
        }
        _ => name.into(),
    })
}

fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let listed = names.by_ref().take(NAMES_LISTED).map(|name| format!("{:.40}", name.as_ref()));
    match (Vec::from_iter(listed).join(", "), names.next()) {
        (listed, Some(_)) => listed + " and more",
        (listed, None) if listed.is_empty() => "none".into(),
        (listed, None) => listed,
    }
}
