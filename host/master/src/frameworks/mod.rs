//! Frameworks, from their first SUBSCRIBE to their removal.

mod confinement;
pub(crate) mod constraints;
pub(crate) mod local_owner;
mod terms;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use confinement::Confinement;
use proffer_allocator::{AgentKey, Ending, FrameworkKey, OfferKey};
use proffer_mesos::link;
use proffer_mesos::scheduler::{OfferConstraints, call, event};
use proffer_mesos::v1::framework_info::capability::Type as Capability;
use proffer_mesos::v1::task_status::Reason;
use proffer_mesos::v1::{self, TaskState};
use prost::Message;
use rustc_hash::FxHashMap;
pub(crate) use terms::FrameworkTerms;
pub use terms::roles_of;

use crate::durable::Fact;
use crate::history::{History, Recent};
use crate::master::Peer;
use crate::operator::events;
use crate::refusal::ensure;
use crate::tasks::MasterStatus;
use crate::timers::Timer;
use crate::{Connection, Master, RefusedCall, Task, Time};

/// A framework with a label of this key is removed once it has no scheduler and no task that runs.
pub const DETACHED_LABEL: &str = "proffer.detached";

/// How long such a framework stays all the same, for a scheduler that is only reconnecting.
const DETACHED_GRACE: Duration = Duration::from_mins(1);

pub(crate) struct Framework {
    pub id: v1::FrameworkId,
    pub info: Arc<v1::FrameworkInfo>,
    /// The size of `info`.
    pub info_bytes: u64,
    pub constraints: Arc<OfferConstraints>,
    pub stream: Option<Stream>,
    /// As of its latest call.
    pub confinement: Confinement,
    /// When it first and last subscribed. `None` while only its agents have told of it.
    pub subscribed: Option<(Time, Time)>,
    /// Until their last update is acknowledged.
    pub tasks: FxHashMap<v1::TaskId, Arc<Task>>,
    pub unreachable: Recent<v1::TaskId, Arc<Task>>,
    pub completed: History<Arc<Task>>,
    /// Where it has tasks or executors.
    pub agents: BTreeSet<AgentKey>,
}

pub(crate) struct Stream {
    pub connection: Connection,
    pub id: String,
}

impl Framework {
    pub fn connection(&self) -> Option<Connection> {
        self.stream.as_ref().map(|stream| stream.connection)
    }

    /// Checks the user of a task's or an executor's command.
    pub fn settle_command(&self, command: Option<&mut v1::CommandInfo>) -> Result<(), String> {
        let Some(command) = command else { return Ok(()) };
        local_owner::settle_command(&self.info, command)?;
        self.confinement.check_user(command.user.as_ref().unwrap_or(&self.info.user))
    }

    /// What an agent is told of it in a launch.
    pub fn info_for_launch(&self) -> v1::FrameworkInfo {
        let is_confined_to_users = self.confinement.users.as_ref().map(|_| true);
        v1::FrameworkInfo { is_confined_to_users, ..(*self.info).clone() }
    }

    /// The state to tell it of: one that is not partition-aware knows only TASK_LOST.
    pub fn understood(&self, state: TaskState) -> TaskState {
        use TaskState::*;
        let newer = matches!(
            state,
            TaskDropped | TaskUnreachable | TaskGone | TaskGoneByOperator | TaskUnknown
        );
        if newer && !self.info.has_capability(Capability::PartitionAware) {
            TaskLost
        } else {
            state
        }
    }
}

impl Master {
    /// Subscribes a framework, or says why not.
    pub(crate) fn subscribe(
        &mut self,
        stream: Stream,
        mut call: call::Subscribe,
        now: Time,
    ) -> Result<(), String> {
        let info = &mut call.framework_info;
        info.id.take_if(|id| id.value.is_empty());
        let known = info.id.as_ref().and_then(|id| self.frameworks.key(id));
        if let Some(old) = known.map(|key| &self.frameworks[key].info) {
            terms::check_principal_kept(old.principal.as_ref(), info)?;
            (info.user, info.checkpoint) = (old.user.clone(), old.checkpoint);
        } else {
            let removed = info.id.as_ref().and_then(|id| self.removed_frameworks.get(id));
            ensure!(removed.is_none(), "Framework has been removed");
            let stored = info.id.as_ref().and_then(|id| self.owners.get(id));
            if let Some(principal) = stored.and_then(|owner| owner.principal.as_ref()) {
                terms::check_principal_kept(Some(principal), info)?;
            }
        }
        let is_named = info.id.is_some();
        self.counters.count_message(if is_named {
            "reregister_framework"
        } else {
            "register_framework"
        });
        if !is_named {
            info.id = Some(self.name_framework());
        }
        self.check_terms_fit(known, info, call.offer_constraints.as_ref())?;
        let terms = FrameworkTerms::new(
            call.framework_info,
            &call.suppressed_roles,
            call.offer_constraints,
        )?;
        self.frameworks_named += u64::from(!is_named);

        let key = match known {
            Some(key) => {
                let old = self.frameworks[key].stream.take().map(|stream| stream.connection);
                self.outbox
                    .tell_scheduler(old, event::Error { message: "Framework failed over".into() });
                self.close(old);
                self.withdraw_offers(key, now);
                self.timers.cancel(Timer::Failover(key));
                if self.frameworks[key].info.local_owner != terms.info.local_owner {
                    self.persist_owner(&terms.info, now);
                }
                self.change_terms(key, terms, now);
                key
            }
            None => self.add_framework(terms, now),
        };
        self.attach_stream(key, stream, now);
        self.announce(|master| {
            events::framework_changed(master.framework_message(key), known.is_none())
        });
        Ok(())
    }

