//! Carries out a script's steps, as calls of the agents and frameworks that it names.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::time::Duration;

use proffer_mesos::scheduler::{Call, call};
use proffer_mesos::v1::framework_info::{Capability, capability};
use proffer_mesos::v1::offer::{Operation, operation};
use proffer_mesos::v1::{self, TaskState};
use proffer_mesos::{link, operator, text};

use super::format::{Amounts, Answer, Flags, NewAgent, NewFramework, Number, Op, Resource};

use proffer_allocator::data::{Data, check_name};
use proffer_input::{Input, data, values};
use proffer_master::{Config, Connection, Offer, Output, RefusedCall, Rounds, resources};
use proffer_rollout::{LoadedPolicy, Rollout};
use serde_json::Value;

use crate::{Agent, Framework, Harness};

const USUAL_CAPABILITIES: [&str; 2] = ["MULTI_ROLE", "RESERVATION_REFINEMENT"];

pub(super) struct Player {
    pub harness: Harness,
    /// By their names in the script.
    agents: BTreeMap<String, Agent>,
    frameworks: BTreeMap<String, Framework>,
    pub offers: BTreeMap<String, Offer>,
    /// By framework and id: the link of its agent, or why it does not run.
    tasks: BTreeMap<(v1::FrameworkId, v1::TaskId), Result<Connection, String>>,
    outcome: Outcome,
}

/// What one step led to.
#[derive(Default)]
pub(super) struct Outcome {
    pub offers: Vec<Offer>,
    pub rescinded: Vec<v1::OfferId>,
    pub refusal: Option<RefusedCall>,
}

impl Player {
    pub fn new(flags: Flags, policy: LoadedPolicy, data: Data) -> Result<Self, String> {
        let mut allocator = proffer_allocator::Config::default();
        if let Some(seconds) = flags.allocation_interval_seconds {
            allocator.interval = duration(seconds)?;
            if allocator.interval.is_zero() {
                return Err("the allocation interval must be more than zero".into());
            }
        }
        if let Some(text) = &flags.min_allocatable_resources {
            allocator.minimums = resources::parse_minimums(text)?;
        }
        allocator.filter_gpu_agents = flags.filter_gpu_resources.unwrap_or(true);
        let excluded =
            flags.fair_sharing_excluded_resource_names.iter().flat_map(|it| it.split(','));
        allocator.excluded_from_shares = excluded.map(|name| name.trim().to_owned()).collect();
        let config = Config {
            seed: flags.seed.unwrap_or(0),
            allocator,
            rounds: Rounds::Manual,
            ..Harness::quiet_config()
        };
        let date = flags.date.as_deref().map_or(Some(Duration::ZERO), values::date);
        let date = date.ok_or(
            "write a real date from 1970 on, with the year first, as in 2024-01-31 09:30:00",
        )?;
        let rollout = Rollout::new(policy, None).with_data(data);
        Ok(Self {
            harness: Harness::resume(config, rollout, Vec::new(), date),
            agents: BTreeMap::new(),
            frameworks: BTreeMap::new(),
            offers: BTreeMap::new(),
            tasks: BTreeMap::new(),
            outcome: Outcome::default(),
        })
    }

