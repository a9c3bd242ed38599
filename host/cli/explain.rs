//! `proffer explain`: why a framework has no offer from each agent.

use proffer_client::{Client, segment};
use proffer_rollout::explain::{Group, Report};

use crate::output::{self, span};
use crate::policy::remote::Query;

#[derive(clap::Args)]
pub struct Args {
    /// The framework's id or name
    #[arg(add = crate::complete::frameworks())]
    framework: String,
    /// How many agents to list under each cause
    #[arg(long, default_value_t = 10, value_name = "N")]
    limit: usize,
    #[command(flatten)]
    query: Query,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let report = fetch(&args.query.connect.client()?, &args.framework, args.limit).await?;
    args.query.show(&report, print)
}

/// Asks about a framework by its id or name, and lists up to `limit` agents under each cause.
pub async fn fetch(client: &Client, framework: &str, limit: usize) -> anyhow::Result<Report> {
    let path = format!("/proffer/v1/explanation?framework={}&limit={limit}", segment(framework));
    Ok(client.get(&path).await?)
}

pub fn print(report: &Report) {
    let last = report.seconds_since_offer.map(|it| format!("had its last offer {} ago", span(it)));
    output::line(format!(
        "{} ({}) {}, and has {} open. The policy is {}.",
        report.framework,
        report.framework_id,
        last.as_deref().unwrap_or("has never had an offer"),
        if report.open_offers == 0 { "none".into() } else { report.open_offers.to_string() },
        report.policy,
    ));
    if let Some(fault) = &report.set_aside {
        output::line(format!("It is set aside, because {fault}."));
    }
    for limit in &report.quota_limits {
        output::line(format!("Quota: {}.", limit.text));
    }
    if report.roles_left_out > 0 {
        output::line(format!(
            "It has {} more roles than are explained here.",
            report.roles_left_out
        ));
    }
    if report.groups.is_empty() {
        output::line("The cluster has no agents, or the framework is in no role.");
    }
    let has_many_roles = report.groups.iter().any(|group| group.role != report.groups[0].role);
    for Group { text, role, count, agents, .. } in &report.groups {
        let role = if has_many_roles { format!(", in role {role}") } else { String::new() };
        output::line("");
        output::line(format!("{count} agent{}{role}: {text}", if *count == 1 { "" } else { "s" }));
        for agent in agents {
            let more = agent.detail.strip_prefix(text).unwrap_or(&agent.detail);
            let more = more.trim_start_matches([',', ':', ';', ' ']);
            let free = if agent.free.is_empty() { "nothing" } else { &agent.free };
            let more =
                if more.is_empty() || more == free { String::new() } else { format!(": {more}") };
            output::line(format!("  {} ({free} free){more}", agent.name));
        }
        if *count > agents.len() {
            output::line(format!("  and {} more", count - agents.len()));
        }
    }
}
