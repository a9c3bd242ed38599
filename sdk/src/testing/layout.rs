//! Writes a described cluster as the records that the host would write.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::Pod;

use super::amounts::Amounts;
use super::{AgentBuilder, Cluster, FrameworkBuilder, OfferBuilder};
use crate::abi::{self, COMMON_NAMES, Span, key_of};
use crate::guest::{Host, Imports, Memory};
use crate::{Round, Stage};

pub struct Layout<'a> {
    cluster: &'a Cluster,
    bytes: Vec<u8>,
    round: u32,
    agents: Vec<u32>,
    frameworks: Vec<u32>,
}

impl<'a> Layout<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        // Address zero means "none".
        let bytes = vec![0; 8];
        let mut this = Self { cluster, bytes, round: 0, agents: vec![], frameworks: vec![] };
        this.agents = cluster.agents.iter().map(|agent| this.agent(agent)).collect();

        // Roles and frameworks point at each other, so the roles' places are set aside first.
        let leaves: Vec<_> = cluster.frameworks.iter().map(|it| leaf(cluster, &it.role)).collect();
        let paths: BTreeSet<_> = leaves.iter().flat_map(|leaf| lineage(leaf)).collect();
        let roles: BTreeMap<_, _> =
            paths.into_iter().map(|path| (path, this.put(abi::Role::default()))).collect();
        for (arrival, framework) in cluster.frameworks.iter().enumerate() {
            let address = this.framework(framework, arrival, roles[&*leaves[arrival]]);
            this.frameworks.push(address);
        }
        for (path, address) in &roles {
            let is_member = |index: &usize| lineage(&leaves[*index]).any(|it| it == *path);
            let members: Vec<_> = (0..leaves.len()).filter(is_member).collect();
            let parent = path.rsplit_once('/').map_or(0, |(parent, _)| roles[parent]);
            let record = this.role(path, parent, &members);
            this.bytes[*address as usize..][..size_of::<abi::Role>()]
                .copy_from_slice(bytemuck::bytes_of(&record));
        }
        this.round = this.header(&roles.into_values().collect::<Vec<_>>());
        this
    }

    pub fn round(&self) -> Round<'_> {
        Round::at(Memory::new(&self.bytes), Imports(Some(self)), self.round)
    }

    /// Says which framework agents are ranked for.
    pub fn place(&mut self, framework: &str) {
        let address = self.frameworks[self.cluster.framework_named(framework)];
        let field = self.round as usize + std::mem::offset_of!(abi::Round, placing);
        self.bytes[field..][..size_of::<u32>()].copy_from_slice(&address.to_le_bytes());
    }

    pub fn task(&mut self, task: &super::TaskBuilder) -> u32 {
        let record = abi::Task {
            size: size_of::<abi::Task>() as u32,
            framework: self.frameworks[self.cluster.framework_named(&task.framework)],
            agent: self.agents[self.cluster.agent_named(&task.agent)],
            tasks: 1,
            started: self.cluster.now - task.age,
            resources: self.amounts(&task.resources),
        };
        self.put(record)
    }

    pub fn plan(&mut self, offers: impl IntoIterator<Item = OfferBuilder>) -> u32 {
        let offers = Vec::from_iter(offers.into_iter().map(|offer| self.offer(&offer)));
        let plan =
            abi::Plan { offers: self.list(&offers), agents: self.list(&self.agents.clone()) };
        self.put(plan)
    }

    pub fn offer(&mut self, offer: &OfferBuilder) -> u32 {
        let (agents, agent) = (&self.cluster.agents, self.cluster.agent_named(&offer.agent));
        let framework = self.cluster.framework_named(&offer.framework);
        let resources = offer.resources.clone().unwrap_or_else(|| agents[agent].free());
        let resources = self.amounts(&resources);
        let record = abi::Offer {
            size: size_of::<abi::Offer>() as u32,
            agent: self.agents[agent],
            framework: self.frameworks[framework],
            resources: self.put(resources),
            ..offer.record
        };
        self.put(record)
    }

    fn header(&mut self, roles: &[u32]) -> u32 {
        let cluster = self.cluster;
        let total = Amounts::sum(cluster.agents.iter().map(|agent| &agent.total));
        let mut scalars = total.clone();
        scalars.0.remove("ports");
        let gpu_flag = if cluster.filters_gpu_agents { abi::ROUND_FILTERS_GPU_AGENTS } else { 0 };
        let record = abi::Round {
            size: size_of::<abi::Round>() as u32,
            flags: abi::ROUND_LISTS_ALL_AGENTS | abi::ROUND_LAST_LINK | gpu_flag,
            stage: match cluster.stage {
                Stage::Guarantees => abi::STAGE_GUARANTEES,
                Stage::Everyone => abi::STAGE_EVERYONE,
            },
            agent_count: cluster.agents.len() as u32,
            now: cluster.now,
            seed: cluster.seed,
            interval: 1.0,
            settings: self.text("{}"),
            total: self.amounts(&total),
            scalar_total: self.amounts(&scalars),
            minimums: self.bundles(&cluster.minimums),
            unshared_names: self.texts(&cluster.excluded_from_shares),
            agents: self.list(&self.agents.clone()),
            roles: self.list(roles),
            frameworks: self.list(&self.frameworks.clone()),
            free: self.amounts(&Amounts::sum(&Vec::from_iter(
                cluster.agents.iter().map(AgentBuilder::free),
            ))),
            used: self.amounts(&Amounts::sum(cluster.agents.iter().map(|agent| &agent.used))),
            state: self.list(&cluster.state),
            ..Default::default()
        };
        self.put(record)
    }

    fn agent(&mut self, agent: &AgentBuilder) -> u32 {
        let name = self.text(&agent.name);
        let record = abi::Agent {
            size: size_of::<abi::Agent>() as u32,
            key: key_of(&agent.name),
            id: name,
            name,
            region: self.text(&agent.region),
            zone: self.text(&agent.zone),
            attributes: self.texts(&agent.attributes),
            total: self.amounts(&agent.total),
            free: self.amounts(&agent.free()),
            used: self.amounts(&agent.used),
            gpus: self.list(&agent.gpus),
            measured: self.list(&agent.measured),
            maintenance: self
                .list(&Vec::from_iter(agent.maintenance.iter().map(|it| self.cluster.now + it))),
            last_offer: self.cluster.now + agent.record.last_offer,
            last_release: self.cluster.now + agent.record.last_release,
            last_failure: self.cluster.now + agent.record.last_failure,
            ..agent.record
        };
        self.put(record)
    }

    fn role(&mut self, path: &str, parent: u32, members: &[usize]) -> abi::Role {
        let cluster = self.cluster;
        let role = cluster.roles.iter().find(|role| role.path == path).cloned();
        let role = role.unwrap_or_else(|| super::role(path));
        let addresses: Vec<_> = members.iter().map(|index| self.frameworks[*index]).collect();
        let members = || members.iter().map(|index| &cluster.frameworks[*index]);
        let last_offer = members().map(|it| it.record.last_offer).fold(abi::NEVER, f64::max);
        abi::Role {
            size: size_of::<abi::Role>() as u32,
            parent,
            key: key_of(path),
            path: self.text(path),
            weight: role.weight,
            guarantees: self.named(role.guarantees.0.iter()),
            limits: self.named(role.limits.0.iter()),
            allocated: self
                .amounts(&Amounts::sum(members().flat_map(|it| [&it.used, &it.on_offer]))),
            used: self.amounts(&Amounts::sum(members().map(|it| &it.used))),
            times_offered: members().map(times_offered).sum(),
            last_offer: cluster.now + last_offer,
            usage: self.usage(&Amounts::sum(members().map(|it| &it.usage))),
            frameworks: self.list(&addresses),
        }
    }

    fn framework(&mut self, framework: &FrameworkBuilder, arrival: usize, role: u32) -> u32 {
        let (name, now, given) = (self.text(&framework.name), self.cluster.now, framework.record);
        let usual_task = framework.usual_task.as_ref().or(framework.minimums.first());
        let record = abi::Framework {
            size: size_of::<abi::Framework>() as u32,
            role,
            key: key_of(&framework.name),
            arrival: arrival as u64,
            id: name,
            name,
            principal: self.text(&framework.principal),
            labels: self.texts(&framework.labels),
            minimums: self.bundles(&framework.minimums),
            usage: self.usage(&framework.usage),
            demand: self.amounts(&framework.demand),
            used: self.amounts(&framework.used),
            allocated: self.amounts(&Amounts::sum([&framework.used, &framework.on_offer])),
            times_offered: times_offered(framework),
            last_offer: now + given.last_offer,
            arrived: now + given.arrived,
            last_launch: now + given.last_launch,
            last_revive: now + given.last_revive,
            last_expiry: now + given.last_expiry,
            last_decline: now + given.last_decline,
            waiting_since: now + given.waiting_since,
            usual_task: self.amounts(&usual_task.cloned().unwrap_or_default()),
            ..given
        };
        self.put(record)
    }

    fn usage(&mut self, averages: &Amounts) -> Span {
        let entry = |(name, thousandths): (&String, &i64)| abi::Usage {
            name: self.text(name),
            as_of: self.cluster.now,
            current: 0.0,
            averages: abi::HALF_LIVES.map(|_| abi::from_thousandths(*thousandths)),
        };
        let entries: Vec<_> = averages.0.iter().map(entry).collect();
        self.list(&entries)
    }

    fn bundles(&mut self, bundles: &[Amounts]) -> Span {
        let bundles: Vec<_> = bundles.iter().map(|bundle| self.amounts(bundle)).collect();
        self.list(&bundles)
    }

    fn amounts(&mut self, amounts: &Amounts) -> abi::Amounts {
        abi::Amounts {
            common: COMMON_NAMES.map(|name| amounts.0.get(name).copied().unwrap_or(0)),
            other: self.named(amounts.0.iter().filter(|it| !COMMON_NAMES.contains(&it.0.as_str()))),
        }
    }

    fn named<'b>(&mut self, amounts: impl Iterator<Item = (&'b String, &'b i64)>) -> Span {
        let amounts: Vec<_> = amounts
            .map(|(name, &thousandths)| abi::Amount { name: self.text(name), thousandths })
            .collect();
        self.list(&amounts)
    }

    fn texts(&mut self, texts: &[String]) -> Span {
        self.list(&abi::pack_texts(texts.iter().map(String::as_str)))
    }

    fn text(&mut self, text: &str) -> Span {
        self.list(text.as_bytes())
    }

    fn put(&mut self, record: impl Pod) -> u32 {
        self.list(&[record]).address
    }

    fn list<T: Pod>(&mut self, items: &[T]) -> Span {
        let address = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytemuck::cast_slice(items));
        Span { address, len: items.len() as u32 }
    }
}

