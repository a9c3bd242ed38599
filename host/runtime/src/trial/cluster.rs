//! The trial's cluster: small, with one of each thing that a view can show, present and absent.

use proffer_allocator::{
    AgentKey, AgentSpec, Allocator, Attribute, Capability, Ending, FrameworkSpec, Holder,
    Quantities, Quota, Reservation, Resource, Resources, RoleSpec, Time, Value,
};

pub(super) fn populate(allocator: &mut Allocator) -> Vec<AgentKey> {
    allocator.set_weight("trial-eng", 2.0);
    let quota = Quota {
        guarantees: scalars(&[("cpus", 6.0), ("mem", 8_192.0)]).quantities(),
        limits: [("cpus".into(), 24_000)].into(),
    };
    allocator.set_quota("trial-prod", quota);
    for framework in frameworks() {
        allocator.add_framework(framework, Time::ZERO);
    }
    agents().map(|agent| allocator.add_agent(agent)).collect()
}

/// Of the open offers, some are used, some declined and some left open. Some tasks fail.
pub(super) fn answer_offers(allocator: &mut Allocator, now: Time) {
    let task = scalars(&[("cpus", 1.0), ("mem", 512.0)]);
    let open: Vec<_> = allocator.offers().collect();
    for (turn, (key, offer)) in open.into_iter().enumerate() {
        let (framework, role, agent) = (offer.framework, &offer.role, offer.agent);
        match turn % 5 {
            4 => {}
            0 | 2 if offer.resources.contains(&task) => {
                allocator.end_offer(key, Ending::Accepted, now);
                let holder = if turn % 10 == 0 { Holder::Executor } else { Holder::Task };
                allocator.hold(framework, role, agent, &task, holder, now);
                if turn == 2 {
                    allocator.release(framework, role, agent, &task, holder, true, now);
                }
            }
            _ => {
                allocator.end_offer(key, Ending::Declined, now);
                allocator.refuse(&offer, offer.resources.clone(), 5.0, now);
            }
        }
    }
}

fn agents() -> impl Iterator<Item = AgentSpec> {
    let machine = |cpus: f64, mem: f64| {
        let ports = Value::Ranges([31_000..=32_000].into_iter().collect());
        scalars(&[("cpus", cpus), ("mem", mem), ("disk", 100_000.0)])
            + &Resource::new("ports", ports).into()
    };
    let reservations = vec![Reservation { role: "trial-eng".into(), ..Default::default() }];
    let reserved = Resource { reservations, ..Resource::scalar("cpus", 2.0) };
    let totals = [
        machine(8.0, 16_384.0),
        machine(8.0, 16_384.0),
        machine(64.0, 262_144.0),
        machine(16.0, 65_536.0) + &scalars(&[("gpus", 4.0)]),
        machine(4.0, 8_192.0) + &reserved.into(),
        machine(2.0, 4_096.0) + &scalars(&[("licences", 3.0)]),
        machine(1.0, 512.0),
        scalars(&[("cpus", 0.005), ("mem", 16.0)]),
    ];
    totals.into_iter().enumerate().map(|(number, total)| {
        let id = format!("trial-agent-{number}");
        let mut agent = AgentSpec { name: id.clone(), id, total, ..Default::default() };
        if number % 2 == 0 {
            let value = format!("r{}", number % 4);
            agent.attributes.push(Attribute { name: "rack".into(), value, is_text: true });
            (agent.region, agent.zone) = (Some("trial".into()), Some(format!("z{number}")));
        }
        agent
    })
}

fn frameworks() -> [FrameworkSpec; 7] {
    let framework = |name: &str, roles: &[&str]| FrameworkSpec {
        id: format!("trial-{name}"),
        name: format!("trial-{name}"),
        user: "trial".into(),
        roles: roles
            .iter()
            .map(|&role| RoleSpec { role: role.into(), ..Default::default() })
            .collect(),
        ..Default::default()
    };
    let mut web = framework("web", &["trial-prod", "trial-eng/web"]);
    web.principal = Some("trial-ops".into());
    web.labels.push(("team".into(), "web".into()));
    web.capabilities = Capability::MultiRole.bit() | Capability::RegionAware.bit();
    let mut training = framework("training", &["trial-eng"]);
    training.capabilities = Capability::GpuResources.bit();
    let mut large = framework("large", &["*"]);
    let minimum: Quantities = scalars(&[("cpus", 12.0), ("mem", 32_768.0)]).quantities();
    large.roles[0].minimums = Some(vec![minimum]);
    let mut idle = framework("idle", &["*"]);
    idle.roles[0].suppressed = true;
    let [batch, cron] = ["batch", "cron"].map(|name| framework(name, &["*"]));
    [web, training, large, idle, batch, cron, framework("tests", &["trial-eng/web"])]
}

pub(super) fn scalars(amounts: &[(&str, f64)]) -> Resources {
    amounts.iter().map(|&(name, amount)| Resource::scalar(name, amount)).collect()
}
