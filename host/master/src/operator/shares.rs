//! Weights and quota.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proffer_allocator::{Quantities, is_within};
use proffer_mesos::operator::{QuotaConfig, QuotaRequest, call};
use proffer_mesos::v1::value::Scalar;

use super::{Action, Prepared};
use crate::durable::{Fact, Quota};
use crate::frameworks::roles_of;
use crate::refusal::ensure;
use crate::resources::{self, amount, quantities};
use crate::{Master, Observation, RefusedCall, Time, recording, role};

const FORCE_HINT: &str = "(use 'force' flag to bypass this check)";

impl Quota {
    fn read(config: &QuotaConfig) -> Result<Self, String> {
        role::validate(&config.role)
            .and(role::check_size(&config.role))
            .map_err(|why| format!("Invalid 'QuotaConfig.role': {why}"))?;
        let mut guarantees = resources::read_amounts(&config.guarantees)?;
        guarantees.retain(|_, amount| *amount > 0);
        let quota = Self { guarantees, limits: resources::read_amounts(&config.limits)? };
        ensure!(
            quota.allows(&quantities(&quota.guarantees)),
            "'QuotaConfig.guarantees' '{}' is not contained within the 'QuotaConfig.limits' '{}'",
            list(&quota.guarantees),
            list(&quota.limits)
        );
        Ok(quota)
    }

    fn allows(&self, amounts: &Quantities) -> bool {
        self.limits.iter().all(|(name, limit)| amounts.get(&name.as_str().into()) <= *limit)
    }
}

/// All that is guaranteed, where a role's guarantee includes those below it, and must cover them.
fn sum_guarantees(quotas: BTreeMap<&str, &Quota>, checks: bool) -> Result<Quantities, String> {
    let mut sums = BTreeMap::<_, Quantities>::new();
    // Each role comes after all of those below it.
    for (role, quota) in quotas.iter().rev() {
        let below = sums.remove(&Some(*role)).unwrap_or_default();
        for (kind, amounts) in [("guarantees", &quota.guarantees), ("limits", &quota.limits)] {
            ensure!(
                !checks
                    || amounts
                        .iter()
                        .all(|(name, amount)| below.get(&name.as_str().into()) <= *amount),
                "the roles below '{role}' are guaranteed '{}', which is more than its own {kind} '{}' {FORCE_HINT}",
                list_quantities(&below),
                list(amounts)
            );
        }
        let above = role::with_ancestors(role).skip(1).find(|it| quotas.contains_key(it));
        *sums.entry(above).or_default() += &(quantities(&quota.guarantees) - &below + &below);
    }
    Ok(sums.remove(&None).unwrap_or_default())
}

impl std::fmt::Display for Quota {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts = [("guarantee", &self.guarantees), ("limit", &self.limits)];
        let parts = parts.iter().filter(|it| !it.1.is_empty());
        match Vec::from_iter(parts.map(|(kind, amounts)| format!("{kind} {}", list(amounts)))) {
            none if none.is_empty() => f.write_str("no quota"),
            parts => f.write_str(&parts.join(" and ")),
        }
    }
}

/// As Mesos writes amounts: `cpus:4; mem:4096`.
fn list(amounts: &BTreeMap<String, i64>) -> String {
    let parts =
        amounts.iter().map(|(name, thousandths)| format!("{name}:{}", amount(*thousandths)));
    Vec::from_iter(parts).join("; ")
}

fn list_quantities(amounts: &Quantities) -> String {
    list(&amounts.iter().map(|(name, thousandths)| (name.to_string(), thousandths)).collect())
}

impl Master {
    /// What UPDATE_WEIGHTS prepares.
    pub fn prepare_weights(&self, call: call::UpdateWeights) -> Result<Prepared, RefusedCall> {
        let read = |info: proffer_mesos::v1::WeightInfo| {
            let (role, weight) = (info.role().trim(), info.weight);
            role::validate(role)
                .and(role::check_size(role))
                .map_err(|why| format!("Invalid role '{role}': {why}"))?;
            ensure!(
                weight > 0.0 && weight.is_finite(),
                "Invalid weight '{weight}': Weights must be positive"
            );
            Ok((role.to_owned(), weight))
        };
        let weights: Result<Vec<_>, String> = call.weight_infos.into_iter().map(read).collect();
        let weights = weights.map_err(|why| {
            RefusedCall::bad_request(format!(
                "Failed to validate update weights request JSON: {why}"
            ))
        })?;
        let facts = weights.clone().into_iter().map(|(role, weight)| Fact::Weight { role, weight });
        Ok(Prepared::new(facts, Action::Weights(weights)))
    }

