//! The demo job's executor, which the agent starts as a process of its own. Each task is a nap.

use std::env;
use std::time::Duration;

use anyhow::Context;
use bytes::BytesMut;
use proffer_mesos::executor::{Call, Event, call, event};
use proffer_mesos::v1::{self, TaskState, task_status::Source};
use proffer_mesos::{Encoding, recordio};
use tokio_util::codec::Decoder;

const ENCODING: Encoding = Encoding::Json;
const NAP: Duration = Duration::from_millis(200);

pub async fn run() -> anyhow::Result<()> {
    let agent = Agent::from_environment().context("only an agent can start the executor")?;
    let subscribe = Some(call::Subscribe::default());
    let mut stream =
        agent.send(call::Type::Subscribe, Call { subscribe, ..Call::default() }).await?;
    let mut unread = BytesMut::new();
    while let Some(chunk) = stream.chunk().await? {
        unread.extend_from_slice(&chunk);
        while let Some(record) = recordio::Decoder::default().decode(&mut unread)? {
            let event: Event = ENCODING.decode(&record)?;
            if event.r#type() == event::Type::Shutdown {
                return Ok(());
            }
            if let Some(event::Launch { task }) = event.launch {
                agent.report(&task, TaskState::TaskRunning).await?;
                tokio::time::sleep(NAP).await;
                agent.report(&task, TaskState::TaskFinished).await?;
            }
        }
    }
    Ok(())
}

struct Agent {
    http: reqwest::Client,
    url: String,
    framework_id: v1::FrameworkId,
    executor_id: v1::ExecutorId,
}

impl Agent {
    fn from_environment() -> anyhow::Result<Self> {
        proffer_client::install_crypto();
        Ok(Agent {
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
            url: format!("http://{}/api/v1/executor", env::var("MESOS_AGENT_ENDPOINT")?),
            framework_id: env::var("MESOS_FRAMEWORK_ID")?.into(),
            executor_id: env::var("MESOS_EXECUTOR_ID")?.into(),
        })
    }

    async fn report(&self, task: &v1::TaskInfo, state: TaskState) -> anyhow::Result<()> {
        let status = v1::TaskStatus {
            task_id: task.task_id.clone(),
            state: state.into(),
            source: Some(Source::Executor.into()),
            uuid: Some(uuid::Uuid::new_v4().into()),
            ..Default::default()
        };
        let update = Some(call::Update { status });
        self.send(call::Type::Update, Call { update, ..Call::default() }).await.map(drop)
    }

    async fn send(&self, kind: call::Type, call: Call) -> anyhow::Result<reqwest::Response> {
        let (framework_id, executor_id) = (self.framework_id.clone(), self.executor_id.clone());
        let call = Call { framework_id, executor_id, r#type: Some(kind.into()), ..call };
        let request = self.http.post(&self.url).header("content-type", ENCODING.media_type());
        Ok(request.body(ENCODING.encode(&call)).send().await?.error_for_status()?)
    }
}
