//! An operator who keeps reading the state and swapping the policy.

use std::future::pending;

use proffer_client::{Client, successful};
use reqwest::Method;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};

use super::{LoadError, Run};

/// A standby would redirect, perhaps beyond loopback, but answers this route for itself.
pub(super) async fn check_leads(client: &Client) -> Result<(), LoadError> {
    #[derive(serde::Deserialize)]
    struct Metrics {
        #[serde(rename = "master/elected")]
        elected: f64,
    }
    match client.get("/metrics/snapshot").await {
        Ok(Metrics { elected: 1.0 }) => Ok(()),
        Ok(_) => Err(LoadError::Standby),
        Err(proffer_client::Error::NoCredential { .. }) => Err(LoadError::Guarded),
        Err(error) => Err(error.into()),
    }
}

pub(super) async fn check_empty(client: &Client) -> Result<(), LoadError> {
    #[derive(serde::Deserialize)]
    struct Summary {
        slaves: Vec<IgnoredAny>,
        frameworks: Vec<IgnoredAny>,
    }
    let Summary { slaves, frameworks } = client.get("/state-summary").await?;
    if slaves.is_empty() && frameworks.is_empty() { Ok(()) } else { Err(LoadError::NotEmpty) }
}

pub(super) async fn poll_state(run: &Run) -> LoadError {
    let Some(pause) = run.load.poll_state else { return pending().await };
    let poll = async || {
        let mut state = successful(run.client.send(Method::GET, "/state", |it| it).await?).await?;
        while state.chunk().await.map_err(LoadError::broken)?.is_some() {}
        Ok(())
    };
    loop {
        let began = Instant::now();
        if let Err(error) = poll().await {
            return error;
        }
        run.tally().states.push(began.elapsed());
        sleep(pause).await;
    }
}

pub(super) async fn swap(run: &Run) -> LoadError {
    let Some(pause) = run.load.swap_every else { return pending().await };
    #[derive(serde::Serialize)]
    struct Activate {
        policy: &'static str,
    }
    let mut policies = ["spread", "drf"];
    loop {
        let (began, body) = (Instant::now(), Activate { policy: policies[0] });
        if let Err(error) =
            run.client.post::<IgnoredAny>("/proffer/v1/policy/activate", &body).await
        {
            return error.into();
        }
        run.tally().swaps.push(began.elapsed());
        policies.reverse();
        sleep(pause).await;
    }
}
