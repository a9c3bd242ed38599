//! Why a task has not been launched yet.

use std::time::Duration;

use proffer_client::Client;
use proffer_mesos::v1;
use proffer_rollout::explain::QuotaLimit;
use serde_json::Value;

use crate::explain;

/// The master is asked between events, so a slow answer must not hold those up for long.
const PATIENCE: Duration = Duration::from_secs(5);

/// `None` if the master does not say.
pub async fn reason(
    client: &Client,
    framework: &v1::FrameworkId,
    task: &v1::TaskInfo,
) -> Option<String> {
    tokio::time::timeout(PATIENCE, ask(client, framework, &task.resources)).await.ok()?
}

async fn ask(
    client: &Client,
    framework: &v1::FrameworkId,
    needs: &[v1::Resource],
) -> Option<String> {
    let needs: Vec<_> = needs.iter().filter_map(|it| Some((&*it.name, it.scalar?.value))).collect();
    let listing: Value = client.get("/slaves").await.ok()?;
    let agents = listing["slaves"].as_array()?;
    let amount = |agent: &Value, kind: &str, name: &str| agent[kind][name].as_f64().unwrap_or(0.0);
    let total = |agent: &Value, name: &str| amount(agent, "resources", name);
    let unused =
        |agent: &Value, name: &str| total(agent, name) - amount(agent, "used_resources", name);
    let any_has = |has: &dyn Fn(&Value, &str) -> f64| {
        agents.iter().any(|agent| needs.iter().all(|(name, need)| has(agent, name) + 1e-4 >= *need))
    };
    if agents.is_empty() {
        return Some("the cluster has no agents; start one with `proffer agent`".into());
    }
    let wanted = in_words(needs.iter().copied());
    if !any_has(&total) {
        let most = |name| agents.iter().map(|agent| total(agent, name)).fold(0.0, f64::max);
        let most = in_words(needs.iter().map(|(name, _)| (*name, most(name))));
        return Some(format!("no agent is large enough for {wanted}; the most on any is {most}"));
    }
    let report = explain::fetch(client, &framework.value, 0).await.ok();
    let mut limits = report.iter().flat_map(|report| &report.quota_limits);
    let is_short = |it: &&QuotaLimit| {
        needs.iter().any(|(name, need)| *name == it.resource && it.left + it.offered + 1e-4 < *need)
    };
    if let Some(limit) = limits.find(is_short) {
        return Some(format!("it needs {wanted}, and {}", limit.text));
    }
    if !any_has(&unused) {
        return Some(format!("every agent that is large enough for {wanted} is too busy"));
    }
    let report = report?;
    // Its own refusals and the offers on their way say nothing about the wait.
    let causes = report.groups.iter().filter(|it| !matches!(&*it.cause, "filter" | "would_offer"));
    let causes: String = causes.map(|group| format!("; {}", group.text)).collect();
    Some(format!("no offer has had {wanted}{causes}. See `proffer explain {framework}`"))
}

fn in_words<'a>(amounts: impl Iterator<Item = (&'a str, f64)>) -> String {
    let words = amounts.map(|(name, amount)| match name {
        "mem" => format!("{amount} MB"),
        _ => format!("{amount} {name}"),
    });
    words.collect::<Vec<_>>().join(" and ")
}
