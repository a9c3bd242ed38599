//! What a framework subscribes with, checked and put in the allocator's words.

use std::collections::BTreeSet;
use std::time::Duration;

use proffer_allocator::{FrameworkSpec, GANG_LABEL, Quantities, RoleSpec};
use proffer_mesos::scheduler::OfferConstraints;
use proffer_mesos::v1::{self, framework_info::capability::Type as Capability};
use proffer_mesos::validate_id;

use crate::refusal::ensure;
use crate::{resources, role};

const MAX_ROLES: usize = 10_000;
/// The most tasks that may have to start together.
const MAX_GANG: u32 = 1_000_000;

/// The most that the APIs can carry in their 64 bits of nanoseconds.
const MAX_SECONDS: f64 = i64::MAX as f64 / 1e9;

pub(crate) struct FrameworkTerms {
    pub info: v1::FrameworkInfo,
    pub constraints: OfferConstraints,
    pub spec: FrameworkSpec,
}

impl FrameworkTerms {
    /// `info` has its id.
    pub fn new(
        info: v1::FrameworkInfo,
        suppressed: &[String],
        constraints: Option<OfferConstraints>,
    ) -> Result<Self, String> {
        let roles = check_roles(&info)?;
        let id = info.id.clone().unwrap_or_default().value;
        validate_id(&id).map_err(|why| why.to_string())?;
        failover_timeout(&info)?;
        let suppressed: BTreeSet<_> = suppressed.iter().map(String::as_str).collect();
        ensure!(
            suppressed.is_subset(&roles),
            "Suppressed roles {:?} are not contained in the set of roles",
            &suppressed - &roles
        );
        let constraints = constraints.unwrap_or_default();
        for role in constraints.role_constraints.keys() {
            ensure!(
                roles.contains(role.as_str()),
                "Offer constraints specify `role_constraints` for a role '{role}' not contained in \
                 the set of roles"
            );
        }
        let role_spec = |role: &str| {
            Ok(RoleSpec {
                role: role.to_owned(),
                suppressed: suppressed.contains(role),
                minimums: minimums(&info, role)?,
                constraints: super::constraints::read(constraints.role_constraints.get(role))?,
            })
        };
        let labels = info.labels.iter().flat_map(|labels| &labels.labels);
        let spec = FrameworkSpec {
            id,
            name: info.name.clone(),
            principal: info.principal.clone(),
            user: info.user.clone(),
            labels: labels.map(|it| (it.key.clone(), it.value().to_owned())).collect(),
            capabilities: capabilities(&info),
            roles: roles_of(&info).map(role_spec).collect::<Result<_, String>>()?,
        };
        check_gang(&spec)?;
        Ok(Self { info, constraints, spec })
    }
}

fn check_gang(spec: &FrameworkSpec) -> Result<(), String> {
    let Some((_, size)) = spec.labels.iter().find(|it| it.0 == GANG_LABEL) else { return Ok(()) };
    ensure!(
        size.parse().is_ok_and(|size| (1..=MAX_GANG).contains(&size)),
        "The label {GANG_LABEL} must be a number of tasks from 1 to {MAX_GANG}"
    );
    ensure!(
        spec.roles.iter().all(|it| it.minimums.as_ref().is_some_and(|all| all.len() == 1)),
        "With the label {GANG_LABEL}, declare one task's size as the only \
         'min_allocatable_resources' of each role"
    );
    // Room for a gang is counted in sums, which says nothing of what is left on each device.
    let mut tasks = spec.roles.iter().flat_map(|it| it.minimums.iter().flatten());
    ensure!(
        size.parse() == Ok(1) || tasks.all(|task| task.amount("gpus").fract() == 0.0),
        "With the label {GANG_LABEL}, each task must need whole GPUs"
    );
    Ok(())
}

/// The roles that a framework subscribes to, whichever field names them.
pub fn roles_of(info: &v1::FrameworkInfo) -> impl Iterator<Item = &str> {
    let single = (!info.has_capability(Capability::MultiRole)).then(|| info.role());
    info.roles.iter().map(String::as_str).chain(single)
}

fn check_roles(info: &v1::FrameworkInfo) -> Result<BTreeSet<&str>, String> {
    if !info.has_capability(Capability::MultiRole) {
        ensure!(
            info.roles.is_empty(),
            "'FrameworkInfo.roles' must not be set when the framework is not MULTI_ROLE capable"
        );
        role::validate(info.role())
            .map_err(|why| format!("'FrameworkInfo.role' is not a valid role: {why}"))?;
    } else {
        ensure!(
            info.role.is_none(),
            "'FrameworkInfo.role' must not be set when the framework is MULTI_ROLE capable"
        );
        ensure!(info.roles.len() <= MAX_ROLES, "A framework may have at most {MAX_ROLES} roles");
        let valid = info.roles.iter().try_for_each(|role| role::validate(role));
        valid.map_err(|why| format!("'FrameworkInfo.roles' contains invalid role: {why}"))?;
    }
    let mut roles = BTreeSet::new();
    for role in roles_of(info) {
        ensure!(roles.insert(role), "'FrameworkInfo.roles' contains duplicate items: {role}");
    }
    Ok(roles)
}

fn minimums(info: &v1::FrameworkInfo, role: &str) -> Result<Option<Vec<Quantities>>, String> {
    let declared =
        info.offer_filters.get(role).and_then(|it| it.min_allocatable_resources.as_ref());
    let alternative = |amounts: &v1::offer_filters::ResourceQuantities| {
        ensure!(
            !amounts.quantities.is_empty(),
            "Resource quantities must contain at least one quantity"
        );
        let amounts = resources::read_amounts(&amounts.quantities)
            .map_err(|why| format!("Invalid resource quantity: {why}"))?;
        Ok(resources::quantities(&amounts))
    };
    declared.map(|it| it.quantities.iter().map(alternative).collect()).transpose()
}

fn capabilities(info: &v1::FrameworkInfo) -> u32 {
    info.capabilities.iter().fold(0, |bits, it| bits | 1 << it.r#type() as u32)
}

/// A negative timeout counts as none.
pub(super) fn failover_timeout(info: &v1::FrameworkInfo) -> Result<Duration, String> {
    let seconds = info.failover_timeout();
    ensure!(seconds.abs() <= MAX_SECONDS, "The framework failover_timeout ({seconds}) is invalid");
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

pub(super) fn check_principal_kept(
    old: Option<&String>,
    new: &v1::FrameworkInfo,
) -> Result<(), String> {
    ensure!(old == new.principal.as_ref(), "Changing framework's principal is not allowed.");
    Ok(())
}

pub(super) fn check_update(old: &v1::FrameworkInfo, new: &v1::FrameworkInfo) -> Result<(), String> {
    check_principal_kept(old.principal.as_ref(), new)?;
    let fixed = [
        ("user", old.user.clone(), new.user.clone()),
        ("checkpoint", old.checkpoint().to_string(), new.checkpoint().to_string()),
    ];
    for (field, old, new) in fixed {
        ensure!(
            old == new,
            "Updating 'FrameworkInfo.{field}' is unsupported; attempted to update from '{old}' to \
             '{new}'"
        );
    }
    Ok(())
}
