//! An operator who makes changes, and remembers those that were acknowledged.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use proffer_client::{Client, Error, Method};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use crate::harness::*;

const POLICIES: [&str; 3] = ["drf", "cpu-and-mem", "backoff"];

#[derive(Clone, Debug)]
enum Change {
    Activation { revision: u64, digest: Value },
    Module { digest: String },
    Weight { role: String },
    Quota { role: String },
    Reservation { role: String },
}

/// Enough to outlast a crash. With no bound, a slow round would leave more for the next to check.
const CHANGES_IN_A_SPELL: usize = 24;

pub struct Operator {
    acknowledged: Arc<Mutex<Vec<Change>>>,
    allowed: Arc<Semaphore>,
}

impl Operator {
    pub fn start(runtime: &Runtime, client: Client, master: &Daemon) -> Self {
        let agent = master.get("/slaves").json()["slaves"][0]["id"].take();
        let acknowledged = Arc::new(Mutex::new(Vec::new()));
        let allowed = Arc::new(Semaphore::new(0));
        let operator = Operator { acknowledged: acknowledged.clone(), allowed: allowed.clone() };
        runtime.spawn(async move {
            for number in 0.. {
                allowed.acquire().await.unwrap().forget();
                let change = change(&client, &agent, number).await;
                acknowledged.lock().unwrap().extend(change);
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        operator
    }

    /// Starts a spell of changes, and returns once one has been acknowledged.
    pub fn get_busy(&self) {
        let before = self.count();
        wait_until("a change to be acknowledged", || {
            self.allowed.add_permits(CHANGES_IN_A_SPELL - self.allowed.available_permits());
            self.count() > before
        });
    }

    pub fn count(&self) -> usize {
        self.acknowledged.lock().unwrap().len()
    }

    pub fn check_nothing_is_lost(&self, master: &Daemon) {
        let acknowledged = self.acknowledged.lock().unwrap().clone();
        let agent = wait_for("the agent to rejoin", || {
            master.get("/slaves").json()["slaves"].get(0).cloned()
        });
        let [history, status, weights, quotas] =
            ["/proffer/v1/policy/history?limit=10000", "/proffer/v1/policy", "/weights", "/quota"];
        let [history, status] = [history, status].map(|path| master.get(path).json());
        let [weights, quotas] = [weights, quotas].map(|path| master.get(path).text());
        for change in acknowledged {
            let is_kept = match &change {
                Change::Activation { revision, digest } => {
                    let mut entries = history.as_array().unwrap().iter();
                    let entry = entries.find(|entry| entry["revision"] == *revision);
                    let is_superseded = status["revision"].as_u64().unwrap() > *revision;
                    entry.is_some_and(|entry| entry["policy"]["digest"] == *digest)
                        && (is_superseded || status["active"]["digest"] == *digest)
                }
                Change::Module { digest } => {
                    master.get(&format!("/proffer/v1/modules/{digest}")).status == 200
                }
                Change::Weight { role } => weights.contains(&format!("{role:?}")),
                Change::Quota { role } => quotas.contains(&format!("{role:?}")),
                Change::Reservation { role } => agent["reserved_resources"][role]["disk"] == 1.0,
            };
            assert!(is_kept, "lost {change:?}");
        }
    }
}

async fn change(client: &Client, agent: &Value, number: usize) -> Result<Change, Error> {
    let role = format!("role-{number}");
    let call = async |kind: &str, body: Value| {
        client.post::<()>("/api/v1", &json!({"type": kind, kind.to_lowercase(): body})).await
    };
    match number % 32 {
        31 => upload(client, number).await,
        1 | 9 | 17 | 25 => {
            call("UPDATE_WEIGHTS", json!({"weight_infos": [{"role": role, "weight": 2}]})).await?;
            Ok(Change::Weight { role })
        }
        3 | 11 | 19 | 27 => {
            let guarantees = json!({"disk": {"value": 1}});
            let configs = json!([{"role": role, "guarantees": guarantees}]);
            call("UPDATE_QUOTA", json!({"force": true, "quota_configs": configs})).await?;
            Ok(Change::Quota { role })
        }
        5 | 13 | 21 | 29 => {
            let mut disk = scalar("disk", 1.0);
            disk["reservations"] = json!([{"type": "DYNAMIC", "role": role}]);
            call("RESERVE_RESOURCES", json!({"agent_id": {"value": agent}, "resources": [disk]}))
                .await?;
            Ok(Change::Reservation { role })
        }
        _ => {
            let request = json!({"policy": POLICIES[number % POLICIES.len()]});
            let mut status: Value = client.post("/proffer/v1/policy/activate", &request).await?;
            let revision = status["activation"]["revision"].as_u64().unwrap();
            Ok(Change::Activation { revision, digest: status["active"]["digest"].take() })
        }
    }
}

/// A stock module, made distinct by a custom section named `n`.
async fn upload(client: &Client, number: usize) -> Result<Change, Error> {
    let mut module = std::fs::read(repository("policies/prebuilt/drf.wasm")).unwrap();
    module.extend([0, 6, 1, b'n'].into_iter().chain((number as u32).to_le_bytes()));
    let stored = client.json::<Value>(Method::POST, "/proffer/v1/modules", |request| {
        request.header("content-type", "application/wasm").body(module.clone())
    });
    Ok(Change::Module { digest: stored.await?["digest"].as_str().unwrap().to_owned() })
}
