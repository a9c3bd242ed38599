//! Serves higher priorities first, and raises that of whoever waits, so that nobody starves.

use std::collections::BTreeMap;

use proffer_sdk::expect;
use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// Whatever is given no priority has 0. Equals are served as under `drf`.
    pub struct Priority {
        /// Each role's priority among its siblings, by path.
        roles: BTreeMap<String, f64> = BTreeMap::new(),
        /// Each framework's priority in its role, by name. This overrides its label.
        frameworks: BTreeMap<String, f64> = BTreeMap::new(),
        /// The label in which a framework may state its own priority. Empty, none is read.
        label: String = "priority".into(),
        /// Seconds without an offer that raise a priority by 1. With none, nothing ages.
        ageing: Option<f64> = Some(60.0),
        #[serde(skip)]
        of_roles: Memo<f64> = Memo::default(),
        #[serde(skip)]
        of_frameworks: Memo<f64> = Memo::default(),
    }
}

impl Priority {
    /// It ages in whole steps: a moment's longer wait must not outweigh a fair share.
    fn rank(&self, priority: f64, waited: f64) -> Rank {
        Rank::new(-priority - self.ageing.map_or(0.0, |step| (waited / step).floor()))
    }
}

impl Policy for Priority {
    fn is_link(&self) -> bool {
        true
    }

    fn rank_role(&self, _: &Round, role: &Role) -> Rank {
        let priority =
            self.of_roles.get(role.key(), || self.roles.get(role.path()).copied().unwrap_or(0.0));
        let waited = role.since_offer().unwrap_or_else(|| {
            role.frameworks().map(|framework| framework.since_arrival()).fold(0.0, f64::max)
        });
        self.rank(priority, waited)
    }

    fn rank_framework(&self, _: &Round, framework: &Framework) -> Rank {
        let priority = self.of_frameworks.get(framework.key(), || {
            let labelled =
                || framework.labels().number(&self.label).filter(|_| !self.label.is_empty());
            self.frameworks.get(framework.name()).copied().or_else(labelled).unwrap_or(0.0)
        });
        let waited = framework.since_offer().unwrap_or_else(|| framework.since_arrival());
        self.rank(priority, waited)
    }

    fn validate(&self) -> Result<(), String> {
        // The leaf `role/.` of a role that has children is no role to the master.
        self.roles.keys().for_each(|role| expect::role(role.trim_end_matches("/.")));
        require(self.ageing.is_none_or(|step| step > 0.0), "ageing must be above 0 seconds")
    }
}

proffer_sdk::export!(Priority);

#[cfg(test)]
mod tests;
