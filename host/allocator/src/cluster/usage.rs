//! Past usage, decayed. It outlives the frameworks and roles that ran it up.

use std::collections::BTreeMap;
use std::sync::Arc;

use proffer_sdk::abi::{HALF_LIVES, from_thousandths};
use slab::Slab;

use crate::{Name, Quantities};

/// How many accounts with no framework are remembered. The longest idle goes first.
const MAX_IDLE_ACCOUNTS: usize = 10_000;

/// A role's path, and a principal in it or `None` for the role itself.
type Owner = (Arc<str>, Option<Arc<str>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AccountKey(usize);

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    accounts: Slab<Account>,
    by_owner: BTreeMap<Owner, usize>,
    idle: BTreeMap<u64, usize>,
    closings: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Account {
    owner: Owner,
    users: usize,
    last_closing: u64,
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
    pub fn open(&mut self, role: Arc<str>, principal: Option<Arc<str>>) -> AccountKey {
        let key = *self.by_owner.entry((role, principal)).or_insert_with_key(|owner| {
            self.accounts.insert(Account {
                owner: owner.clone(),
                users: 0,
                last_closing: 0,
                as_of: 0.0,
                current: Quantities::default(),
                averages: Vec::new(),
            })
        });
        self.accounts[key].users += 1;
        self.idle.remove(&self.accounts[key].last_closing);
        AccountKey(key)
    }

    pub fn close(&mut self, AccountKey(key): AccountKey) {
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
        self.idle.insert(self.closings, key);
        if self.idle.len() > MAX_IDLE_ACCOUNTS
            && let Some((_, oldest)) = self.idle.pop_first()
        {
            self.forget(oldest);
        }
    }

    pub fn get(&self, key: AccountKey) -> &Account {
        &self.accounts[key.0]
    }

    /// One of the account's users now holds `after` in place of `before`.
    pub fn record(&mut self, key: AccountKey, before: &Quantities, after: &Quantities, now: f64) {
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
        account.current += after;
        account.current -= before;
        for (name, _) in after.iter() {
            if let Err(at) = account.averages.binary_search_by(|it| it.0.cmp(&name)) {
                account.averages.insert(at, (name, Default::default()));
            }
        }
    }

    fn forget(&mut self, key: usize) {
        self.by_owner.remove(&self.accounts.remove(key).owner);
    }
}
