//! The store as a log of batches in ZooKeeper.
//!
//! A node and a transaction each hold under 1 MB, so a batch is cut into chunks, which count only
//! once the [`Head`] includes their entry. That one small write makes a batch of any size atomic.
//! The leader replays the log once, and reads from memory. When most of the log is out of date, it
//! writes all records as one entry and starts the log there.

mod entry;

use std::collections::BTreeMap;

use futures_executor::block_on;
use futures_util::{StreamExt, TryStreamExt, stream};
use proffer_client::zookeeper::ZkUrl;
use zookeeper_client::{self as zk, Acls, CreateMode, CreateOptions};

use super::batch::Changes;
use super::{Backend, FORMAT, StoreError, WorkDir};
use crate::election::{Candidate, Fence, Session, WriteError};

/// What a node is taken to cost however small it is, which bounds their number.
const NODE_COST: usize = 4 << 10;
/// How far the log may exceed twice the size of the records.
const SLACK: usize = 2 << 20;
const READS_IN_FLIGHT: usize = 32;
const DELETES_PER_TRANSACTION: usize = 500;

/// Mesos keeps a child of this name beside the contenders, so every client passes over it.
fn parent(url: &ZkUrl) -> String {
    format!("{}/log_replicas", url.path())
}

fn root(url: &ZkUrl) -> String {
    format!("{}/proffer", parent(url))
}

/// The root node's JSON: the log is the entries `first..next`.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
struct Head {
    format: u32,
    #[serde(default)]
    first: u64,
    #[serde(default)]
    next: u64,
}

impl Head {
    fn to_json(self) -> Vec<u8> {
        serde_json::json!(self).to_string().into()
    }

    fn includes(self, node_name: &str) -> bool {
        entry::number_of(node_name).is_some_and(|number| (self.first..self.next).contains(&number))
    }
}

pub(super) struct ZooKeeper {
    fence: Fence,
    root: String,
    head: Head,
    /// ZooKeeper's count of writes to the root.
    head_version: i32,
    records: BTreeMap<String, Vec<u8>>,
    records_size: usize,
    log_size: usize,
    /// A write that failed may have left chunks or even committed, so none can follow it.
    failure: Option<zk::Error>,
}

/// Lets a standby remember that the store exists, before it ever leads.
pub(crate) async fn note_if_present(
    candidate: &Candidate,
    url: &ZkUrl,
    work_dir: &WorkDir,
) -> Result<(), StoreError> {
    match candidate
        .session()
        .once(|client| async move { client.check_stat(&root(url)).await })
        .await
    {
        Ok(Some(_)) => work_dir.note_zookeeper(url),
        Ok(None) | Err(_) => Ok(()),
    }
}

async fn read(session: &Session, path: &str) -> Result<(Vec<u8>, zk::Stat), zk::Error> {
    session.retrying(|client| async move { client.get_data(path).await }).await
}

impl ZooKeeper {
    /// Makes a store where there is none, unless `work_dir` remembers one.
    pub fn open(fence: Fence, work_dir: Option<&WorkDir>) -> Result<Self, StoreError> {
        let mut store = ZooKeeper {
            root: root(&fence.url),
            fence,
            head: Head { format: FORMAT, first: 0, next: 0 },
            head_version: 0,
            records: BTreeMap::new(),
            records_size: 0,
            log_size: 0,
            failure: None,
        };
        match block_on(read(&store.fence.session, &store.root)) {
            Ok((head, stat)) => block_on(store.replay(&head, stat.version))?,
            Err(zk::Error::NoNode) => {
                work_dir.map_or(Ok(()), |it| it.check_for_new_store_at(&store.fence.url))?;
                block_on(store.create()).map_err(|cause| store.explain(cause))?;
            }
            Err(cause) => return Err(store.explain(cause)),
        }
        Ok(store)
    }

