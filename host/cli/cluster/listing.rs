//! `proffer agents`, `frameworks`, `tasks`, `roles`, `reservations` and `volumes`.

use std::collections::BTreeMap;

use proffer_client::{Client, Method};
use proffer_master::lookup::{self, Named};
use proffer_server::{AgentRow, FrameworkRow, Page, ReservationRow, RoleRow, TaskRow, VolumeRow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::complete;
use crate::output::{self, span};
use crate::policy::remote::Query;

/// How much of a status's message a table shows.
const MESSAGE_SHOWN: usize = 60;

type Amounts = BTreeMap<String, f64>;

#[derive(clap::Args)]
#[group(id = "search")]
pub struct Search {
    /// Only the rows that hold all of these, in any letter case
    words: Vec<String>,
    #[command(flatten)]
    query: Query,
}

#[derive(clap::Args)]
pub struct FrameworksArgs {
    /// Those that have ended too, as a search does
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Args)]
pub struct TasksArgs {
    /// Those that have ended too, as a search does
    #[arg(long, short)]
    all: bool,
    /// Only those of this framework
    #[arg(long, add = complete::frameworks())]
    framework: Option<String>,
    /// Only those on this agent
    #[arg(long, add = complete::agents())]
    agent: Option<String>,
    #[command(flatten)]
    search: Search,
}

async fn fetch<Row: DeserializeOwned>(
    client: &Client,
    table: &str,
    only: &[(&str, String)],
) -> anyhow::Result<Page<Row>> {
    let path = format!("/proffer/v1/cluster/{table}?whole=true");
    Ok(client.json(Method::GET, &path, |request| request.query(only)).await?)
}

impl Search {
    /// `proffer agents list` is no search for agents of that name.
    fn words(&self) -> &[String] {
        let is_verb = self.words.first().is_some_and(|word| word == "list" || word == "ls");
        &self.words[usize::from(is_verb)..]
    }

    async fn fetch<Row: DeserializeOwned>(
        &self,
        table: &str,
        all: bool,
        only: &[(&str, String)],
    ) -> anyhow::Result<Page<Row>> {
        let ended = all || !self.words().is_empty();
        let own = [("search", self.words().join(" ")), ("ended", ended.to_string())];
        fetch(&self.query.connect.client()?, table, &[&own, only].concat()).await
    }

    fn show<Row: Serialize, const N: usize>(
        &self,
        what: &str,
        page: Page<Row>,
        headings: [&str; N],
        cells: impl Fn(&Row) -> [String; N],
    ) -> anyhow::Result<()> {
        self.query.show(&page.rows, |rows| {
            match rows.is_empty() {
                true if self.words().is_empty() => output::line(format!("There are no {what}.")),
                true => output::line(format!("No {what} match.")),
                false => output::table(&headings, rows.iter().map(cells)),
            }
            match page.ended_left_out {
                0 => {}
                1 => eprintln!("1 has ended, which --all shows."),
                ended => eprintln!("{ended} have ended, which --all shows."),
            }
        })
    }
}

pub async fn agents(search: Search) -> anyhow::Result<()> {
    let page = search.fetch("agents", false, &[]).await?;
    let headings =
        ["AGENT", "STATE", "CPUS", "MEM", "GPUS", "MEASURED", "TASKS", "ATTRIBUTES", "ID"];
    search.show("agents", page, headings, |it: &AgentRow| {
        let [cpus, mem, gpus] = ["cpus", "mem", "gpus"].map(|name| match amount(&it.total, name) {
            none if none == "0" => "-".into(),
            total => format!("{}/{total}", amount(&it.used, name)),
        });
        let place = format!("{}:{}", it.name, it.port);
        [
            place,
            it.state.clone(),
            cpus,
            mem,
            gpus,
            match it.measured.is_empty() {
                true => "-".into(),
                false => format!(
                    "{} cpus, {} MB",
                    amount(&it.measured, "cpus"),
                    amount(&it.measured, "mem")
                ),
            },
            it.tasks.to_string(),
            it.attributes.join(";"),
            it.id.clone(),
        ]
    })
}

pub async fn frameworks(FrameworksArgs { all, search }: FrameworksArgs) -> anyhow::Result<()> {
    let page = search.fetch("frameworks", all, &[]).await?;
    let (now, headings) = (
        page.now,
        [
            "FRAMEWORK",
            "STATE",
            "ROLES",
            "TASKS",
            "CPUS",
            "MEM",
            "OFFERS HELD",
            "LAST OFFER",
            "PRINCIPAL",
            "ID",
        ],
    );
    search.show("frameworks", page, headings, |it: &FrameworkRow| {
        [
            it.name.clone(),
            it.state.clone(),
            it.roles.join(","),
            it.tasks.to_string(),
            amount(&it.used, "cpus"),
            amount(&it.used, "mem"),
            it.offers.to_string(),
            it.last_offer.map_or("-".into(), |at| format!("{} ago", span(now - at))),
            it.principal.clone().unwrap_or("-".into()),
            it.id.clone(),
        ]
    })
}