    /// The next id. A framework may have brought along any id of its own choosing.
    fn name_framework(&mut self) -> v1::FrameworkId {
        loop {
            let id = format!("{}-{:04}", self.id, self.frameworks_named).into();
            if self.frameworks.key(&id).is_none() && self.removed_frameworks.get(&id).is_none() {
                return id;
            }
            self.frameworks_named += 1;
        }
    }

    /// Adds a framework that has no stream yet.
    pub(crate) fn add_framework(&mut self, terms: FrameworkTerms, now: Time) -> FrameworkKey {
        let FrameworkTerms { info, constraints, spec } = terms;
        let key = self.allocator.add_framework(spec, now);
        self.allocator.set_framework_active(key, false);
        let id = info.id.clone().unwrap_or_default();
        self.owners.remove(&id);
        if info.principal.is_some() || info.local_owner.is_some() {
            self.persist_owner(&info, now);
        }
        let framework = Framework {
            id: id.clone(),
            info_bytes: info.encoded_len() as u64,
            info: info.into(),
            constraints: constraints.into(),
            stream: None,
            confinement: Confinement::default(),
            subscribed: None,
            tasks: FxHashMap::default(),
            unreachable: Recent::new(self.config.limits.unreachable_tasks_per_framework),
            completed: History::new(),
            agents: BTreeSet::new(),
        };
        self.frameworks.insert(id, key, framework);
        self.count_terms(key);
        key
    }

    fn attach_stream(&mut self, key: FrameworkKey, stream: Stream, now: Time) {
        let connection = stream.connection;
        let framework = &mut self.frameworks[key];
        framework.stream = Some(stream);
        framework.subscribed = Some((framework.subscribed.map_or(now, |(first, _)| first), now));
        tracing::debug!(framework = ?framework.id.value, name = ?framework.info.name, "subscribed");
        let subscribed = event::Subscribed {
            framework_id: framework.id.clone(),
            heartbeat_interval_seconds: self.config.heartbeat_interval.map(|it| it.as_secs_f64()),
            master_info: Some(self.config.info.clone()),
        };
        self.peers.insert(connection, Peer::Scheduler(key));
        self.outbox.tell_scheduler(Some(connection), subscribed);
        self.beat(connection, now);
        self.repeat_operations(key, now);
        self.allocator.set_framework_active(key, true);
        self.schedule.all_agents();
    }

    pub(crate) fn update_framework(
        &mut self,
        key: FrameworkKey,
        call: call::UpdateFramework,
        now: Time,
    ) -> Result<(), RefusedCall> {
        let call::UpdateFramework { framework_info, suppressed_roles, offer_constraints } = call;
        terms::check_update(&self.frameworks[key].info, &framework_info).map_err(|why| {
            RefusedCall::bad_request(format!("FrameworkInfo update is not valid: {why}"))
        })?;
        let terms = self
            .check_terms_fit(Some(key), &framework_info, offer_constraints.as_ref())
            .and_then(|()| {
                FrameworkTerms::new(framework_info, &suppressed_roles, offer_constraints)
            })
            .map_err(|why| {
                RefusedCall::bad_request(format!("Supplied FrameworkInfo is not valid: {why}"))
            })?;
        let kept: BTreeSet<_> = roles_of(&terms.info).collect();
        let is_dropped = |offer: &OfferKey| {
            self.allocator.offer(*offer).is_some_and(|it| !kept.contains(&*it.role))
        };
        let dropped = self.allocator.offers_of(key).filter(is_dropped).collect();
        self.rescind(dropped, now);
        self.change_terms(key, terms, now);
        self.schedule.all_agents();
        self.announce(|master| events::framework_changed(master.framework_message(key), false));
        Ok(())
    }