    fn node_options(&self) -> CreateOptions<'static> {
        let acls =
            if self.fence.url.has_login() { Acls::creator_all() } else { Acls::anyone_all() };
        CreateMode::Persistent.with_acls(acls)
    }

    async fn create(&self) -> Result<(), zk::Error> {
        let (parent, options) = (&parent(&self.fence.url), &self.node_options());
        let session = &self.fence.session;
        session.retrying(|client| async move { client.mkdir(parent, options).await }).await?;
        let head = self.head.to_json();
        let created = self.fence.write(|all| all.add_create(&self.root, &head, options));
        created.await.map_err(|error| error.cause)
    }

    async fn replay(&mut self, head: &[u8], head_version: i32) -> Result<(), StoreError> {
        self.head =
            serde_json::from_slice(head).map_err(|_| self.damaged("its head is unreadable"))?;
        self.head_version = head_version;
        if self.head.format > FORMAT {
            return Err(StoreError::TooNew { place: self.place(), found: self.head.format });
        }
        let mut entries = self.read_entries().await.map_err(|cause| self.explain(cause))?;
        for number in self.head.first..self.head.next {
            let bytes = entries.remove(&number).unwrap_or_default();
            let changes = entry::decode(number, &bytes)
                .ok_or_else(|| self.damaged(&format!("entry {number} is missing or changed")))?;
            self.log_size += bytes.len().max(NODE_COST);
            self.apply(changes);
        }
        self.sweep().await.map_err(|cause| self.explain(cause))
    }

    async fn read_entries(&self) -> Result<BTreeMap<u64, Vec<u8>>, zk::Error> {
        let mut names = self.children().await?;
        names.retain(|name| self.head.includes(name));
        names.sort();
        let read_chunk = async |name: String| {
            let path = format!("{}/{name}", self.root);
            let (chunk, _) = read(&self.fence.session, &path).await?;
            Ok::<_, zk::Error>((entry::number_of(&name).unwrap_or_default(), chunk))
        };
        let mut chunks = stream::iter(names).map(read_chunk).buffered(READS_IN_FLIGHT);
        let mut entries = BTreeMap::<u64, Vec<u8>>::new();
        while let Some((number, chunk)) = chunks.try_next().await? {
            entries.entry(number).or_default().extend(chunk);
        }
        Ok(entries)
    }

    async fn children(&self) -> Result<Vec<String>, zk::Error> {
        let session = &self.fence.session;
        session.retrying(|client| async move { client.list_children(&self.root).await }).await
    }

    /// Removes entries before the log's start, and chunks that an earlier leader never committed.
    async fn sweep(&self) -> Result<(), zk::Error> {
        let mut names = self.children().await?;
        names.retain(|name| !self.head.includes(name));
        for names in names.chunks(DELETES_PER_TRANSACTION) {
            let paths = || names.iter().map(|name| format!("{}/{name}", self.root));
            self.fence
                .write(|all| paths().try_for_each(|path| all.add_delete(&path, None)))
                .await
                .map_err(|error| error.cause)?;
        }
        Ok(())
    }

    fn apply(&mut self, changes: Changes) {
        for (key, value) in changes {
            self.records_size -= self.records.remove(&key).map_or(0, |old| key.len() + old.len());
            if let Some(value) = value {
                self.records_size += key.len() + value.len();
                self.records.insert(key, value);
            }
        }
    }

    /// Adds an entry, and has the log start at `first`.
    async fn append(&mut self, changes: Changes, first: u64) -> Result<(), WriteError> {
        let number = self.head.next;
        let head = Head { format: FORMAT, first, next: number + 1 };
        let (bytes, options) = (entry::encode(number, changes), self.node_options());
        let last = (bytes.len() - 1) / entry::CHUNK_SIZE;
        // One chunk at a time, so that the lease's renewals are not queued behind them all.
        for (index, chunk) in bytes.chunks(entry::CHUNK_SIZE).enumerate() {
            let path = format!("{}/{}", self.root, entry::node_name(number, index));
            let written = self.fence.write(|all| {
                if index == last {
                    all.add_set_data(&self.root, &head.to_json(), Some(self.head_version))?;
                }
                all.add_create(&path, chunk, &options)
            });
            written.await.map_err(|error| WriteError {
                may_have_committed: error.may_have_committed && index == last,
                ..error
            })?;
        }
        self.head = head;
        self.head_version = self.head_version.wrapping_add(1);
        self.log_size += bytes.len().max(NODE_COST);
        Ok(())
    }

    /// Starts the log afresh if most of it is out of date.
    async fn compact(&mut self) -> Result<(), zk::Error> {
        if self.log_size > 2 * self.records_size + SLACK {
            let all = self.records.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
            self.log_size = 0;
            self.append(all.collect(), self.head.next).await.map_err(|error| error.cause)?;
            self.sweep().await?;
        }
        Ok(())
    }

    fn step_down(&mut self, cause: zk::Error) -> StoreError {
        self.failure = Some(cause.clone());
        self.fence.lease().end();
        self.explain(cause)
    }

    fn place(&self) -> String {
        self.fence.url.to_string()
    }

    fn explain(&self, cause: zk::Error) -> StoreError {
        let place = self.place();
        match cause {
            zk::Error::NoAuth | zk::Error::QuotaExceeded => {
                StoreError::Io { place, cause: format!("ZooKeeper says: {cause}") }
            }
            cause => StoreError::Deposed { place, cause },
        }
    }

    fn damaged(&self, problem: &str) -> StoreError {
        let whole = format!("the node {}", self.root);
        StoreError::Damaged { place: self.place(), whole, problem: problem.into() }
    }
}

impl Backend for ZooKeeper {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.records.get(key).cloned())
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>, StoreError> {
        let from_prefix = self.records.range(prefix.to_owned()..).map(|(key, _)| key);
        Ok(from_prefix.take_while(|key| key.starts_with(prefix)).cloned().collect())
    }

    fn write(&mut self, changes: Changes) -> Result<(), StoreError> {
        if let Some(cause) = self.failure.clone() {
            return Err(self.explain(cause));
        }
        if let Err(failed) = block_on(self.append(changes.clone(), self.head.first)) {
            let error = self.step_down(failed.cause);
            return Err(if failed.may_have_committed { error.unconfirmed() } else { error });
        }
        self.apply(changes);
        // The changes are stored, whatever becomes of this.
        if let Err(cause) = block_on(self.compact()) {
            let error = self.step_down(cause);
            tracing::warn!("cannot shorten the store's log: {error}");
        }
        Ok(())
    }
}
