//! Finds out whether a policy's cost grows faster than its fuel, by planning ever larger clusters.

use proffer_allocator::guest::{Fault, Module};
use proffer_allocator::{
    AgentSpec, Allocator, FrameworkSpec, Planning, RoleSpec, RoundInput, Time, Warning,
};
use serde::Serialize;

use super::cluster::scalars;
use crate::limits::FUEL_PER_ITEM;

/// What is made to grow, the largest size that is tried, and the most that a master admits by default.
const DIMENSIONS: [(&str, usize, usize); 3] =
    [("agents", 10_000, 200_000), ("frameworks", 1_000, 10_000), ("roles", 1_000, 10_000)];

/// The sizes of what does not grow.
const USUAL_AGENTS: usize = 200;
const USUAL_FRAMEWORKS: usize = 10;

/// How a policy fares as a cluster grows in one way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// `agents`, `frameworks` or `roles`.
    pub of: &'static str,
    /// Each size that it could plan, with the fuel for each item that it was asked about.
    pub fuel_per_item: Vec<(usize, u64)>,
    /// About where it fails or is slow, if a master admits a cluster that large.
    pub limit: Option<usize>,
    /// What went wrong there. Absent if the limit is an estimate, beyond the sizes that were tried.
    pub fault: Option<String>,
}

/// Fails only for a fault of the host.
pub(crate) fn measure_growth(policy: &dyn Module) -> Result<Vec<Growth>, Fault> {
    DIMENSIONS
        .into_iter()
        .map(|(of, largest, admitted)| grow(policy, of, largest, admitted))
        .collect()
}

fn grow(
    policy: &dyn Module,
    of: &'static str,
    largest: usize,
    admitted: usize,
) -> Result<Growth, Fault> {
    let mut growth = Growth { of, fuel_per_item: Vec::new(), limit: None, fault: None };
    let mut size = largest / 100;
    // Sizes grow tenfold until one fails, and then close in on the smallest that does.
    loop {
        match fuel_per_item(policy, of, size) {
            Ok(fuel) => growth.fuel_per_item.push((size, fuel)),
            Err(fault @ Fault::Host(_)) => return Err(fault),
            Err(fault) => (growth.limit, growth.fault) = (Some(size), Some(fault.to_string())),
        }
        let passed = growth.fuel_per_item.last().map_or(0, |it| it.0);
        size = match growth.limit {
            Some(failed) if passed > 0 && failed - passed > failed / 8 => {
                (passed * failed).isqrt().max(passed + 1)
            }
            None if size < largest => size * 10,
            _ => break,
        };
        if Some(size) == growth.limit {
            break;
        }
    }
    if let (None, [.., (small, less), (large, more)]) = (growth.limit, &growth.fuel_per_item[..])
        && *more > 2 * less
    {
        let beyond = FUEL_PER_ITEM.saturating_sub(*more) * (large - small) as u64 / (more - less);
        growth.limit = Some(large + beyond as usize).filter(|limit| *limit <= admitted);
    }
    Ok(growth)
}

/// Of one full round over idle agents.
fn fuel_per_item(policy: &dyn Module, of: &str, size: usize) -> Result<u64, Fault> {
    let (agents, frameworks) =
        if of == "agents" { (size, USUAL_FRAMEWORKS) } else { (USUAL_AGENTS, size) };
    let (mut allocator, total) =
        (Allocator::default(), scalars(&[("cpus", 16.0), ("mem", 65_536.0)]));
    for id in (0..agents).map(|number| format!("trial-agent-{number}")) {
        allocator.add_agent(AgentSpec {
            name: id.clone(),
            id,
            total: total.clone(),
            ..Default::default()
        });
    }
    for number in 0..frameworks {
        let (id, role) = (
            format!("trial-{number}"),
            format!("trial-{}", if of == "roles" { number } else { 0 }),
        );
        let roles = vec![RoleSpec { role, ..Default::default() }];
        let spec = FrameworkSpec {
            name: id.clone(),
            id,
            user: "trial".into(),
            roles,
            ..Default::default()
        };
        allocator.add_framework(spec, Time::ZERO);
    }
    let input = RoundInput::full(&allocator, Time::from_secs(1), 1);
    let plan = Planning::new(&input, policy).plan().map_err(|fault| fault.cause)?;
    if let Some(warning) = plan.state.warnings.iter().find(Warning::is_about_effort) {
        return Err(Fault::Failed(warning.text.into()));
    }
    plan.slowness().map_or(Ok(plan.fuel / plan.questions.max(1)), Err)
}
