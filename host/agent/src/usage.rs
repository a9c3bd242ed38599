//! What executors and their tasks use: for the master, and as Mesos's two endpoints give it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::State;
use proffer_mesos::link;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::engine::{Agent, now};
use crate::process::{Usage, procfs};
use crate::state::{Executor, Limits, MEGABYTE};

/// The master is told again once a figure has moved by this share.
const NOTABLE_CHANGE: f64 = 0.05;

struct Measured {
    executor: Executor,
    limits: Limits,
    usage: Usage,
    disk_used: Option<u64>,
}

fn measure(agent: &Agent) -> Vec<Measured> {
    let running = agent.read(|state| {
        let running = state.records().executors.values().filter(|it| it.is_running());
        Vec::from_iter(running.map(|it| (it.clone(), state.total_limits(&it.run))))
    });
    let each = running.into_iter().map(|(executor, limits)| {
        let cgroup =
            |name: &str| Some(agent.host.cgroups.as_ref()?.child(name)).filter(|it| it.exists());
        let shared = cgroup(&executor.run);
        let (mut parts, mut disk_used) = (Vec::from_iter(shared.iter().map(|it| it.usage())), None);
        for process in executor.processes.keys() {
            let report = agent.report_of(process).unwrap_or_default();
            disk_used = disk_used.max(report.disk_used);
            match cgroup(process) {
                Some(own) if *process != executor.run => parts.push(own.usage()),
                None if shared.is_none() => parts.extend(report.supervisor.map(procfs::usage)),
                _ => {}
            }
        }
        Measured {
            executor,
            limits,
            usage: parts.into_iter().fold(Usage::default(), add),
            disk_used,
        }
    });
    each.collect()
}

fn add(a: Usage, b: Usage) -> Usage {
    Usage {
        user_seconds: a.user_seconds + b.user_seconds,
        system_seconds: a.system_seconds + b.system_seconds,
        throttled_seconds: a.throttled_seconds + b.throttled_seconds,
        memory: a.memory + b.memory,
        memory_with_cache: a.memory_with_cache + b.memory_with_cache,
        processes: a.processes + b.processes,
        threads: a.threads + b.threads,
    }
}

async fn measure_aside(agent: &Arc<Agent>) -> Vec<Measured> {
    let agent = agent.clone();
    spawn_blocking(move || measure(&agent)).await.unwrap_or_default()
}

/// Tells each master what all tasks use, at first and after each notable change.
pub async fn report(agent: Arc<Agent>) {
    let (mut seconds_before, mut then) = (None::<HashMap<String, f64>>, Instant::now());
    let mut told = None;
    loop {
        let all = measure_aside(&agent).await;
        let seconds = all
            .iter()
            .map(|it| (it.executor.run.clone(), it.usage.user_seconds + it.usage.system_seconds));
        let seconds = HashMap::from_iter(seconds);
        let elapsed = std::mem::replace(&mut then, Instant::now()).elapsed().as_secs_f64();
        if let (Some(before), Some(link)) = (&seconds_before, agent.link()) {
            let spent =
                seconds.iter().map(|(run, now)| (now - before.get(run).unwrap_or(&0.0)).max(0.0));
            let cpus = (spent.fold(0.0, |sum, it| sum + it) / elapsed * 100.0).round() / 100.0;
            let mem = all.iter().map(|it| it.usage.memory).sum::<u64>().div_ceil(MEGABYTE) as f64;
            let is_known = |(to, last): &(tokio::sync::mpsc::WeakSender<_>, link::Usage)| {
                let is_near = |a: f64, b: f64| (a - b).abs() <= NOTABLE_CHANGE * a.max(b);
                to.upgrade().is_some_and(|to| to.same_channel(&link))
                    && is_near(last.cpus, cpus)
                    && is_near(last.mem, mem)
            };
            let usage = link::Usage { cpus, mem };
            if !told.as_ref().is_some_and(is_known) && link.try_send(usage.into()).is_ok() {
                told = Some((link.downgrade(), usage));
            }
        }
        seconds_before = Some(seconds);
        sleep(agent.host.config.usage_interval).await;
    }
}

/// `/monitor/statistics`
pub async fn statistics(State(agent): State<Arc<Agent>>) -> Json<Vec<Value>> {
    Json(measure_aside(&agent).await.iter().map(describe).collect())
}

/// `/containers`
pub async fn containers(State(agent): State<Arc<Agent>>) -> Json<Vec<Value>> {
    let with_status = |measured: &Measured| {
        let (mut shown, Executor { run, processes, .. }) = (describe(measured), &measured.executor);
        shown["container_id"] = json!(run);
        shown["status"] = json!({"container_id": {"value": run}});
        if let Some(pid) = processes.get(run).filter(|pid| **pid != 0) {
            shown["status"]["executor_pid"] = json!(pid);
        }
        shown
    };
    Json(measure_aside(&agent).await.iter().map(with_status).collect())
}

fn describe(Measured { executor, limits, usage, disk_used }: &Measured) -> Value {
    let mut statistics = json!({
        "timestamp": now().epoch_seconds,
        "cpus_soft_limit": limits.cpus,
        "cpus_limit": limits.most_cpus.unwrap_or(limits.cpus),
        "cpus_user_time_secs": usage.user_seconds,
        "cpus_system_time_secs": usage.system_seconds,
        "cpus_throttled_time_secs": usage.throttled_seconds,
        "mem_soft_limit_bytes": limits.memory,
        "mem_limit_bytes": limits.most_memory,
        "mem_rss_bytes": usage.memory,
        "mem_total_bytes": usage.memory_with_cache,
        "disk_limit_bytes": limits.disk,
        "disk_used_bytes": disk_used,
        "processes": usage.processes,
        "threads": usage.threads,
    });
    statistics.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    json!({
        "framework_id": executor.framework_id.value,
        "executor_id": executor.info.executor_id.value,
        "executor_name": executor.info.name(),
        "source": executor.info.source.as_ref().unwrap_or(&executor.info.executor_id.value),
        "statistics": statistics,
    })
}
