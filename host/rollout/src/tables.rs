//! The data tables that every policy's rounds are given.

use std::sync::Arc;

use proffer_allocator::data::{Data, MAX_TABLES, Table};
use proffer_allocator::text::count;
use proffer_allocator::{Cluster, RoundInput};
use serde::{Deserialize, Serialize};

use crate::{Action, ChangeError, Rollout, Time};

/// How much of a digest the history shows.
const DIGITS_SHOWN: usize = 12;

/// What is stored of a table beside its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    /// What the driver has stored the rows under.
    pub digest: String,
    /// Seconds since the epoch.
    pub at: f64,
}

impl Rollout {
    /// The tables that the next round sees.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// Starts with these tables, of which the history says nothing new.
    #[must_use]
    pub fn with_data(self, data: Data) -> Self {
        Self { data, ..self }
    }

    /// A round over all agents, to be explained and not committed.
    pub fn full_round(&self, cluster: &Cluster, now: Time) -> RoundInput {
        RoundInput { data: self.data.clone(), ..RoundInput::full(cluster, now, 0) }
    }

    /// Publishes a table, in place of any of that name.
    pub fn set_table(
        &mut self,
        name: &str,
        table: Arc<Table>,
        digest: String,
        now: Time,
    ) -> Result<(), ChangeError> {
        if self.data.len() >= MAX_TABLES && !self.data.contains_key(name) {
            return Err(ChangeError::TooManyTables);
        }
        let rows = count(table.row_count(), "row");
        let detail = format!("{name} ({digest:.DIGITS_SHOWN$}), with {rows}");
        self.state.tables.insert(name.into(), Published { digest, at: now.as_secs_f64() });
        Arc::make_mut(&mut self.data).insert(name.into(), table);
        self.record_table(Action::TableSet, detail, now);
        Ok(())
    }

    /// Withdraws a table.
    pub fn remove_table(&mut self, name: &str, now: Time) -> Result<(), ChangeError> {
        self.state.tables.remove(name).ok_or_else(|| ChangeError::NoTable(name.into()))?;
        Arc::make_mut(&mut self.data).remove(name);
        self.record_table(Action::TableRemoved, name.into(), now);
        Ok(())
    }

    fn record_table(&mut self, action: Action, detail: String, now: Time) {
        self.note(action, detail, now);
        self.turn.state.warnings.forget_texts();
        self.start_over();
    }
}
