//! A framework's side of the v1 scheduler API, in protobuf.

use std::pin::Pin;
use std::time::Duration;

use bytes::BytesMut;
use proffer_mesos::scheduler::{Call, Event, call};
use proffer_mesos::v1::{self, offer::Operation, offer::operation};
use proffer_mesos::{Encoding, recordio};
use reqwest::{Method, Response, header};
use tokio::time::{Instant, sleep_until};
use tokio_util::codec::Decoder;

use crate::error::name;
use crate::{Client, Error, successful};

/// Where calls are posted.
pub const PATH: &str = "/api/v1/scheduler";
/// The header that ties a call to its subscription.
pub const STREAM_ID: &str = "Mesos-Stream-Id";
const ENCODING: Encoding = Encoding::Protobuf;

/// How long a master has to answer a call.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A stream counts as broken once this many heartbeats have failed to come.
const MISSED_HEARTBEATS: f64 = 3.0;

/// Subscribes as `framework`, which has an id if it is coming back.
///
/// A framework that the master turns away gets [`Error::Refused`], with the status 200.
pub async fn subscribe(
    client: &Client,
    framework: &v1::FrameworkInfo,
) -> Result<(Calls, Events), Error> {
    let mut framework_info = framework.clone();
    framework_info.principal = framework_info.principal.or(client.principal());
    let body = ENCODING.encode(&Call {
        r#type: Some(call::Type::Subscribe.into()),
        framework_id: framework.id.clone(),
        subscribe: Some(call::Subscribe { framework_info, ..Default::default() }),
        ..Call::default()
    });
    let media_type = ENCODING.media_type();
    let response = client.send(Method::POST, PATH, |request| {
        let request = request.header(header::CONTENT_TYPE, media_type);
        request.header(header::ACCEPT, media_type).body(body.clone())
    });
    let response = tokio::time::timeout(CALL_TIMEOUT, response).await.map_err(|_| {
        Error::Broken { master: client.master().to_string(), cause: "it is silent".into() }
    })?;
    let response = successful(response?).await?;
    let (status, stream_id) = (response.status(), response.headers().get(STREAM_ID).cloned());
    let (watcher, url) = (client.clone(), response.url().clone());
    let mut events = Events {
        response,
        unread: BytesMut::new(),
        deposed: Box::pin(async move { watcher.leader_changed(&url).await }),
        silence: Some(CALL_TIMEOUT),
        last_heard: Instant::now(),
    };
    let first = events.next().await?;
    if let Some(error) = first.error {
        return Err(Error::Refused { status, message: error.message });
    }
    let Some((subscribed, stream_id)) = first.subscribed.zip(stream_id) else {
        return Err(events.broken("its stream does not start with SUBSCRIBED"));
    };
    let interval = subscribed.heartbeat_interval_seconds;
    events.silence = interval.and_then(|s| Duration::try_from_secs_f64(s * MISSED_HEARTBEATS).ok());
    let calls = Calls { client: client.clone(), framework_id: subscribed.framework_id, stream_id };
    Ok((calls, events))
}

/// What the master tells a framework. Dropping this ends the subscription.
pub struct Events {
    response: Response,
    unread: BytesMut,
    deposed: Pin<Box<dyn Future<Output = ()> + Send>>,
    silence: Option<Duration>,
    last_heard: Instant,
}

impl Events {
    /// The next event. After an error, subscribe again. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            let record = recordio::Decoder::default().decode(&mut self.unread);
            if let Some(record) = record.map_err(|error| self.broken(error))? {
                return ENCODING.decode(&record).map_err(|error| self.broken(error));
            }
            let deadline = self.last_heard + self.silence.unwrap_or_default();
            let chunk = tokio::select! {
                biased;
                chunk = self.response.chunk() => chunk.ok().flatten().ok_or("the stream ended"),
                () = &mut self.deposed => Err("another master leads"),
                () = sleep_until(deadline), if self.silence.is_some() => Err("it has fallen silent"),
            };
            let chunk = chunk.map_err(|cause| self.broken(cause))?;
            self.unread.extend_from_slice(&chunk);
            self.last_heard = Instant::now();
        }
    }

    fn broken(&self, cause: impl ToString) -> Error {
        Error::Stream { master: name(self.response.url()), cause: cause.to_string() }
    }
}

/// What a framework tells the master, for as long as its [`Events`] last.
#[derive(Clone, Debug)]
pub struct Calls {
    client: Client,
    framework_id: v1::FrameworkId,
    stream_id: header::HeaderValue,
}

