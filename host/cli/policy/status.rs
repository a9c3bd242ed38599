//! `proffer policy status` and `history`.

use proffer_allocator::text::count;
use proffer_rollout::{Balance, Entry, Guard, OnFault, PolicyId, Proposal, Shadow};
use proffer_server::documents::{SetAsideStatus, Status};

use super::remote::{self, Query};
use crate::output::{self, span};

/// How many faults, and how many frameworks of a shadow, are printed. `--json` has them all.
const MOST_LISTED: usize = 10;
/// How many characters of a link's state are printed.
const STATE_SHOWN: usize = 400;

#[derive(clap::Args)]
pub struct HistoryArgs {
    /// How many of the latest entries to show
    #[arg(long, default_value_t = 100, value_name = "N")]
    limit: usize,
    /// Only the changes of policies, or only the others
    #[arg(long, value_name = "WHAT", value_parser = ["policy", "cluster"])]
    about: Option<String>,
    #[command(flatten)]
    query: Query,
}

pub async fn status(query: Query) -> anyhow::Result<()> {
    query.show(&remote::status(&query.connect.client()?).await?, print_status)
}

pub async fn history(args: HistoryArgs) -> anyhow::Result<()> {
    let about = args.about.map(|it| format!("&about={it}")).unwrap_or_default();
    let path = format!("/proffer/v1/policy/history?limit={}{about}", args.limit);
    let entries: Vec<Entry> = args.query.connect.client()?.get(&path).await?;
    args.query.show(&entries, |entries| {
        let row = |entry: &Entry| {
            let policy = entry.action.is_about_policies().then(|| named(&entry.policy));
            let message = entry.message.as_ref().map(|it| format!("\"{it}\""));
            let what = [policy, entry.detail.clone(), message].into_iter().flatten();
            [
                entry.revision.to_string(),
                output::moment(entry.at),
                entry.action.to_string(),
                entry.by.clone().unwrap_or("-".into()),
                Vec::from_iter(what).join(": "),
            ]
        };
        output::table(&["REVISION", "TIME", "ACTION", "BY", "WHAT"], entries.iter().map(row));
    })
}

/// A policy as it is typed, with enough of its digest to name it by.
pub fn named(policy: &PolicyId) -> String {
    let withholds = if policy.on_fault == OnFault::Withhold { ", withholding" } else { "" };
    let preempts = if policy.allow_preemption { ", preempting" } else { "" };
    format!("{policy} ({}{withholds}{preempts})", output::digest(&policy.digest))
}

pub fn guard_line(guard: &Guard, now: f64) -> String {
    let time = match guard.cannot_compare {
        Some(_) => "until the guard can compare".into(),
        None => format!("for {} more", span(guard.until - now)),
    };
    if guard.faults_only {
        return format!("{time}: a fault returns to {}", guard.previous);
    }
    let exempt = Some(guard.exempt_roles.join(", ")).filter(|it| !it.is_empty());
    let exempt = exempt.map(|roles| format!(" outside {roles}")).unwrap_or_default();
    let stall = span(guard.stall_after_seconds);
    let goal = guard.goal.as_ref().map(|it| format!(" a miss of {it},")).unwrap_or_default();
    format!("{time}: a fault,{goal} or a stall of {stall}{exempt}, returns to {}", guard.previous)
}

pub fn set_aside_line(
    SetAsideStatus { kind, id, name, .. }: &SetAsideStatus,
    status: &Status,
) -> String {
    let outcome = match status.active.on_fault {
        OnFault::Fallback => "which the fallback serves",
        OnFault::Withhold => "which has no offers",
    };
    format!("{kind} {name} ({id}), {outcome}")
}

