//! The cluster as tables that can be searched, sorted and read a page at a time.

mod reserved;
mod rows;
mod tables;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proffer_allocator::Quantities;
pub use rows::{
    AgentRow, Disconnected, FrameworkRow, OfferRow, ReservationRow, RoleRow, Summary, TaskRow,
    VolumeRow,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::reserved::{reservation_rows, volume_rows};
pub use self::tables::{agent_rows, framework_rows, offer_rows, role_rows, task_rows};
use proffer_master::{Master, Snapshot};

const DEFAULT_ROWS: usize = 50;
const MAX_ROWS: usize = 1_000;
const MAX_SEARCH_WORDS: usize = 16;

/// Scalar resources by name, with mem and disk in MB.
pub type Amounts = BTreeMap<String, f64>;

/// Which rows of a table to show.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Selection {
    /// Up to 16 words that must all occur among a row's names, ids, roles, state, attributes and
    /// last message, in any letter case.
    pub search: String,
    /// Only this framework, or its tasks or offers. An id.
    pub framework: Option<String>,
    /// Only this agent, or its tasks or offers. An id.
    pub agent: Option<String>,
    /// Whether to list frameworks and tasks that have ended too.
    pub ended: bool,
    /// The column to sort by. A table that lacks it is sorted by name.
    pub sort: Column,
    /// Whether the greatest comes first.
    pub descending: bool,
    /// How many rows to pass over.
    pub offset: usize,
    /// How many rows to show: 50 by default, and at most 1,000.
    pub limit: Option<usize>,
    /// Every row, in place of a page.
    pub whole: bool,
}

/// What a table can be sorted by. `cpus` and `mem` are the amounts in use, or an offer's.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Column {
    #[default]
    Name,
    State,
    Framework,
    Tasks,
    Offers,
    Cpus,
    Mem,
    Since,
    LastOffer,
}

/// Part of a table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Row}Page")]
pub struct Page<Row> {
    /// The master's time.
    pub now: f64,
    /// How many rows match, shown or not.
    pub count: usize,
    /// How many more would with `ended`.
    pub ended_left_out: usize,
    /// Those asked for.
    pub rows: Vec<Row>,
}

/// A row's value in the column that is sorted by.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Number(i128),
    /// Without its final digits, then those as a number, so that `node9` precedes `node10`.
    Text(&'a str, Option<u64>),
}

impl<'a> Key<'a> {
    fn text(text: &'a str) -> Self {
        let (stem, digits) = text.split_at(text.trim_end_matches(char::is_numeric).len());
        digits.parse().map_or(Key::Text(text, None), |number| Key::Text(stem, Some(number)))
    }

    fn count(count: usize) -> Self {
        Key::Number(count as i128)
    }

    /// An amount, or a time in seconds.
    fn measure(value: f64) -> Self {
        Key::Number((value * 1e6) as i128)
    }
}

/// A light handle on one row. Only those on the page are turned into rows.
trait Item<'a> {
    type Row;

    /// What a search looks through.
    fn text(&self) -> String;

    fn key(&self, column: Column) -> Key<'a>;

    /// Settles ties, so that rows keep their places from one request to the next.
    fn identity(&self) -> (&'a str, Key<'a>);

    fn row(&self) -> Self::Row;

    fn has_ended(&self) -> bool {
        false
    }
}

fn page<'a, T: Item<'a>>(
    snapshot: &Snapshot,
    items: impl Iterator<Item = T>,
    selection: &Selection,
) -> Page<T::Row> {
    let search = selection.search.to_lowercase();
    let words: Vec<_> = search.split_whitespace().take(MAX_SEARCH_WORDS).collect();
    let matches = |item: &T| {
        let text = item.text().to_lowercase();
        words.iter().all(|word| text.contains(word))
    };
    let mut items: Vec<_> = items.filter(|item| words.is_empty() || matches(item)).collect();
    let matching = items.len();
    items.retain(|item| selection.ended || !item.has_ended());
    match selection.descending {
        true => items.sort_by_cached_key(|it| (Reverse(it.key(selection.sort)), it.identity())),
        false => items.sort_by_cached_key(|it| (it.key(selection.sort), it.identity())),
    }
    let limit = selection.limit.unwrap_or(DEFAULT_ROWS).min(MAX_ROWS);
    let limit = if selection.whole { items.len() } else { limit };
    let rows = items.iter().skip(selection.offset).take(limit).map(Item::row).collect();
    Page {
        now: snapshot.taken.as_secs_f64(),
        count: items.len(),
        ended_left_out: matching - items.len(),
        rows,
    }
}

impl Summary {
    /// The cluster's totals. Unlike a snapshot, it costs nothing for each task or offer.
    pub fn of(master: &Master) -> Self {
        let (mut tasks, mut offers, mut offered) = (0, 0, Quantities::default());
        for member in master.allocator().members() {
            tasks += member.tasks as usize;
            offers += member.open_offers as usize;
            offered += &(member.allocated.clone() - member.used);
        }
        let total = master.allocator().scalar_total();
        let (mut away, mut away_total, mut away_used) =
            (0, Quantities::default(), Quantities::default());
        for agent in master.disconnected_agents() {
            away += 1;
            away_total += &agent.total().scalars();
            away_used += &agent.used().scalars().min(&agent.total().scalars());
        }
        Summary {
            disconnected: Disconnected {
                agents: away,
                total: amounts(&away_total),
                used: amounts(&away_used),
            },
            agents: master.allocator().agent_count(),
            frameworks: master.allocator().framework_count(),
            tasks,
            offers,
            total: amounts(total),
            used: amounts(&master.counters().used.min(total)),
            offered: amounts(&offered.min(total)),
            measured: tables::measured(
                master.allocator().agents().map(|(_, agent)| agent.condition()),
            ),
        }
    }
}

fn amounts(quantities: &Quantities) -> Amounts {
    quantities
        .iter()
        .map(|(name, it)| (name.to_string(), proffer_master::resources::amount(it)))
        .collect()
}