impl Calls {
    /// The id that the master gave the framework.
    pub fn framework_id(&self) -> &v1::FrameworkId {
        &self.framework_id
    }

    /// What each call must carry in its [`STREAM_ID`] header.
    pub fn stream_id(&self) -> &[u8] {
        self.stream_id.as_bytes()
    }

    /// Sends any call. Its type and the framework's id are filled in.
    pub async fn send(&self, kind: call::Type, call: Call) -> Result<(), Error> {
        let framework_id = Some(self.framework_id.clone());
        let body = ENCODING.encode(&Call { r#type: Some(kind.into()), framework_id, ..call });
        let response = self.client.send(Method::POST, PATH, |request| {
            let request = request.header(header::CONTENT_TYPE, ENCODING.media_type());
            request.header(STREAM_ID, &self.stream_id).timeout(CALL_TIMEOUT).body(body.clone())
        });
        successful(response.await?).await.map(drop)
    }

    /// Applies operations to an offer, and refuses what remains of it for `refuse`.
    pub async fn accept(
        &self,
        offer: &v1::OfferId,
        operations: Vec<Operation>,
        refuse: Duration,
    ) -> Result<(), Error> {
        let accept =
            call::Accept { offer_ids: vec![offer.clone()], operations, filters: filter(refuse) };
        self.send(call::Type::Accept, Call { accept: Some(accept), ..Call::default() }).await
    }

    /// Like [`Calls::accept`], with one LAUNCH.
    pub async fn launch(
        &self,
        offer: &v1::OfferId,
        task_infos: Vec<v1::TaskInfo>,
        refuse: Duration,
    ) -> Result<(), Error> {
        let mut operation =
            Operation { launch: Some(operation::Launch { task_infos }), ..Operation::default() };
        operation.set_type(operation::Type::Launch);
        self.accept(offer, vec![operation], refuse).await
    }

    /// Declines an offer, and its like for `refuse`.
    pub async fn decline(&self, offer: &v1::OfferId, refuse: Duration) -> Result<(), Error> {
        let decline = call::Decline { offer_ids: vec![offer.clone()], filters: filter(refuse) };
        self.send(call::Type::Decline, Call { decline: Some(decline), ..Call::default() }).await
    }

    /// Acknowledges a status, if it is one that wants it.
    pub async fn acknowledge(&self, status: &v1::TaskStatus) -> Result<(), Error> {
        let Some((uuid, agent_id)) = status.uuid.clone().zip(status.agent_id.clone()) else {
            return Ok(());
        };
        let acknowledge =
            Some(call::Acknowledge { agent_id, task_id: status.task_id.clone(), uuid });
        self.send(call::Type::Acknowledge, Call { acknowledge, ..Call::default() }).await
    }

    /// Kills a task, with `grace` in place of its own grace period.
    pub async fn kill(&self, task: &v1::TaskId, grace: Option<Duration>) -> Result<(), Error> {
        let kill_policy = grace.map(|grace| v1::KillPolicy { grace_period: Some(grace.into()) });
        let kill = Some(call::Kill { task_id: task.clone(), agent_id: None, kill_policy });
        self.send(call::Type::Kill, Call { kill, ..Call::default() }).await
    }

    /// Asks for the state of these tasks, or with none of all that the master knows.
    pub async fn reconcile(
        &self,
        tasks: impl IntoIterator<Item = (v1::TaskId, v1::AgentId)>,
    ) -> Result<(), Error> {
        let entry = |(task_id, agent)| call::reconcile::Task { task_id, agent_id: Some(agent) };
        let reconcile = Some(call::Reconcile { tasks: tasks.into_iter().map(entry).collect() });
        self.send(call::Type::Reconcile, Call { reconcile, ..Call::default() }).await
    }

    /// Asks for no more offers.
    pub async fn suppress(&self) -> Result<(), Error> {
        self.send(call::Type::Suppress, Call::default()).await
    }

    /// Asks for offers again, and lifts every refusal.
    pub async fn revive(&self) -> Result<(), Error> {
        self.send(call::Type::Revive, Call::default()).await
    }

    /// Removes the framework, and ends its tasks.
    pub async fn teardown(&self) -> Result<(), Error> {
        self.send(call::Type::Teardown, Call::default()).await
    }
}

fn filter(refuse: Duration) -> Option<v1::Filters> {
    Some(v1::Filters { refuse_seconds: Some(refuse.as_secs_f64()) })
}