    fn change_terms(&mut self, key: FrameworkKey, terms: FrameworkTerms, now: Time) {
        self.allocator.update_framework(key, terms.spec, now);
        let framework = &mut self.frameworks[key];
        framework.info_bytes = terms.info.encoded_len() as u64;
        (framework.info, framework.constraints) = (terms.info.into(), terms.constraints.into());
        for &agent in &framework.agents {
            let update = link::UpdateFramework { framework: (*framework.info).clone() };
            self.outbox.tell_agent(self.agents[agent].link, update);
        }
        self.count_terms(key);
    }

    /// Its tasks run on until its failover timeout.
    pub(crate) fn lose_stream(&mut self, key: FrameworkKey, now: Time) {
        self.frameworks[key].stream = None;
        let timeout = terms::failover_timeout(&self.frameworks[key].info).unwrap_or_default();
        let deadline = now.saturating_add(timeout).max(self.pauses.grace(now).unwrap_or(now));
        if deadline == now {
            return self.remove_framework(key, now);
        }
        self.withdraw_offers(key, now);
        self.timers.set(Timer::Failover(key), deadline);
        self.expire_if_detached_and_done(key, now);
    }

    /// See [`DETACHED_LABEL`]. An agent repeats the update that nobody has acknowledged, so what
    /// cannot be told while agents are awaited is told later.
    pub(crate) fn expire_if_detached_and_done(&mut self, key: FrameworkKey, now: Time) {
        let Framework { stream, info, tasks, unreachable, .. } = &self.frameworks[key];
        let mut labels = info.labels.iter().flat_map(|it| &it.labels);
        if stream.is_none()
            && labels.any(|label| label.key == DETACHED_LABEL)
            && tasks.values().all(|task| task.state.is_terminal())
            && unreachable.values().next().is_none()
            && self.awaited.is_empty()
        {
            self.timers.hasten(Timer::Failover(key), now.saturating_add(DETACHED_GRACE));
        }
    }

    /// Comes before [`Self::handle_subscribe`] for a scheduler that only wants its own stream back.
    /// One that has been replaced meanwhile must not take the framework from its successor.
    pub fn check_resumable(
        &self,
        id: &v1::FrameworkId,
        stream_id: &str,
    ) -> Result<(), RefusedCall> {
        match self.frameworks.key(id).and_then(|key| self.frameworks[key].stream.as_ref()) {
            Some(open) if open.id != stream_id => {
                Err(RefusedCall::new(409, "Framework failed over"))
            }
            _ => Ok(()),
        }
    }

    /// Runs the failover timeout of a framework that only agents have told of, from this master's
    /// start. It was the master that left, so the framework has at least as long as agents have to
    /// return. Agents may remember different timeouts, and the longest counts.
    pub(crate) fn await_framework(&mut self, key: FrameworkKey, reported: &v1::FrameworkInfo) {
        let timeout = terms::failover_timeout(reported).unwrap_or_default();
        let deadline = self.after_running_for(timeout.max(self.config.agent_reregister_timeout));
        self.timers.extend(Timer::Failover(key), deadline);
    }

    /// For a framework that has no stream to hear of it.
    fn withdraw_offers(&mut self, key: FrameworkKey, now: Time) {
        self.allocator.set_framework_active(key, false);
        self.stop_asking(|it| it.1 == key);
        for offer in self.allocator.offers_of(key) {
            if let Some(offer) = self.end_offer(offer, Ending::Rescinded, now) {
                self.schedule.agent(offer.agent);
            }
        }
    }

    /// Frees all that a framework has, and refuses its id from now on.
    pub(crate) fn remove_framework(&mut self, key: FrameworkKey, now: Time) {
        let stream = self.frameworks[key].stream.take();
        self.close(stream.map(|stream| stream.connection));
        self.withdraw_offers(key, now);
        let id = self.frameworks[key].id.clone();
        tracing::debug!(framework = ?id.value, "removed");
        let message = format!("Framework {id} removed");
        let verdict = MasterStatus::new(TaskState::TaskKilled, Reason::FrameworkRemoved, &message);
        for agent in self.frameworks[key].agents.clone() {
            let shutdown = link::ShutdownFramework { framework_id: id.clone() };
            self.outbox.tell_agent(self.agents[agent].link, shutdown);
            self.end_work(agent, key, verdict, now);
        }
        self.announce(|master| events::framework_removed(&master.frameworks[key].info));

        self.completed_frameworks.push_back(self.view_framework(key, Some(now)).into());
        if self.completed_frameworks.len() > self.config.limits.completed_frameworks {
            self.completed_frameworks.pop_front();
        }
        self.timers.cancel(Timer::Failover(key));
        self.forget_operations(key);
        self.forget_claimant(key);
        self.allocator.remove_framework(key);
        self.totals_in_use.remove_framework(key);
        self.frameworks.remove(&id);
        self.persist(Fact::RemovedFramework { id: id.value.clone(), at: now });
        self.keep_removed(id);
    }
}
