//! One subscription to the v1 scheduler API, in protobuf. [`crate::driver`] keeps one up.

use std::time::Duration;

use proffer_mesos::scheduler::{Call, Event, call};
use proffer_mesos::{Encoding, v1};
use reqwest::{Method, Url, header};

use crate::{Client, Error, successful};

/// Where calls are posted.
pub const PATH: &str = "/api/v1/scheduler";
/// The header that ties a call to its subscription.
pub const STREAM_ID: &str = "Mesos-Stream-Id";
/// Proffer's own header on a SUBSCRIBE, with the id of the stream that it has lost. The new stream
/// has the same id. If another scheduler has taken the framework over, the answer is 409.
pub const RESUMES: &str = "Proffer-Resumes";
const ENCODING: Encoding = Encoding::Protobuf;

/// How long a master has to answer a call.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A stream counts as broken once this many heartbeats have failed to come.
const MISSED_HEARTBEATS: f64 = 3.0;

/// What the master tells a framework.
pub type Events = crate::Events<Event>;

/// Subscribes a framework, which has an id if it is coming back.
///
/// A framework that the master turns away gets [`Error::Refused`], with the status 200.
pub async fn subscribe(
    client: &Client,
    terms: impl Into<call::Subscribe>,
) -> Result<(Calls, Events), Error> {
    resume(client, terms.into(), None).await
}

/// Like [`subscribe`], but after a `lost` subscription it displaces no other scheduler.
pub(crate) async fn resume(
    client: &Client,
    mut terms: call::Subscribe,
    lost: Option<&Calls>,
) -> Result<(Calls, Events), Error> {
    let framework = &mut terms.framework_info;
    framework.principal = framework.principal.take().or(client.principal());
    let body = ENCODING.encode(&Call {
        framework_id: framework.id.clone(),
        subscribe: Some(terms),
        ..Call::of_type(call::Type::Subscribe)
    });
    let media_type = ENCODING.media_type();
    let response = client.send(Method::POST, PATH, |request| {
        let request = request.header(header::CONTENT_TYPE, media_type);
        let request = lost.iter().fold(request, |it, lost| it.header(RESUMES, &lost.stream_id));
        request.header(header::ACCEPT, media_type).body(body.clone())
    });
    let response = tokio::time::timeout(CALL_TIMEOUT, response).await.map_err(|_| {
        Error::Broken { master: client.master().to_string(), cause: "it is silent".into() }
    })?;
    let response = successful(response?).await?;
    let (status, stream_id) = (response.status(), response.headers().get(STREAM_ID).cloned());
    let (watcher, url) = (client.clone(), response.url().clone());
    let (mut events, leader) = (Events::new(response), url.clone());
    events.deposed = Box::pin(async move { watcher.leader_changed(&leader).await });
    events.silence = Some(CALL_TIMEOUT);
    let first = events.next().await?;
    if let Some(error) = first.error {
        return Err(Error::Refused { status, message: error.message });
    }
    let Some((subscribed, stream_id)) = first.subscribed.zip(stream_id) else {
        return Err(events.broken("its stream does not start with SUBSCRIBED"));
    };
    let interval = subscribed.heartbeat_interval_seconds;
    events.silence = interval.and_then(|s| Duration::try_from_secs_f64(s * MISSED_HEARTBEATS).ok());
    let (framework_id, master) =
        (subscribed.framework_id, subscribed.master_info.unwrap_or_default());
    Ok((Calls { client: client.clone(), url, framework_id, master, stream_id }, events))
}

/// What a framework tells the master, for as long as its [`Events`] last.
#[derive(Clone, Debug)]
pub struct Calls {
    client: Client,
    /// No other master knows the stream, so none other is asked.
    url: Url,
    framework_id: v1::FrameworkId,
    master: v1::MasterInfo,
    stream_id: header::HeaderValue,
}

impl Calls {
    /// The id that the master gave the framework.
    pub fn framework_id(&self) -> &v1::FrameworkId {
        &self.framework_id
    }

    /// What the master says of itself.
    pub fn master(&self) -> &v1::MasterInfo {
        &self.master
    }

    /// What each call must carry in its [`STREAM_ID`] header.
    pub fn stream_id(&self) -> &[u8] {
        self.stream_id.as_bytes()
    }

    /// Sends a call. The framework's id is filled in.
    pub async fn send(&self, call: Call) -> Result<(), Error> {
        let body = ENCODING.encode(&Call { framework_id: Some(self.framework_id.clone()), ..call });
        let request = self.client.request(Method::POST, self.url.to_string());
        let request = request.header(header::CONTENT_TYPE, ENCODING.media_type());
        let request = request.header(STREAM_ID, &self.stream_id).timeout(CALL_TIMEOUT);
        let response = request.body(body).send().await;
        successful(response.map_err(|error| Error::transport(&self.url, &error))?).await.map(drop)
    }

    /// Acknowledges a status, if it is one that wants it.
    pub async fn acknowledge(&self, status: &v1::TaskStatus) -> Result<(), Error> {
        match Call::acknowledge(status) {
            Some(call) => self.send(call).await,
            None => Ok(()),
        }
    }
}