    /// An error means that the step makes no sense, as when it names an unknown framework.
    pub fn perform(&mut self, op: &Op) -> Result<Outcome, String> {
        match op {
            Op::AddAgent(agent) => self.add_agent(agent)?,
            Op::RemoveAgent { agent } => self.remove_agent(agent)?,
            Op::AddFramework(framework) => self.add_framework(framework)?,
            Op::RemoveFramework { framework } => {
                self.call(framework, call::Type::Teardown, Call::default())?;
                self.frameworks.remove(framework);
            }
            Op::SetWeights { weights } => {
                let weights = weights.iter().map(|(role, weight)| (role.clone(), weight.0));
                self.outcome.refusal = self.harness.set_weights(weights).err();
            }
            Op::SetQuota { role, guarantees, limits } => self.set_quota(role, guarantees, limits),
            Op::Allocate(_) => {
                // So that a failure can be explained from the very round.
                self.harness.rollout.request_capture();
                self.harness.run_round();
            }
            Op::Launch(answer) => self.accept(answer, operation::Type::Launch)?,
            Op::Reserve(answer) => self.accept(answer, operation::Type::Reserve)?,
            Op::Unreserve(answer) => self.accept(answer, operation::Type::Unreserve)?,
            Op::CreateVolume(answer) => self.accept(answer, operation::Type::Create)?,
            Op::DestroyVolume(answer) => self.accept(answer, operation::Type::Destroy)?,
            Op::Decline(answer) => {
                let ids = self.labelled(&answer.offers)?.iter().map(|offer| offer.id()).collect();
                self.decline(&answer.framework, ids, answer.refuse_seconds)?;
            }
            Op::DeclineAll { framework, refuse_seconds } => {
                let id = self.framework(framework)?;
                let master = &self.harness.master;
                let open = master.find_framework(&id.value).into_iter();
                let open = open.flat_map(|(key, _)| master.allocator().offers_of(key));
                let ids = open
                    .filter_map(|key| {
                        Some(master.describe_offer(key, master.allocator().offer(key)?).id())
                    })
                    .collect();
                self.decline(framework, ids, *refuse_seconds)?;
            }
            Op::Finish { framework, task } => self.end(framework, task, TaskState::TaskFinished)?,
            Op::Fail { framework, task } => self.end(framework, task, TaskState::TaskFailed)?,
            Op::Label { agent, attributes } => {
                let found = self.agents.get(agent);
                let id = &found.ok_or_else(|| format!("there is no agent {agent:?}"))?.id;
                self.outcome.refusal = self.harness.label(id, attributes.clone()).err();
            }
            Op::SetTable { table, rows } => self.set_table(table, rows)?,
            Op::Suppress { framework, roles } => {
                let suppress = Some(call::Suppress { roles: roles.clone() });
                self.call(
                    framework,
                    call::Type::Suppress,
                    Call { suppress, ..Default::default() },
                )?;
            }
            Op::Revive { framework, roles } => {
                let revive = Some(call::Revive { roles: roles.clone() });
                self.call(framework, call::Type::Revive, Call { revive, ..Default::default() })?;
            }
            Op::Advance { seconds } => {
                let end = self.harness.now.saturating_add(duration(*seconds)?);
                while self.harness.step_before(end) {}
            }
        }
        self.listen();
        Ok(std::mem::take(&mut self.outcome))
    }

    fn listen(&mut self) {
        while let Some(output) = self.harness.poll_output() {
            match output {
                Output::Offers { offers, .. } => self.outcome.offers.extend(offers),
                Output::Scheduler { to, event } => {
                    self.outcome.rescinded.extend(event.rescind.map(|it| it.offer_id));
                    let framework = self.frameworks.values().find(|it| it.stream == to);
                    if let (Some(update), Some(Framework { id, .. })) = (event.update, framework)
                        && let Some(why) = update.status.message
                    {
                        if update.status.state == i32::from(TaskState::TaskError) {
                            tracing::warn!(task = ?update.status.task_id.value, ?why, "a task is invalid");
                        }
                        let task = self.tasks.entry((id.clone(), update.status.task_id));
                        task.or_insert(Err(why));
                    }
                }
                Output::Agent { to, message } => {
                    if let Some(link::to_agent::Message::Launch(launch)) = message.message {
                        let framework = launch.framework.id.unwrap_or_default();
                        self.tasks.insert((framework, launch.task.task_id), Ok(to));
                    }
                }
                _ => {}
            }
        }
    }