impl Host for Layout<'_> {
    fn cell(&self, table: &str, row: &str, column: &str) -> Option<&str> {
        let (titles, rows) = self.cluster.tables.get(table)?.split_first()?;
        let column =
            titles.iter().position(|it| column.is_empty() || it.eq_ignore_ascii_case(column))?;
        let exact = rows.iter().find(|cells| cells[0] == row);
        let cells =
            exact.or_else(|| rows.iter().find(|cells| cells[0].eq_ignore_ascii_case(row)))?;
        cells.get(column).map(String::as_str).filter(|cell| !cell.is_empty())
    }

    fn count(&self, framework: u32, by: &str, value: &str) -> Option<abi::Count> {
        let framework = self.frameworks.iter().position(|it| *it == framework)?;
        let values = Vec::from_iter(self.round().agents().map(|agent| agent.attribute(by)));
        let mut counts = BTreeMap::from_iter(values.iter().flatten().map(|it| (*it, (0, 0))));
        for (agent, tasks, offers) in &self.cluster.frameworks[framework].places {
            if let Some(value) = values[self.cluster.agent_named(agent)] {
                counts.entry(value).and_modify(|it| *it = (it.0 + tasks, it.1 + offers));
            }
        }
        let (tasks, open_offers) = counts.get(value).copied().unwrap_or_default();
        let least = counts.values().map(|it| it.0 + it.1).min().unwrap_or(0);
        Some(abi::Count { tasks, open_offers, least, values: counts.len() as u32 })
    }
}

fn times_offered(framework: &FrameworkBuilder) -> u64 {
    framework.record.times_offered + u64::from(framework.record.offers_this_round)
}

/// The node of the role tree that holds a role's own frameworks.
fn leaf(cluster: &Cluster, role: &str) -> String {
    let has_children = cluster.frameworks.iter().any(|it| it.role.starts_with(&format!("{role}/")));
    if has_children { format!("{role}/.") } else { role.into() }
}

/// `a`, `a/b` and `a/b/c`, for `a/b/c`.
fn lineage(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path])
}