pub async fn tasks(TasksArgs { all, framework, agent, search }: TasksArgs) -> anyhow::Result<()> {
    let (client, mut only) = (search.query.connect.client()?, vec![("sort", "since".to_owned())]);
    if let Some(typed) = framework {
        let rows: Vec<FrameworkRow> =
            fetch(&client, "frameworks", &[("ended", "true".into())]).await?.rows;
        let named = rows.iter().map(|it| Named {
            item: &it.id,
            id: &it.id,
            name: &it.name,
            is_current: it.state != "ended",
        });
        only.push(("framework", lookup::find("framework", &typed, named)?.clone()));
    }
    if let Some(typed) = agent {
        let rows: Vec<AgentRow> = fetch(&client, "agents", &[]).await?.rows;
        let named = rows.iter().map(|it| Named {
            item: &it.id,
            id: &it.id,
            name: &it.name,
            is_current: true,
        });
        only.push(("agent", lookup::find("agent", &typed, named)?.clone()));
    }
    let page = search.fetch("tasks", all, &only).await?;
    let (now, headings) = (
        page.now,
        ["ID", "NAME", "STATE", "FRAMEWORK", "ROLE", "AGENT", "CPUS", "MEM", "AGE", "MESSAGE"],
    );
    search.show("tasks", page, headings, |it: &TaskRow| {
        let message = it.message.as_deref().unwrap_or_default();
        let more = if message.chars().count() > MESSAGE_SHOWN { "..." } else { "" };
        [
            it.id.clone(),
            it.name.clone(),
            state(&it.state),
            it.framework.clone(),
            it.role.clone(),
            it.agent.clone().unwrap_or("-".into()),
            amount(&it.resources, "cpus"),
            amount(&it.resources, "mem"),
            span(now - it.since),
            format!("{message:.MESSAGE_SHOWN$}{more}"),
        ]
    })
}

pub async fn roles(search: Search, is_wanted: fn(&RoleRow) -> bool) -> anyhow::Result<()> {
    let mut page = search.fetch("roles", false, &[]).await?;
    page.rows.retain(is_wanted);
    let headings = ["ROLE", "WEIGHT", "FRAMEWORKS", "USED", "RESERVED", "GUARANTEE", "LIMIT"];
    search.show("such roles", page, headings, |it: &RoleRow| {
        let [used, reserved, guarantee, limit] =
            [&it.used, &it.reserved, &it.guarantees, &it.limits].map(amounts);
        [
            it.name.clone(),
            it.weight.to_string(),
            it.frameworks.to_string(),
            used,
            reserved,
            guarantee,
            limit,
        ]
    })
}

pub async fn reservations(search: Search) -> anyhow::Result<()> {
    let page = search.fetch("reservations", false, &[]).await?;
    let headings = ["ROLE", "AGENT", "RESOURCES", "KIND", "PRINCIPAL", "AGENT ID"];
    search.show("reservations", page, headings, |it: &ReservationRow| {
        let ReservationRow { agent_id, agent, role, dynamic, principal, resources } = it.clone();
        let kind = if dynamic { "dynamic" } else { "static" };
        [role, agent, resources, kind.into(), principal.unwrap_or("-".into()), agent_id]
    })
}

pub async fn volumes(search: Search) -> anyhow::Result<()> {
    let page = search.fetch("volumes", false, &[]).await?;
    let headings = ["VOLUME", "ROLE", "AGENT", "MB", "PATH", "SHARED", "IN USE", "AGENT ID"];
    search.show("volumes", page, headings, |it: &VolumeRow| {
        let VolumeRow { id, agent_id, agent, role, size, path, shared, in_use, .. } = it.clone();
        let [shared, in_use] = [shared, in_use].map(|it| if it { "yes" } else { "no" }.into());
        [id, role, agent, size.to_string(), path, shared, in_use, agent_id]
    })
}

/// `TASK_RUNNING` as `running`.
pub fn state(state: &str) -> String {
    state.trim_start_matches("TASK_").to_lowercase()
}

fn amount(amounts: &Amounts, name: &str) -> String {
    amounts.get(name).unwrap_or(&0.0).to_string()
}

/// As they are typed.
pub fn amounts(amounts: &Amounts) -> String {
    let all = Vec::from_iter(amounts.iter().map(|(name, amount)| format!("{name}:{amount}")));
    if all.is_empty() { "-".into() } else { all.join(";") }
}
