//! `/metrics`, for Prometheus. Label values come from fixed lists, or name a bounded number of
//! policies, tables and roles.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use proffer_allocator::guest::Fault;
use proffer_allocator::{Cluster, Quota, RoleSummary, Skips};
use proffer_master::resources::amount;
use proffer_master::{Counters, Master, Time};
use proffer_rollout::{LinkTotals, PolicyId, Rollout, Shadow, Totals, offer_waits};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::blocking;
use crate::cluster::MAIN_RESOURCES;
use crate::cluster::listing::Summary;
use crate::http::app::App;
use crate::http::json_error::JsonError;
use crate::policies::documents::{LinkStatus, Status};

/// Monitors ask each master, so a standby answers for itself.
pub(crate) async fn scrape(State(app): State<App>) -> Result<impl IntoResponse, JsonError> {
    let term = app.term();
    let mut metrics = Metrics(Registry::with_prefix("proffer"));
    let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    metrics.gauges("build_info", "This master's release", [(version, 1.0)]);
    metrics.gauge("leading", "Whether this master leads", term.is_some());
    if let Some(term) = term {
        let reading = term.engine.with_rollout(Reading::take).await?;
        let times = term.engine.round_times().await?.all;
        metrics.0.register("round_duration_seconds", "Time to plan and commit a round", times);
        metrics.add_policies(&reading.status, &reading.totals);
        metrics.add_links(&reading.status.links, &reading.links);
        metrics.add_skips(&reading.totals, &reading.links);
        metrics.add_cluster(&reading.summary, &reading.counters);
        let Reading { cluster, status, .. } = reading;
        metrics.add_roles(&blocking(move || RoleReading::all(&cluster, status.now)).await);
    }
    let mut text = String::new();
    prometheus_text::encode(&mut text, &metrics.0)
        .map_err(|error| JsonError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

struct Reading {
    status: Status,
    totals: Totals,
    links: BTreeMap<String, LinkTotals>,
    summary: Summary,
    counters: Counters,
    cluster: Cluster,
}

impl Reading {
    fn take(rollout: &mut Rollout, master: &Master, now: Time) -> Self {
        Self {
            status: Status::of(rollout, now),
            totals: rollout.totals(),
            links: rollout.link_totals(),
            summary: Summary::of(master),
            counters: master.counters().clone(),
            cluster: master.allocator().cluster().clone(),
        }
    }
}

/// Any framework can make up roles, so only this many have series.
const MAX_ROLES: usize = 100;

struct RoleReading {
    role: RoleSummary,
    share: f64,
    longest_wait: f64,
}

impl RoleReading {
    /// Those that an operator has named come first, and then those with the greatest share.
    fn all(cluster: &Cluster, now: f64) -> Vec<Self> {
        let mut waits = BTreeMap::<&str, f64>::new();
        for member in cluster.members() {
            let Some(wait) = offer_waits([member].into_iter(), 0.0, now).next() else { continue };
            for role in std::iter::successors(Some(member.role), |it| Some(it.rsplit_once('/')?.0))
            {
                waits
                    .entry(role)
                    .and_modify(|longest| *longest = longest.max(wait))
                    .or_insert(wait);
            }
        }
        let read = |role: RoleSummary| {
            let shares = cluster
                .scalar_total()
                .iter()
                .map(|(name, total)| role.used.get(&name) as f64 / total as f64);
            let longest_wait = waits.get(&*role.path).copied().unwrap_or_default();
            Self { share: shares.fold(0.0, f64::max), longest_wait, role }
        };
        let mut all = Vec::from_iter(cluster.roles().map(read));
        let is_named = |it: &Self| it.role.weight != 1.0 || it.role.quota != Quota::default();
        all.sort_by(|a, b| is_named(b).cmp(&is_named(a)).then(b.share.total_cmp(&a.share)));
        all
    }
}

type Labels = Vec<(&'static str, String)>;

struct Metrics(Registry);

impl Metrics {
    fn add_policies(&mut self, status: &Status, totals: &Totals) {
        let identity = |mode: &str, id: &PolicyId| {
            let values = [mode, &id.name, &id.version, &id.digest].map(str::to_owned);
            (["mode", "name", "version", "digest"].into_iter().zip(values).collect(), 1.0)
        };
        let shadow = status.shadow.as_ref();
        let in_play = shadow.map(|it| identity("shadow", &it.policy));
        let in_play = in_play.into_iter().chain([identity("active", &status.active)]);
        self.gauges("policy_info", "The policy that decides, and any in shadow", in_play);
        self.gauge("policy_revision", "Rises with each change", status.revision as f64);
        self.gauge("policy_alarm", "Whether every policy failed the latest round", status.alarm);
        let set_aside = status.set_aside.len() as f64;
        self.gauge(
            "policy_set_aside",
            "Frameworks and agents on which the policy faults",
            set_aside,
        );
        self.gauge("policy_guarded", "Whether a guard is watching", status.guard.is_some());
        let cannot_compare = status.guard.as_ref().is_some_and(|it| it.cannot_compare.is_some());
        self.gauge("policy_guard_cannot_compare", "Whether a guard is held up", cannot_compare);
        let is_running = status.experiment.as_ref().is_some_and(|it| it.turn.is_some());
        self.gauge("experiment_running", "Whether two policies are taking turns", is_running);

        let warnings = status.warnings.len() as f64;
        self.gauge("policy_warnings", "Names that the policy expects in vain", warnings);
        let rows =
            status.tables.iter().map(|it| (vec![("table", it.name.clone())], it.row_count as f64));
        self.gauges("data_table_rows", "The rows of each published table", rows);

        self.counter("policy_fuel", "Fuel used by the plans that were committed", totals.fuel);
        let faults = Fault::KINDS.into_iter().zip(totals.faults_by_kind);
        self.counters("policy_faults", "Faults of policies", "kind", faults);
        self.counter(
            "policy_guard_trips",
            "Activations that a guard took back",
            totals.guard_trips,
        );
        self.counter("policy_ejections", "Policies that faulted too often", totals.ejections);
        let rounds = [("planned", totals.rounds), ("failed", totals.failed_rounds)];
        self.counters("policy_rounds", "Rounds in which a policy was asked", "outcome", rounds);
        if let Some(shadow) = shadow.map(Shadow::totals) {
            let rounds = [
                ("same", shadow.same),
                ("different", shadow.different),
                ("skipped", shadow.skipped),
                ("failed", shadow.failed),
            ];
            self.counters("shadow_rounds", "Rounds since the shadow began", "outcome", rounds);
            self.counter("shadow_fuel", "Fuel used since the shadow began", shadow.fuel);
        }
    }

    fn add_links(&mut self, links: &[LinkStatus], totals: &BTreeMap<String, LinkTotals>) {
        let fuel = totals.iter().map(|(name, link)| (name.as_str(), link.fuel));
        self.counters("policy_link_fuel", "Fuel used by each link", "link", fuel);
        let faults = totals.iter().map(|(name, link)| (name.as_str(), link.faults));
        self.counters("policy_link_faults", "Faults of each link", "link", faults);
        let states = (1..).zip(links).map(|(position, link)| {
            let labels = vec![("position", format!("{position}")), ("link", link.name.clone())];
            (labels, link.state_bytes as f64)
        });
        self.gauges("policy_link_state_bytes", "What each link keeps between rounds", states);
    }

    fn add_skips(&mut self, totals: &Totals, links: &BTreeMap<String, LinkTotals>) {
        let by_policy = ("policy", links.values().map(|link| link.skips).sum());
        let reasons = Skips::REASONS.into_iter().zip(totals.skips).chain([by_policy]);
        self.counters("offer_skips", "Times that a framework was passed over", "reason", reasons);
        let skips = links.iter().map(|(name, link)| (name.as_str(), link.skips));
        self.counters("policy_link_skips", "Offers that each link skipped", "link", skips);
    }

    fn add_roles(&mut self, all: &[RoleReading]) {
        let shown = &all[..all.len().min(MAX_ROLES)];
        self.gauge("roles_left_out", "Roles that have no series", (all.len() - shown.len()) as f64);
        let each = |value: fn(&RoleReading) -> f64| {
            shown.iter().map(move |it| (vec![("role", it.role.path.to_string())], value(it)))
        };
        self.gauges("role_share", "The dominant share that a role uses", each(|it| it.share));
        self.gauges("role_weight", "A role's weight", each(|it| it.role.weight));
        let help = "The longest that a framework with work has gone without an offer";
        self.gauges("role_offer_wait_seconds", help, each(|it| it.longest_wait));
        let mut amounts = Vec::new();
        for (RoleReading { role, .. }, resource) in
            shown.iter().flat_map(|it| MAIN_RESOURCES.map(|name| (it, name)))
        {
            let name = resource.into();
            let parts = [
                ("consumed", Some(role.consumed.get(&name))),
                ("guarantee", Some(role.quota.guarantees.get(&name)).filter(|it| *it > 0)),
                ("limit", role.quota.limits.get(&name).copied()),
            ];
            amounts.extend(parts.into_iter().filter_map(|(part, thousandths)| {
                let labels = vec![
                    ("role", role.path.to_string()),
                    ("resource", resource.into()),
                    ("part", part.into()),
                ];
                Some((labels, amount(thousandths?)))
            }));
        }
        self.gauges(
            "role_resources",
            "What counts against a role's quota, and that quota",
            amounts,
        );
    }

    fn add_cluster(&mut self, summary: &Summary, counters: &Counters) {
        self.counter("offers_made", "Offers sent to frameworks", counters.offers_made);
        let stale = "Offers that were planned, and dropped because the cluster had changed";
        self.counter("offers_stale", stale, counters.offers_stale);
        let outcomes = [
            ("accepted", counters.offers_accepted),
            ("declined", counters.offers_declined),
            ("rescinded", counters.offers_rescinded),
            ("expired", counters.offers_expired),
        ];
        self.counters("offers_ended", "Offers that are no longer open", "outcome", outcomes);
        self.counter("tasks_launched", "Tasks sent to agents", counters.tasks_launched);
        let preempted = "Tasks killed to make room for another framework";
        self.counter("tasks_preempted", preempted, counters.tasks_preempted);
        let ended = counters.every_end().map(|(state, count)| (state.as_str_name(), count));
        self.counters("tasks_ended", "Tasks that have ended", "state", ended);

        self.gauge("agents", "Registered agents", summary.agents as f64);
        self.gauge(
            "agents_disconnected",
            "Those without a link",
            summary.disconnected.agents as f64,
        );
        self.gauge("frameworks", "Frameworks, connected or not", summary.frameworks as f64);
        self.gauge("tasks", "Tasks that have not ended", summary.tasks as f64);
        self.gauge("offers_open", "Offers not yet answered", summary.offers as f64);
        let parts =
            [("total", &summary.total), ("used", &summary.used), ("offered", &summary.offered)];
        let amounts = parts.into_iter().flat_map(|(part, amounts)| {
            MAIN_RESOURCES.map(|name| {
                let labels = vec![("resource", name.to_owned()), ("part", part.to_owned())];
                (labels, amounts.get(name).copied().unwrap_or_default())
            })
        });
        self.gauges("resources", "The cluster's resources, with mem and disk in MB", amounts);
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) {
        self.0.register(name, help, ConstGauge::new(value.into()));
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    fn gauges(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counters<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        counts: impl IntoIterator<Item = (&'a str, u64)>,
    ) {
        let family = Family::<[(&str, String); 1], Counter>::default();
        for (value, count) in counts {
            family.get_or_create(&[(label, value.into())]).inc_by(count);
        }
        self.0.register(name, help, family);
    }
}