    fn add_agent(&mut self, new: &NewAgent) -> Result<(), String> {
        if self.agents.contains_key(&new.agent) {
            return Err(format!("there is already an agent {:?}", new.agent));
        }
        let describe = || {
            Ok::<_, text::ParseError>(v1::AgentInfo {
                hostname: new.agent.clone(),
                resources: text::parse_resources(&new.resources)?,
                attributes: text::parse_attributes(new.attributes.as_deref().unwrap_or_default())?,
                domain: new.domain.as_deref().map(text::parse_domain).transpose()?,
                ..Default::default()
            })
        };
        let agent_info = describe().map_err(|why| why.to_string())?;
        let agent = self.harness.add_agent(link::Register { agent_info, ..Default::default() });
        self.agents.insert(new.agent.clone(), agent.map_err(|refused| refused.message)?);
        Ok(())
    }

    fn remove_agent(&mut self, name: &str) -> Result<(), String> {
        let Agent { link, id: agent_id } =
            self.agents.remove(name).ok_or_else(|| format!("there is no agent {name:?}"))?;
        self.tasks.retain(|_, task| *task != Ok(link));
        let mark_agent_gone = Some(operator::call::MarkAgentGone { agent_id });
        let r#type = Some(operator::call::Type::MarkAgentGone.into());
        let call = operator::Call { r#type, mark_agent_gone, ..Default::default() };
        self.outcome.refusal = self.harness.operate(call).err();
        Ok(())
    }

    fn add_framework(&mut self, new: &NewFramework) -> Result<(), String> {
        let name = &new.framework;
        if self.frameworks.contains_key(name) {
            return Err(format!("there is already a framework {name:?}"));
        }
        let capability = |name: &String| match capability::Type::from_str_name(name) {
            Some(kind) => Ok(Capability { r#type: Some(kind.into()) }),
            None => Err(format!("{name:?} is not a capability, as GPU_RESOURCES is")),
        };
        let capabilities =
            new.capabilities.clone().unwrap_or(USUAL_CAPABILITIES.map(Into::into).into());
        let labels = new
            .labels
            .clone()
            .into_iter()
            .map(|(key, value)| v1::Label { key, value: Some(value) });
        let mut info = v1::FrameworkInfo {
            user: name.clone(),
            name: name.clone(),
            principal: new.principal.clone(),
            roles: new.roles.clone(),
            capabilities: capabilities.iter().map(capability).collect::<Result<_, _>>()?,
            labels: Some(v1::Labels { labels: labels.collect() }),
            ..Default::default()
        };
        if let Some(minimum) = &new.minimum {
            info.declare_minimum(minimum.iter().map(|(name, amount)| (name.as_str(), amount.0)));
        }
        if !info.has_capability(capability::Type::MultiRole) {
            info.role = info.roles.pop();
        }
        let suppressed_roles = new.suppressed_roles.clone();
        let subscribe =
            call::Subscribe { framework_info: info, suppressed_roles, offer_constraints: None };
        let stream = self.harness.connect();
        let framework = self.harness.subscribe(stream, subscribe);
        self.frameworks.insert(name.clone(), framework.map_err(|refusal| refusal.message)?);
        Ok(())
    }

    pub fn framework(&self, name: &str) -> Result<v1::FrameworkId, String> {
        self.frameworks
            .get(name)
            .map(|it| it.id.clone())
            .ok_or_else(|| format!("there is no framework {name:?}"))
    }

    fn call(&mut self, framework: &str, kind: call::Type, body: Call) -> Result<(), String> {
        let call = Call {
            framework_id: Some(self.framework(framework)?),
            r#type: Some(kind.into()),
            ..body
        };
        self.outcome.refusal = self.harness.call(call).err();
        Ok(())
    }

    fn set_quota(&mut self, role: &str, guarantees: &Amounts, limits: &Amounts) {
        let [guarantees, limits] = [guarantees, limits].map(|amounts| {
            amounts
                .iter()
                .map(|(name, it)| (name.clone(), v1::value::Scalar { value: it.0 }))
                .collect()
        });
        self.outcome.refusal = self.harness.set_quota(role.into(), guarantees, limits).err();
    }

    fn set_table(&mut self, name: &str, rows: &Value) -> Result<(), String> {
        let text = match rows {
            Value::String(csv) => csv.clone(),
            // A script keeps no order of keys, so nothing would say which column names the rows.
            Value::Array(rows) if rows.iter().any(Value::is_object) => {
                return Err(r#"write each row under its name, as in {"a": {"price": 1}}"#.into());
            }
            json => json.to_string(),
        };
        check_name(name).map_err(|why| why.to_string())?;
        let read = Input::new(name, Cursor::new(text)).and_then(data::read);
        let (table, now) = (read.map_err(|why| why.to_string())?.0, self.harness.now);
        let set = self.harness.rollout.set_table(name, table.into(), String::new(), now);
        set.map_err(|why| why.to_string())
    }

    fn labelled(&self, labels: &[String]) -> Result<Vec<&Offer>, String> {
        let find = |label| {
            self.offers.get(label).ok_or_else(|| format!("no offer so far is labelled {label:?}"))
        };
        labels.iter().map(find).collect()
    }

    fn decline(
        &mut self,
        framework: &str,
        offer_ids: Vec<v1::OfferId>,
        seconds: Option<Number>,
    ) -> Result<(), String> {
        let decline = Some(call::Decline { offer_ids, filters: filters(seconds) });
        self.call(framework, call::Type::Decline, Call { decline, ..Default::default() })
    }

    fn accept(&mut self, answer: &Answer, kind: operation::Type) -> Result<(), String> {
        let offers = self.labelled(&answer.offers)?;
        let agent_id = &offers.first().ok_or("\"offers\" must name an offer")?.agent.id;
        let messages = |list: &[Resource]| list.iter().map(Resource::to_message).collect();
        let tasks = answer.tasks.iter().map(|new| v1::TaskInfo {
            name: new.task.clone(),
            task_id: new.task.as_str().into(),
            agent_id: agent_id.clone(),
            resources: messages(&new.resources),
            command: Some(v1::CommandInfo { value: Some("true".into()), ..Default::default() }),
            ..Default::default()
        });
        let (mut it, resources) = (Operation::default(), messages(&answer.resources));
        it.set_type(kind);
        match kind {
            operation::Type::Reserve => {
                it.reserve = Some(operation::Reserve { resources, source: Vec::new() })
            }
            operation::Type::Unreserve => it.unreserve = Some(operation::Unreserve { resources }),
            operation::Type::Create => it.create = Some(operation::Create { volumes: resources }),
            operation::Type::Destroy => {
                it.destroy = Some(operation::Destroy { volumes: resources })
            }
            _ => it.launch = Some(operation::Launch { task_infos: tasks.collect() }),
        }
        let offer_ids = offers.iter().map(|offer| offer.id()).collect();
        let accept = call::Accept {
            offer_ids,
            operations: vec![it],
            filters: filters(answer.refuse_seconds),
        };
        self.call(
            &answer.framework,
            call::Type::Accept,
            Call { accept: Some(accept), ..Default::default() },
        )
    }

    fn end(&mut self, framework: &str, task: &str, state: TaskState) -> Result<(), String> {
        let (framework_id, task_id) = (self.framework(framework)?, v1::TaskId::from(task));
        let link = self.tasks.remove(&(framework_id.clone(), task_id.clone()));
        let link = link.unwrap_or_else(|| Err("it was never launched, or has ended".into()));
        let link = link.map_err(|why| format!("the task {task:?} is not running: {why}"))?;
        self.harness.end_task(link, framework_id, task_id, state);
        Ok(())
    }
}

fn filters(seconds: Option<Number>) -> Option<v1::Filters> {
    seconds.map(|seconds| v1::Filters { refuse_seconds: Some(seconds.0) })
}

fn duration(Number(seconds): Number) -> Result<Duration, String> {
    Duration::try_from_secs_f64(seconds).map_err(|_| format!("{seconds} is not a time in seconds"))
}
