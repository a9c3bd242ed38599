//! The machines that are to be down, when, and those that are.

use std::sync::Arc;

use proffer_mesos::operator::{Schedule, Window};
use proffer_mesos::v1::{MachineId, Unavailability};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::durable::Json;
use crate::refusal::ensure;

const MAX_MACHINES: usize = 100_000;
const MAX_HOSTNAME_BYTES: usize = 255;

/// What is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    windows: Vec<Json<Window>>,
    down: Vec<Json<MachineId>>,
}

/// A plan with an index of its machines.
#[derive(Debug, Default)]
pub struct Machines {
    pub(crate) plan: Arc<Plan>,
    /// Each one's window, and whether it is down.
    index: FxHashMap<MachineId, (Unavailability, bool)>,
}

pub(crate) fn name(machine: &MachineId) -> String {
    Vec::from_iter([&machine.hostname, &machine.ip].into_iter().flatten().cloned()).join(" at ")
}

/// As in Mesos, the case of a host name does not matter.
fn normalise(machine: &MachineId) -> Result<MachineId, String> {
    let hostname = Some(machine.hostname().to_lowercase()).filter(|it| !it.is_empty());
    let ip = Some(machine.ip()).filter(|it| !it.is_empty()).map(|ip| {
        ip.parse::<std::net::IpAddr>()
            .map(|it| it.to_string())
            .map_err(|_| format!("{ip:.100?} is no IP address"))
    });
    ensure!(hostname.is_some() || ip.is_some(), "Both 'hostname' and 'ip' for a machine are empty");
    ensure!(machine.hostname().len() <= MAX_HOSTNAME_BYTES, "A machine's 'hostname' is too long");
    Ok(MachineId { hostname, ip: ip.transpose()? })
}

impl Machines {
    pub(crate) fn new(plan: Arc<Plan>) -> Self {
        let down = FxHashSet::from_iter(plan.down.iter().map(|it| &it.0));
        let each = plan.windows.iter().flat_map(|Json(window)| {
            window
                .machine_ids
                .iter()
                .map(|it| (it.clone(), (window.unavailability, down.contains(it))))
        });
        Self { index: each.collect(), plan }
    }

    /// The entry that covers an agent. Unlike in Mesos, one that gives only a name or an address does.
    pub(crate) fn find(
        &self,
        hostname: &str,
        ip: &str,
    ) -> Option<(&MachineId, Unavailability, bool)> {
        if self.index.is_empty() {
            return None;
        }
        let (hostname, ip) = (Some(hostname.to_lowercase()), Some(ip.to_owned()));
        let ids = [(hostname.clone(), ip.clone()), (hostname, None), (None, ip)];
        let found = ids
            .into_iter()
            .filter_map(|(hostname, ip)| self.index.get_key_value(&MachineId { hostname, ip }));
        found
            .min_by_key(|(_, (_, is_down))| !is_down)
            .map(|(id, &(window, is_down))| (id, window, is_down))
    }

    /// As GET_MAINTENANCE_SCHEDULE gives it.
    pub fn schedule(&self) -> Schedule {
        Schedule { windows: self.plan.windows.iter().map(|it| it.0.clone()).collect() }
    }

    /// Those that are down, or else those that are only scheduled.
    pub fn list(&self, down: bool) -> impl Iterator<Item = &MachineId> {
        let all = self.plan.windows.iter().flat_map(|window| &window.0.machine_ids);
        all.filter(move |it| self.index[*it].1 == down)
    }

    pub(crate) fn rescheduled(&self, Schedule { mut windows }: Schedule) -> Result<Plan, String> {
        let mut seen = FxHashSet::default();
        for Window { machine_ids, unavailability } in &mut windows {
            ensure!(!machine_ids.is_empty(), "List of machines in the maintenance window is empty");
            let duration = unavailability.duration.unwrap_or_default().nanoseconds;
            ensure!(duration >= 0, "Unavailability 'duration' is negative");
            for machine in machine_ids {
                *machine = normalise(machine)?;
                ensure!(
                    seen.insert(machine.clone()),
                    "Machine '{}' appears more than once in the schedule",
                    name(machine)
                );
                ensure!(
                    seen.len() <= MAX_MACHINES,
                    "A schedule may have at most {MAX_MACHINES} machines"
                );
            }
        }
        for Json(machine) in &self.plan.down {
            ensure!(
                seen.contains(machine),
                "Machine '{}' is down, so it cannot leave the schedule: bring it up",
                name(machine)
            );
        }
        Ok(Plan { windows: windows.into_iter().map(Json).collect(), down: self.plan.down.clone() })
    }

    /// A machine that is brought up also leaves the schedule.
    pub(crate) fn switched(&self, machines: &[MachineId], down: bool) -> Result<Plan, String> {
        ensure!(!machines.is_empty(), "List of machines is empty");
        let (mut plan, mut named) = (Plan::clone(&self.plan), FxHashSet::default());
        for machine in machines {
            let machine = normalise(machine)?;
            let name = name(&machine);
            let known = self.index.get(&machine);
            let (_, is_down) = known
                .ok_or_else(|| format!("Machine '{name}' is not part of a maintenance schedule"))?;
            ensure!(
                *is_down != down,
                "Machine '{name}' is {}",
                if down { "down already" } else { "not down" }
            );
            ensure!(named.insert(machine.clone()), "Machine '{name}' is listed more than once");
            plan.down.extend(down.then_some(Json(machine)));
        }
        if !down {
            plan.down.retain(|it| !named.contains(&it.0));
            plan.windows
                .iter_mut()
                .for_each(|it| it.0.machine_ids.retain(|it| !named.contains(it)));
            plan.windows.retain(|it| !it.0.machine_ids.is_empty());
        }
        Ok(plan)
    }
}