fn print_status(status: &Status) {
    if status.alarm {
        field("ALARM", "no policy could plan the last round, so nothing is being offered");
    }
    field("active", named(&status.active));
    match (&status.experiment, &status.activation) {
        (Some(experiment), _) if experiment.turn.is_some() => {
            field("", format!("in an experiment of {} against {}", experiment.a, experiment.b));
            field("", &experiment.results.summary);
        }
        (_, Some(entry)) => {
            let by = entry.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
            let why = entry.detail.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            field("", format!("{} {} ago{by}{why}", entry.action, span(status.now - entry.at)));
            entry.message.iter().for_each(|message| field("message", message));
        }
        _ => {}
    }
    field("revision", status.revision.to_string());
    field("rounds", cost(status.rounds, status.fuel));
    for (link, id) in status.links.iter().zip(&status.active.links) {
        let fuel = link.fuel.checked_div(status.rounds).unwrap_or(0);
        field("link", format!("{}: {fuel} fuel a round, {} faults", named(id), link.faults));
    }
    for link in &status.links {
        let Some(state) = &link.state else { continue };
        let more = if state.chars().count() > STATE_SHOWN { "..." } else { "" };
        let (name, bytes) = (&link.name, link.state_bytes);
        field("state", format!("{name} keeps {bytes} bytes: {state:.STATE_SHOWN$}{more}"));
    }
    for table in &status.tables {
        let age = span(status.now - table.published);
        field(
            "table",
            format!("{}, with {}, set {age} ago", table.name, count(table.row_count, "row")),
        );
    }
    status.warnings.iter().for_each(|warning| field("warning", warning));
    if status.active.on_fault == OnFault::Withhold {
        field("on fault", "withhold");
    }
    print_proposals(&status.preemption, status.now);
    if !status.active.allow_preemption && status.preemption.iter().any(|it| it.refusal.is_none()) {
        field("", "nothing is killed unless it is activated with --allow-preemption");
    }
    status.set_aside.iter().for_each(|aside| field("set aside", set_aside_line(aside, status)));
    if let Some(guard) = &status.guard {
        field("guarded", guard_line(guard, status.now));
        guard.cannot_compare.iter().for_each(|why| field("", format!("it cannot compare: {why}")));
    }
    status.previous.iter().for_each(|previous| field("previous", named(previous)));
    status.ejected.iter().for_each(|ejected| field("ejected", named(ejected)));
    status.untrusted.iter().for_each(|untrusted| field("untrusted", named(untrusted)));
    for fault in status.faults.iter().rev().take(MOST_LISTED) {
        field(
            "fault",
            format!("{} ago, {}: {}", span(status.now - fault.at), fault.policy, fault.message),
        );
    }
    status.shadow.iter().for_each(|shadow| print_shadow(shadow, status.now));
}

fn print_proposals(proposals: &[Proposal], now: f64) {
    for Proposal { at, framework, victims, victim_count, is_granted, refusal, .. } in
        proposals.iter().rev()
    {
        let more =
            Some(victim_count - victims.len()).filter(|it| *it > 0).map(|it| format!("{it} more"));
        let victims = Vec::from_iter(victims.iter().cloned().chain(more)).join(", ");
        let what = match refusal {
            Some(why) => format!("nothing is taken, since {why}"),
            None if *is_granted => format!("took {victims}"),
            None => format!("would take {victims}"),
        };
        field("claim", format!("{} ago, for {framework}: {what}", span(now - at)));
    }
}

fn print_shadow(shadow: &Shadow, now: f64) {
    output::line("");
    field("shadow", named(&shadow.policy));
    if let Some(baseline) = &shadow.baseline {
        field("baseline", format!("{}, for {}", named(baseline), span(now - shadow.since)));
    }
    field("rounds", cost(shadow.rounds, shadow.fuel));
    let Shadow { rounds_differing, rounds_skipped, faults, .. } = shadow;
    field(
        "",
        format!(
            "{rounds_differing} differed; {rounds_skipped} more were skipped, and {faults} faulted"
        ),
    );
    shadow.warnings.iter().for_each(|warning| field("warning", warning));
    print_proposals(&shadow.preemption, now);
    if let Some(fault) = &shadow.last_fault {
        field("fault", format!("{} ago: {}", span(now - fault.at), fault.message));
    }
    let Some(first) = &shadow.first_difference else { return };
    let place = format!("for {} in role {} on {}", first.framework, first.role, first.agent);
    field("first", format!("difference {} ago, {place}", span(now - first.at)));
    field("  active", &first.active);
    field("  shadow", &first.shadow);

    print_balances("UNDER THE SHADOW", &shadow.frameworks);
}

/// The frameworks that gain or lose the most offers.
pub fn print_balances(heading: &str, balances: &[Balance]) {
    let mut balances: Vec<_> = balances.iter().collect();
    balances.sort_by_key(|balance| -balance.offers.abs());
    let row = |balance: &&Balance| {
        let amounts = balance.resources.iter().map(|(name, amount)| format!("{name} {amount:+}"));
        let amounts = amounts.collect::<Vec<_>>().join(", ");
        [balance.name.clone(), format!("{:+}", balance.offers), amounts, balance.id.clone()]
    };
    if !balances.is_empty() {
        output::line("");
        let headings = [heading, "OFFERS", "RESOURCES OFFERED", "ID"];
        output::table(&headings, balances.iter().take(MOST_LISTED).map(row));
    }
}

fn cost(rounds: u64, fuel: u64) -> String {
    fuel.checked_div(rounds)
        .map_or("none yet".into(), |each| format!("{rounds}, at {each} fuel each"))
}

pub fn field(name: &str, value: impl AsRef<str>) {
    output::line(format!("{name:<10}{}", value.as_ref()));
}
