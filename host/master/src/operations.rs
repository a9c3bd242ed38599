//! The statuses of finished operations, which are stored and repeated until they are acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use proffer_allocator::FrameworkKey;
use proffer_mesos::scheduler::{call, event};
use proffer_mesos::v1;
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::durable::{Fact, Json};
use crate::timers::Timer;
use crate::{Master, Time};

/// The wait before a status is repeated doubles from the first to the longest, as in Mesos.
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_mins(10);

/// How many statuses of one framework are kept, and in how many bytes. The oldest makes way.
const MAX_STATUSES: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;

/// A larger status is sent once. The store's JSON of one within this can always be read back.
const MAX_STATUS_BYTES: usize = 512 << 10;

/// A new master drops older ones, or those of a framework that never returns would stay for ever.
const MAX_AGE: Duration = Duration::from_hours(7 * 24);

/// A finished operation, as the store has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Operation {
    /// Higher than that of every earlier one that is still stored.
    number: u64,
    framework: String,
    at: Time,
    status: Json<v1::OperationStatus>,
}

impl Operation {
    pub fn key(&self) -> String {
        format!("operation/{}", self.number)
    }

    fn index_entry(&self) -> (v1::OperationId, u64) {
        (self.status.0.operation_id.clone().unwrap_or_default(), self.number)
    }
}

/// By the id of their framework, which after a restart may have yet to return.
#[derive(Default)]
pub(crate) struct Operations {
    unacknowledged: FxHashMap<v1::FrameworkId, Unacknowledged>,
    last_number: u64,
}

#[derive(Default)]
struct Unacknowledged {
    /// Each with the wait that follows its next sending.
    by_number: BTreeMap<u64, (Arc<Operation>, Duration)>,
    /// As in Mesos, nothing stops a framework from using an id twice.
    by_id: BTreeSet<(v1::OperationId, u64)>,
    bytes: usize,
}

impl Operations {
    /// A framework's statuses, oldest first.
    pub fn all(&self, framework: &v1::FrameworkId) -> impl Iterator<Item = &v1::OperationStatus> {
        let all = self.unacknowledged.get(framework).into_iter();
        all.flat_map(|it| it.by_number.values()).map(|(operation, _)| &operation.status.0)
    }

    /// The status of the latest operation with this id.
    pub fn find(
        &self,
        framework: &v1::FrameworkId,
        id: &v1::OperationId,
    ) -> Option<&v1::OperationStatus> {
        Some(&self.unacknowledged.get(framework)?.named(id).next_back()?.status.0)
    }

    fn insert(&mut self, operation: Arc<Operation>) {
        let own = self.unacknowledged.entry(operation.framework.as_str().into()).or_default();
        own.bytes += operation.status.0.encoded_len();
        own.by_id.insert(operation.index_entry());
        own.by_number.insert(operation.number, (operation, FIRST_RETRY));
    }
}

impl Unacknowledged {
    fn named(&self, id: &v1::OperationId) -> impl DoubleEndedIterator<Item = &Operation> + use<'_> {
        let numbers = self.by_id.range((id.clone(), 0)..=(id.clone(), u64::MAX));
        numbers.map(|(_, number)| &*self.by_number[number].0)
    }

    /// The oldest, if it must make way.
    fn excess(&self) -> Option<u64> {
        let is_over = self.by_number.len() > MAX_STATUSES || self.bytes > MAX_BYTES;
        self.by_number.keys().next().copied().filter(|_| is_over)
    }
}

impl Master {
    /// Gives the status a uuid, and sends it until the framework acknowledges that.
    pub(crate) fn finish_operation(
        &mut self,
        key: FrameworkKey,
        mut status: v1::OperationStatus,
        now: Time,
    ) {
        if status.encoded_len() > MAX_STATUS_BYTES {
            return self.send_operation_status(key, status);
        }
        self.operations.last_number += 1;
        let (number, id) = (self.operations.last_number, self.frameworks[key].id.clone());
        status.uuid = Some(uuid(&self.id, number));
        let operation = Arc::new(Operation {
            number,
            framework: id.value.clone(),
            at: now,
            status: Json(status),
        });
        self.persist(Fact::Operation(operation.clone()));
        self.operations.insert(operation);
        self.repeat_operation(key, number, now);
        while let Some(oldest) = self.operations.unacknowledged[&id].excess() {
            self.forget_operation(key, oldest);
        }
    }

    pub(crate) fn restore_operation(&mut self, operation: Arc<Operation>, now: Time) {
        self.operations.last_number = self.operations.last_number.max(operation.number);
        if now.saturating_sub(operation.at) > MAX_AGE {
            return self.forget(operation.key());
        }
        self.operations.insert(operation);
    }

    /// Sends a framework that has just subscribed all that it has not acknowledged.
    pub(crate) fn repeat_operations(&mut self, key: FrameworkKey, now: Time) {
        for number in self.operation_numbers(key) {
            self.repeat_operation(key, number, now);
        }
    }

    pub(crate) fn repeat_operation(&mut self, key: FrameworkKey, number: u64, now: Time) {
        let framework = &self.frameworks[key];
        let own = self.operations.unacknowledged.get_mut(&framework.id);
        let Some((operation, wait)) = own.and_then(|it| it.by_number.get_mut(&number)) else {
            return;
        };
        if framework.stream.is_some() {
            self.timers.set(Timer::Operation(key, number), now.saturating_add(*wait));
            *wait = LONGEST_RETRY.min(*wait * 2);
            let status = operation.status.0.clone();
            self.send_operation_status(key, status);
        }
    }

    pub(crate) fn acknowledge_operation(
        &mut self,
        key: FrameworkKey,
        call: call::AcknowledgeOperationStatus,
    ) {
        let Some(own) = self.operations.unacknowledged.get(&self.frameworks[key].id) else {
            return;
        };
        let uuid = Some(v1::Uuid { value: call.uuid });
        let found = own.named(&call.operation_id).find(|it| it.status.0.uuid == uuid);
        if let Some(number) = found.map(|operation| operation.number) {
            self.forget_operation(key, number);
        }
    }

    pub(crate) fn forget_operations(&mut self, key: FrameworkKey) {
        for number in self.operation_numbers(key) {
            self.forget_operation(key, number);
        }
        self.operations.unacknowledged.remove(&self.frameworks[key].id);
    }

    pub(crate) fn send_operation_status(&mut self, key: FrameworkKey, status: v1::OperationStatus) {
        let connection = self.frameworks[key].connection();
        self.outbox.tell_scheduler(connection, event::UpdateOperationStatus { status });
    }

    fn operation_numbers(&self, key: FrameworkKey) -> Vec<u64> {
        let own = self.operations.unacknowledged.get(&self.frameworks[key].id);
        own.into_iter().flat_map(|it| it.by_number.keys().copied()).collect()
    }

    fn forget_operation(&mut self, key: FrameworkKey, number: u64) {
        let Some(own) = self.operations.unacknowledged.get_mut(&self.frameworks[key].id) else {
            return;
        };
        let Some((operation, _)) = own.by_number.remove(&number) else { return };
        own.by_id.remove(&operation.index_entry());
        own.bytes -= operation.status.0.encoded_len();
        self.timers.cancel(Timer::Operation(key, number));
        self.forget(operation.key());
    }
}

/// No two masters have the same id. The fixed bits say version 4, since parsers check them.
fn uuid(master: &str, number: u64) -> v1::Uuid {
    let high = FxBuildHasher.hash_one(master) & !0xf000 | 0x4000;
    v1::Uuid { value: [high, number | 1 << 63].map(u64::to_be_bytes).concat() }
}
