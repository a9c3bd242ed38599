//! What agents, frameworks and operators say to the master.

use std::collections::BTreeMap;

use proffer_master::{Caller, Connection, Output, Prepared, RefusedCall, Reply};
use proffer_mesos::link::{self, to_agent::Message};
use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::{operator, v1};

use crate::Harness;

/// The `Mesos-Stream-Id` of every framework's stream.
pub const STREAM_ID: &str = "stream";

/// An agent that the master has registered.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Agent {
    pub link: Connection,
    pub id: v1::AgentId,
}

/// A framework that the master has subscribed.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Framework {
    pub stream: Connection,
    pub id: v1::FrameworkId,
}

type Scalars = BTreeMap<String, v1::value::Scalar>;

impl Harness {
    /// Has an agent join over a new link, and takes the master's answer from the outputs.
    pub fn add_agent(&mut self, register: link::Register) -> Result<Agent, link::Refused> {
        let link = self.connect();
        self.send(link, register);
        let answer = self.take_answer(|output| match output {
            Output::Agent { to, message } if *to == link => match message.message.as_ref()? {
                Message::Registered(it) => Some(Ok(Agent { link, id: it.agent_id.clone() })),
                Message::Refused(it) => Some(Err(it.clone())),
                _ => None,
            },
            _ => None,
        });
        let silence =
            || link::Refused { message: "the master gave no answer".into(), ..Default::default() };
        answer.unwrap_or_else(|| Err(silence()))
    }

    /// Sends a frame over an agent's link.
    pub fn send(&mut self, link: Connection, message: impl Into<link::ToMaster>) {
        self.master.handle_agent_message(link, message.into(), self.now);
    }

    /// Has an agent say that a task has ended, in an update that needs no acknowledgement.
    pub fn end_task(
        &mut self,
        link: Connection,
        framework_id: v1::FrameworkId,
        task_id: v1::TaskId,
        state: v1::TaskState,
    ) {
        let source = Some(v1::task_status::Source::Executor.into());
        let status = v1::TaskStatus { task_id, state: state.into(), source, ..Default::default() };
        self.send(link, link::Update { framework_id, status, latest_state: state.into() });
    }

    /// Subscribes a framework on `stream`, and takes the master's answer from the outputs. An ERROR
    /// event is a refusal with the status 200.
    pub fn subscribe(
        &mut self,
        stream: Connection,
        subscribe: call::Subscribe,
    ) -> Result<Framework, RefusedCall> {
        let call = Call {
            framework_id: subscribe.framework_info.id.clone(),
            r#type: Some(call::Type::Subscribe.into()),
            subscribe: Some(subscribe),
            ..Default::default()
        };
        self.master.handle_subscribe(
            stream,
            STREAM_ID.into(),
            call,
            Caller::default(),
            self.now,
        )?;
        let answer = self.take_answer(|output| match output {
            Output::Scheduler { to, event } if *to == stream => {
                match (&event.subscribed, &event.error) {
                    (Some(it), _) => Some(Ok(Framework { stream, id: it.framework_id.clone() })),
                    (_, error) => Some(Err(error.as_ref()?.message.clone())),
                }
            }
            _ => None,
        });
        let answer = answer.unwrap_or_else(|| Err("the master gave no answer".into()));
        answer.map_err(|message| RefusedCall { status: 200, message })
    }

    /// Makes any other call of a framework, and returns the HTTP status.
    pub fn call(&mut self, call: Call) -> Result<u16, RefusedCall> {
        self.master.handle_call(
            call,
            Caller { stream_id: Some(STREAM_ID), ..Caller::default() },
            self.now,
        )
    }

    /// Makes an operator's change. Its records appear among the outputs, as those of other changes do.
    pub fn operate(&mut self, call: operator::Call) -> Result<u16, RefusedCall> {
        let Reply::Change(change) = self.master.prepare(call, None, self.now)? else {
            return Ok(200);
        };
        self.apply(change)
    }

    /// What `proffer label` does: sets attributes of an agent or, with `None`, removes them.
    pub fn label(
        &mut self,
        agent: &v1::AgentId,
        changes: BTreeMap<String, Option<String>>,
    ) -> Result<u16, RefusedCall> {
        self.apply(self.master.prepare_labels(agent, changes)?)
    }

    fn apply(&mut self, change: Prepared) -> Result<u16, RefusedCall> {
        self.held.extend(std::iter::from_fn(|| self.master.poll_output()));
        self.held.extend(change.changes().iter().map(|it| Output::Persist(it.clone().into())));
        self.master.apply(change, self.now)
    }

    /// UPDATE_WEIGHTS.
    pub fn set_weights(
        &mut self,
        weights: impl IntoIterator<Item = (String, f64)>,
    ) -> Result<u16, RefusedCall> {
        let infos =
            weights.into_iter().map(|(role, weight)| v1::WeightInfo { role: Some(role), weight });
        self.operate(operator::Call {
            r#type: Some(operator::call::Type::UpdateWeights.into()),
            update_weights: Some(operator::call::UpdateWeights { weight_infos: infos.collect() }),
            ..Default::default()
        })
    }

    /// UPDATE_QUOTA, even beyond what the cluster has.
    pub fn set_quota(
        &mut self,
        role: String,
        guarantees: Scalars,
        limits: Scalars,
    ) -> Result<u16, RefusedCall> {
        let quota_configs = vec![operator::QuotaConfig { role, guarantees, limits }];
        self.operate(operator::Call {
            r#type: Some(operator::call::Type::UpdateQuota.into()),
            update_quota: Some(operator::call::UpdateQuota { force: Some(true), quota_configs }),
            ..Default::default()
        })
    }

    /// Takes the first of the master's new outputs that `read` understands.
    fn take_answer<T>(&mut self, read: impl Fn(&Output) -> Option<T>) -> Option<T> {
        while let Some(output) = self.master.poll_output() {
            match read(&output) {
                Some(answer) => return Some(answer),
                None => self.held.push_back(output),
            }
        }
        None
    }
}