    /// Tells a recording what has been restored.
    pub(crate) fn observe_roles(&mut self, now: Time) {
        let roles = BTreeSet::from_iter(self.weights.keys().chain(self.quotas.keys()).cloned());
        roles.iter().for_each(|role| self.observe_role(role, now));
    }

    fn observe_role(&mut self, name: &str, at: Time) {
        self.observe(|master| {
            let quota = master.quotas.get(name).cloned().unwrap_or_default();
            let [guarantees, limits] = [quota.guarantees, quota.limits]
                .map(|all| all.into_iter().map(|(name, it)| (name, amount(it))).collect());
            let weight = master.weights.get(name).copied().unwrap_or(1.0);
            let role = recording::Role { weight, guarantees, limits };
            Observation::RoleSet { name: name.into(), role, at }
        });
    }

    pub(crate) fn set_weight(&mut self, role: String, weight: f64) {
        self.allocator.set_weight(&role, weight);
        Arc::make_mut(&mut self.weights).insert(role, weight);
    }

    pub(super) fn apply_weights(&mut self, weights: Vec<(String, f64)>, now: Time) {
        let named: BTreeMap<_, _> = weights.into_iter().collect();
        let affects_offers = self.frameworks.iter().any(|(_, framework)| {
            let mut roles = roles_of(&framework.info).flat_map(role::with_ancestors);
            roles.any(|role| named.contains_key(role))
        });
        for (role, weight) in named {
            self.set_weight(role.clone(), weight);
            self.observe_role(&role, now);
        }
        if affects_offers {
            self.rescind(self.offers_by_age(|_| true), now);
        }
    }

    /// What UPDATE_QUOTA prepares.
    pub fn prepare_quotas(&self, call: call::UpdateQuota) -> Result<Prepared, RefusedCall> {
        let check = || {
            let read = |config: &QuotaConfig| Ok((config.role.clone(), Quota::read(config)?));
            let quotas = call.quota_configs.iter().map(read).collect::<Result<Vec<_>, String>>()?;
            if !call.force() {
                self.check_feasible(&quotas)?;
            }
            Ok(quotas)
        };
        let quotas = check().map_err(|why: String| {
            RefusedCall::bad_request(format!("Invalid QuotaConfig: {why}"))
        })?;
        let facts = quotas.clone().into_iter().map(|(role, quota)| Fact::Quota { role, quota });
        Ok(Prepared::new(facts, Action::Quotas(quotas)))
    }

    fn check_feasible(&self, quotas: &[(String, Quota)]) -> Result<(), String> {
        for (role, quota) in quotas {
            let consumed = self.allocator.consumed(role);
            ensure!(
                quota.allows(&consumed),
                "Role '{role}' is already consuming '{}'; this is more than the requested limits \
                 '{}' {FORCE_HINT}",
                list_quantities(&consumed),
                list(&quota.limits)
            );
        }
        // What was forced, or has come of losing agents, must not block a change that adds nothing to it.
        let old = |role: &str| self.quotas.get(role).cloned().unwrap_or_default();
        let raises = |(role, quota): &(String, Quota)| {
            !quantities(&old(role).guarantees).contains(&quantities(&quota.guarantees))
        };
        let raises = quotas.iter().any(raises);
        let top = |role: &str| role.split('/').next().map(String::from);
        let is_related = |role: &str| quotas.iter().any(|(changed, _)| top(changed) == top(role));
        let before = self.quotas.iter().map(|(role, quota)| (role.as_str(), quota));
        let after = before.clone().chain(quotas.iter().map(|(role, quota)| (role.as_str(), quota)));
        let was_sound =
            sum_guarantees(before.filter(|it| is_related(it.0)).collect(), true).is_ok();
        if raises || was_sound {
            sum_guarantees(after.clone().filter(|it| is_related(it.0)).collect(), true)?;
        }
        let (guaranteed, capacity) =
            (sum_guarantees(after.collect(), false)?, self.allocator.scalar_total());
        ensure!(
            !raises || capacity.contains(&guaranteed),
            "total quota guarantees '{}' exceed cluster capacity '{}' {FORCE_HINT}",
            list_quantities(&guaranteed),
            list_quantities(capacity)
        );
        Ok(())
    }

