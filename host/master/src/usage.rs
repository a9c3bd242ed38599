//! Keeps past usage over a restart.
//!
//! An account's record says what it held, so its averages follow from the record for as long as that
//! stays the same. Only a change is written, and a cluster where nothing starts or ends writes nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::durable::Fact;
use crate::{Master, Time};

/// The least time between two writes, and so the most that a crash loses.
const SAVE_EVERY: Duration = Duration::from_secs(50);

/// The account of a role, or of a principal in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredUsage {
    /// Stands for the owner in the key, which could not hold the longest names.
    pub number: u64,
    role: String,
    principal: Option<String>,
    /// Seconds since the epoch.
    as_of: f64,
    /// What has been held since then, and its decayed averages. Seven digits are plenty for a rank.
    resources: BTreeMap<String, (f32, [f32; 4])>,
}

pub(crate) const END_KEY: &str = "usage/end";

pub(crate) fn key(number: u64) -> String {
    format!("usage/{number}")
}

/// Has a master emit its past usage for the store. A driver with no store has none.
#[derive(Default)]
pub struct UsageSaver {
    not_before: Time,
    /// Whether the store holds a [`Fact::UsageEnd`], which a master that lives on must take back.
    has_end: bool,
}

impl UsageSaver {
    /// Call it every second or so. Each write says when the next is due, so that a later master can
    /// tell when this one died. The first that finds no change takes that back.
    pub fn save_if_due(&mut self, master: &mut Master, now: Time) {
        if now < self.not_before || !(self.has_end || master.allocator.ledger().has_unsaved()) {
            return;
        }
        self.has_end = master.save_accounts();
        if self.has_end {
            self.not_before = now.saturating_add(SAVE_EVERY);
            master.persist(Fact::UsageEnd { at: self.not_before });
        } else {
            master.forget(END_KEY.into());
        }
    }

    /// Saves for the last time, as the master is about to stop.
    pub fn finish(&mut self, master: &mut Master, now: Time) {
        if master.save_accounts() || !master.allocator.used().is_empty() {
            master.persist(Fact::UsageEnd { at: now });
        }
        self.not_before = Time::MAX;
    }
}

impl Master {
    /// What was held counts until `end`, or until now if that is not known. From now on it counts
    /// again as agents report it.
    pub(crate) fn restore_usage(
        &mut self,
        mut accounts: Vec<StoredUsage>,
        end: Option<Time>,
        now: Time,
    ) {
        let until = end.unwrap_or(now).min(now).as_secs_f64();
        accounts.sort_by(|a, b| a.as_of.total_cmp(&b.as_of));
        for StoredUsage { number, role, principal, as_of, resources } in accounts {
            let resources = resources
                .into_iter()
                .map(|(name, (held, averages))| (name, f64::from(held), averages.map(f64::from)));
            let (owner, resources) =
                ((role.into(), principal.map(Into::into)), Vec::from_iter(resources));
            self.allocator.ledger_mut().restore(number, owner, as_of, &resources, until);
        }
    }

    /// Says whether any had changed.
    fn save_accounts(&mut self) -> bool {
        let (changed, forgotten) = self.allocator.ledger_mut().take_unsaved();
        let any = !changed.is_empty();
        forgotten.into_iter().for_each(|number| self.forget(key(number)));
        for account in changed {
            let resources = account.resources.into_iter().map(|(name, held, averages)| {
                (name, (held as f32, averages.map(|average| average as f32)))
            });
            self.persist(Fact::Usage(StoredUsage {
                number: account.number,
                role: account.role,
                principal: account.principal,
                as_of: account.as_of,
                resources: resources.collect(),
            }));
        }
        any
    }
}
