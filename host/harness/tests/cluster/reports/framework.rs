//! A framework with simple habits, and a record of what happened to it.

use proffer_allocator::Resources;
use proffer_master::{Offer, resources};
use proffer_mesos::{text, to_json_value, v1};

use serde_json::{Value, json};

pub const FOREVER: f64 = f64::INFINITY;

/// It launches tasks on the first offer that fits, and never revives or suppresses by itself.
pub struct Framework {
    pub name: &'static str,
    pub role: &'static str,
    pub capabilities: &'static [&'static str],
    /// How many more tasks it wants to launch.
    pub work: usize,
    pub task: &'static str,
    pub task_seconds: f64,
    pub tasks_per_offer: usize,
    /// The resources of the one executor that runs its tasks on an agent.
    pub executor: Option<&'static str>,
    /// How long it keeps an offer that it has no use for, before declining it.
    pub keeps_offers: f64,
    /// `None` sends no filter, which means five seconds.
    pub refuse_seconds: Option<f64>,
    pub record: Record,
}

#[derive(Default)]
pub struct Record {
    pub id: String,
    pub offers: Vec<(f64, Offer)>,
    pub held: Vec<(f64, Offer)>,
    /// When each task was launched, and on which agent.
    pub launches: Vec<(f64, String)>,
    pub rescinded: usize,
    pub updates: Vec<v1::TaskStatus>,
}

impl Framework {
    /// Declines everything at once.
    pub fn idle(name: &'static str) -> Self {
        Self::busy(name, 0, "cpus:1")
    }

    /// Wants to run `work` tasks that never end.
    pub fn busy(name: &'static str, work: usize, task: &'static str) -> Self {
        Self {
            name,
            role: "*",
            capabilities: &[],
            work,
            task,
            task_seconds: FOREVER,
            tasks_per_offer: usize::MAX,
            executor: None,
            keeps_offers: 0.0,
            refuse_seconds: None,
            record: Record::default(),
        }
    }

    pub fn launched(&self) -> usize {
        self.record.launches.len()
    }

    pub fn finished(&self) -> usize {
        self.record.updates.iter().filter(|it| it.state() == v1::TaskState::TaskFinished).count()
    }

    pub fn last_launch(&self) -> f64 {
        self.record.launches.last().expect("it has launched nothing").0
    }

    pub fn offers_since(&self, time: f64) -> usize {
        self.record.offers.iter().filter(|(at, _)| *at >= time).count()
    }

    pub fn info(&self) -> Value {
        let capabilities = self.capabilities.iter().chain(&["MULTI_ROLE"]);
        let capabilities: Vec<_> = capabilities.map(|it| json!({"type": it})).collect();
        json!({"user": "u", "name": self.name, "roles": [self.role], "capabilities": capabilities})
    }

    /// The body of an ACCEPT that launches what fits on these offers of one agent, if anything does.
    pub fn accept(&mut self, offers: &[Offer], now: f64) -> Option<Value> {
        let mut left = Resources::default();
        offers.iter().for_each(|offer| left += &offer.resources);
        let agent = &offers[0].agent;
        if let Some(executor) = self.executor.filter(|_| offers[0].executors.is_empty()) {
            take(&mut left, executor).then_some(())?;
        }
        let mut tasks = Vec::new();
        while self.work > 0 && tasks.len() < self.tasks_per_offer && take(&mut left, self.task) {
            tasks.push(self.task_info(&agent.id));
            self.record.launches.push((now, agent.info.hostname.clone()));
            self.work -= 1;
        }
        let launch = json!({"type": "LAUNCH", "launch": {"task_infos": tasks}});
        let mut body = self.decline(offers);
        body["operations"] = json!([launch]);
        (!tasks.is_empty()).then_some(body)
    }

    /// The body of a DECLINE.
    pub fn decline(&self, offers: &[Offer]) -> Value {
        let ids: Vec<_> = offers.iter().map(|offer| to_json_value(&offer.id())).collect();
        let filters = self.refuse_seconds.map(|seconds| json!({"refuse_seconds": seconds}));
        json!({"offer_ids": ids, "filters": filters})
    }

    fn task_info(&self, agent: &v1::AgentId) -> Value {
        let mut task = json!({
            "name": "task",
            "task_id": {"value": format!("task-{}", self.launched())},
            "agent_id": {"value": agent.value},
            "resources": as_json(self.task),
        });
        let command = json!({"value": "true"});
        match self.executor.map(as_json) {
            Some(resources) => {
                let id = json!({"value": "executor"});
                task["executor"] =
                    json!({"executor_id": id, "command": command, "resources": resources});
            }
            None => task["command"] = command,
        }
        task
    }
}

fn take(left: &mut Resources, wanted: &str) -> bool {
    let wanted = resources::from_messages(&text::parse_resources(wanted).unwrap()).unwrap();
    let fits = left.contains(&wanted);
    if fits {
        *left -= &wanted;
    }
    fits
}

fn as_json(resources: &str) -> Value {
    text::parse_resources(resources).unwrap().iter().map(to_json_value).collect()
}