    /// In the older call, a guarantee is also a limit.
    pub(super) fn prepare_set_quota(&self, request: QuotaRequest) -> Result<Prepared, RefusedCall> {
        let read = || {
            let role = request.role();
            ensure!(
                !self.quotas.contains_key(role),
                "Cannot set quota for role '{role}' which already has quota"
            );
            let guarantee = resources::from_messages(&request.guarantee)?;
            let plain = guarantee.iter().all(|it| it.is_scalar() && it.role().is_none());
            ensure!(plain && !guarantee.is_empty(), "The guarantee must be of unreserved scalars");
            let entry = |(name, thousandths): (proffer_allocator::Name, i64)| {
                (name.to_string(), Scalar { value: amount(thousandths) })
            };
            let amounts: BTreeMap<_, _> = guarantee.quantities().iter().map(entry).collect();
            Ok(QuotaConfig { role: role.to_owned(), guarantees: amounts.clone(), limits: amounts })
        };
        let config = read().map_err(|why: String| {
            RefusedCall::bad_request(format!("Failed to validate set quota request: {why}"))
        })?;
        self.prepare_quotas(call::UpdateQuota { force: request.force, quota_configs: vec![config] })
    }

    pub(super) fn prepare_remove_quota(&self, role: String) -> Result<Prepared, RefusedCall> {
        if !self.quotas.contains_key(&role) {
            let text = format!("Failed to remove quota: Role '{role}' has no quota set");
            return Err(RefusedCall::bad_request(text));
        }
        let none = QuotaConfig { role, ..Default::default() };
        self.prepare_quotas(call::UpdateQuota { force: Some(true), quota_configs: vec![none] })
    }

    pub(crate) fn set_quota(&mut self, role: String, quota: Quota) {
        let limits = quota.limits.iter().map(|(name, limit)| (name.as_str().into(), *limit));
        let guarantees = quantities(&quota.guarantees);
        self.allocator
            .set_quota(&role, proffer_allocator::Quota { guarantees, limits: limits.collect() });
        if quota == Quota::default() {
            Arc::make_mut(&mut self.quotas).remove(&role);
        } else {
            Arc::make_mut(&mut self.quotas).insert(role, quota);
        }
    }

    pub(super) fn apply_quotas(&mut self, quotas: Vec<(String, Quota)>, now: Time) {
        quotas.iter().cloned().for_each(|(role, quota)| self.set_quota(role, quota));
        quotas.iter().for_each(|(role, _)| self.observe_role(role, now));
        quotas.iter().for_each(|(role, quota)| self.rescind_for_quota(role, quota, now));
        self.schedule.all_agents();
    }

    /// Takes back the role's offers beyond its limits, and then others' to cover its guarantees.
    fn rescind_for_quota(&mut self, role: &str, quota: &Quota, now: Time) {
        let amounts =
            |key| self.allocator.offer(key).map(|it| it.resources.quantities()).unwrap_or_default();
        let mut within_reach = self.allocator.consumed(role) + &self.allocator.offered(role);
        let mut rescinded = Vec::new();
        for key in self.offers_by_age(|offered_to| is_within(offered_to, role)) {
            if quota.allows(&within_reach) {
                break;
            }
            within_reach -= &amounts(key);
            rescinded.push(key);
        }
        let guarantees = quantities(&quota.guarantees);
        for key in self.offers_by_age(|offered_to| !is_within(offered_to, role)) {
            if within_reach.contains(&guarantees) {
                break;
            }
            within_reach += &amounts(key);
            rescinded.push(key);
        }
        self.rescind(rescinded, now);
    }

    /// The open offers to the roles that pass a test, oldest first.
    fn offers_by_age(&self, wanted: impl Fn(&str) -> bool) -> Vec<proffer_allocator::OfferKey> {
        let offers = self.allocator.offers().filter(|(_, offer)| wanted(&offer.role));
        offers.map(|(key, _)| key).collect()
    }
}
