//! Past usage, decayed. It outlives the frameworks and roles that ran it up.

use std::collections::BTreeMap;
use std::sync::Arc;

use proffer_sdk::abi::{HALF_LIVES, from_thousandths};

use super::CowSlab;
use crate::{Name, Quantities, to_thousandths};

/// How many accounts with no framework are remembered. The longest idle goes first.
const MAX_IDLE_ACCOUNTS: usize = 10_000;

/// A role's path, and a principal in it or `None` for the role itself.
type Owner = (Arc<str>, Option<Arc<str>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AccountKey(usize);

/// The past usage of each role, and of each principal in it.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    accounts: CowSlab<Account>,
    by_owner: Arc<BTreeMap<Owner, usize>>,
    idle: Arc<BTreeMap<u64, usize>>,
    closings: u64,
    has_unsaved: bool,
    /// The highest number that an account has been stored under.
    last_number: u64,
    /// The numbers of stored accounts that are no longer kept.
    forgotten: Vec<u64>,
}

/// One account, for a store.
#[derive(Clone, Debug, PartialEq)]
pub struct PastUsage {
    /// The account's own for as long as it is kept.
    pub number: u64,
    /// The role's path.
    pub role: String,
    /// Absent for the role itself.
    pub principal: Option<String>,
    /// The time of the averages, in seconds.
    pub as_of: f64,
    /// What it has held.
    pub resources: Vec<Holding>,
}

/// A resource's name, the amount held since the time of the averages, and those averages.
type Holding = (String, f64, [f64; HALF_LIVES.len()]);

#[derive(Clone, Debug)]
pub(crate) struct Account {
    owner: Owner,
    users: usize,
    last_closing: u64,
    /// Given when it is first stored.
    number: Option<u64>,
    is_unsaved: bool,
    /// When `averages` were last brought up to date.
    pub as_of: f64,
    pub current: Quantities,
    pub averages: Vec<(Name, [f64; HALF_LIVES.len()])>,
}

/// What is left of 1 after `age` seconds, at each half-life.
pub(crate) fn decay(age: f64) -> [f64; HALF_LIVES.len()] {
    HALF_LIVES.map(|half_life| (-age.max(0.0) / half_life).exp2())
}

impl Ledger {
    /// Whether [`Self::take_unsaved`] may have anything to give.
    pub fn has_unsaved(&self) -> bool {
        self.has_unsaved
    }

    /// The accounts that have changed since the last call, and the numbers of those that are gone.
    pub fn take_unsaved(&mut self) -> (Vec<PastUsage>, Vec<u64>) {
        self.has_unsaved = false;
        let mut changed = Vec::new();
        let unsaved = self.accounts.iter().filter(|(_, it)| it.is_unsaved);
        for key in Vec::from_iter(unsaved.map(|(key, _)| key)) {
            let account = &mut self.accounts[key];
            account.is_unsaved = false;
            self.last_number += u64::from(account.number.is_none());
            let resources = account.averages.iter().map(|(name, averages)| {
                (name.to_string(), from_thousandths(account.current.get(name)), *averages)
            });
            changed.push(PastUsage {
                number: *account.number.get_or_insert(self.last_number),
                role: account.owner.0.to_string(),
                principal: account.owner.1.as_deref().map(Into::into),
                as_of: account.as_of,
                resources: resources.collect(),
            });
        }
        (changed, std::mem::take(&mut self.forgotten))
    }

    /// Takes the parts of a [`PastUsage`], oldest first and before anything is held. What it held ends
    /// at `until`.
    pub fn restore(
        &mut self,
        number: u64,
        owner: Owner,
        as_of: f64,
        resources: &[Holding],
        until: f64,
    ) {
        self.last_number = self.last_number.max(number);
        let key = self.open(owner.0, owner.1);
        let account = &mut self.accounts[key.0];
        // A crash can leave the record of an account that was forgotten beside its successor's.
        self.forgotten.extend(account.number.replace(number));
        self.has_unsaved |= !self.forgotten.is_empty();
        // The last master's clock may have been ahead of this one's.
        account.as_of = as_of.min(until);
        account.averages = resources.iter().map(|it| (it.0.as_str().into(), it.2)).collect();
        account.averages.sort_by(|a, b| a.0.cmp(&b.0));
        let held: Quantities =
            resources.iter().map(|it| (it.0.as_str().into(), to_thousandths(it.1))).collect();
        account.current = held.clone();
        self.record(key, &held, &Quantities::default(), until);
        self.close(key);
    }

    pub(crate) fn open(&mut self, role: Arc<str>, principal: Option<Arc<str>>) -> AccountKey {
        let key = *Arc::make_mut(&mut self.by_owner).entry((role, principal)).or_insert_with_key(
            |owner| {
                self.accounts.insert(Account {
                    owner: owner.clone(),
                    users: 0,
                    last_closing: 0,
                    number: None,
                    is_unsaved: false,
                    as_of: 0.0,
                    current: Quantities::default(),
                    averages: Vec::new(),
                })
            },
        );
        self.accounts[key].users += 1;
        if self.idle.contains_key(&self.accounts[key].last_closing) {
            Arc::make_mut(&mut self.idle).remove(&self.accounts[key].last_closing);
        }
        AccountKey(key)
    }

    pub(crate) fn close(&mut self, AccountKey(key): AccountKey) {
        let account = &mut self.accounts[key];
        account.users -= 1;
        if account.users > 0 {
            return;
        }
        if account.averages.is_empty() {
            return self.forget(key);
        }
        self.closings += 1;
        account.last_closing = self.closings;
        let idle = Arc::make_mut(&mut self.idle);
        idle.insert(self.closings, key);
        if idle.len() > MAX_IDLE_ACCOUNTS
            && let Some((_, oldest)) = idle.pop_first()
        {
            self.forget(oldest);
        }
    }

    pub(crate) fn get(&self, key: AccountKey) -> &Account {
        &self.accounts[key.0]
    }

    pub(crate) fn get_mut(&mut self, key: AccountKey) -> &mut Account {
        &mut self.accounts[key.0]
    }

    /// One of the account's users now holds `after` in place of `before`.
    pub(crate) fn record(
        &mut self,
        key: AccountKey,
        before: &Quantities,
        after: &Quantities,
        now: f64,
    ) {
        let account = &mut self.accounts[key.0];
        if now > account.as_of {
            let remaining = decay(now - account.as_of);
            for (name, averages) in &mut account.averages {
                let current = from_thousandths(account.current.get(name));
                for (average, remaining) in averages.iter_mut().zip(remaining) {
                    *average = current + (*average - current) * remaining;
                }
            }
            account.as_of = now;
        }
        if before != after {
            (account.is_unsaved, self.has_unsaved) = (true, true);
        }
        account.current += after;
        account.current -= before;
        for (name, _) in after.iter() {
            if let Err(at) = account.averages.binary_search_by(|it| it.0.cmp(&name)) {
                account.averages.insert(at, (name, Default::default()));
            }
        }
    }

    fn forget(&mut self, key: usize) {
        let account = self.accounts.remove(key);
        Arc::make_mut(&mut self.by_owner).remove(&account.owner);
        self.forgotten.extend(account.number);
        self.has_unsaved |= account.number.is_some();
    }
}
