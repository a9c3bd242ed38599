//! Which policies may be returned to: those that were not ejected, replaced under guard or taken
//! back by one, and whose modules are still trusted.

use std::collections::BTreeMap;

use crate::Time;
use crate::{Action, PolicyId, Rollout};

impl Rollout {
    /// Bars these modules, given by digest with the reason, and takes each out of play.
    pub fn distrust(&mut self, modules: BTreeMap<String, String>, now: Time) {
        self.untrusted = modules;
        let why = |rollout: &Self, id: &PolicyId| {
            Some(format!("{id} is no longer trusted: {}", rollout.why_untrusted(id)?))
        };
        if let Some(why) = self.state.shadow.as_ref().and_then(|it| why(self, &it.policy)) {
            self.end_shadow(why, now);
        }
        let experiment = self.state.experiment.as_ref();
        if let Some(why) = experiment.and_then(|it| why(self, &it.a).or(why(self, &it.b))) {
            self.abandon_experiment(why, now);
        }
        if let Some(why) = why(self, &self.state.active)
            && let Some(successor) = self.successor()
        {
            self.step_back(Action::Eject, successor, Some(why), now);
        }
        self.repoint_guard(now);
    }

    /// Lifts the bar on a module, as when it has been signed again.
    pub fn trust(&mut self, digest: &str) {
        self.untrusted.remove(digest);
    }

    /// Why a policy may not run, if it may not.
    pub fn why_untrusted(&self, id: &PolicyId) -> Option<&str> {
        id.modules()
            .iter()
            .find_map(|module| self.untrusted.get(&module.digest))
            .map(String::as_str)
    }

    /// What plans a round in place of `failed`: the last good policy, and then the stock one.
    pub(crate) fn fallbacks(&self, failed: &PolicyId) -> Vec<PolicyId> {
        let state = &self.state;
        let guarded = state.guard.iter().map(|guard| &guard.previous);
        // A policy under guard has yet to earn this place.
        let active = state.guard.is_none().then_some(&state.active);
        let mut known = guarded.chain(active).chain(state.earlier.iter().rev());
        let last_good = known.find(|id| *id != failed && self.is_good(id));
        let stock = self.stock.as_ref().map(|stock| &stock.id);
        let stock = stock.filter(|id| *id != failed && Some(*id) != last_good);
        last_good.into_iter().chain(stock).cloned().collect()
    }

    /// What takes the place of the active policy if that must go.
    pub(crate) fn successor(&self) -> Option<PolicyId> {
        self.fallbacks(&self.state.active).into_iter().next()
    }

    /// Has a guard compare with, and return to, a policy that is still good. With none, it ends.
    pub(crate) fn repoint_guard(&mut self, now: Time) {
        let successor = self.successor();
        let Some(guard) = &mut self.state.guard else { return };
        if let Some(successor) = successor {
            guard.previous = successor;
        } else {
            let why = format!("ends the guard, which can no longer return to {}", guard.previous);
            self.replace_active(Action::Activate, self.state.active.clone(), Some(why), now);
        }
    }

    fn is_good(&self, id: &PolicyId) -> bool {
        !self.state.ejected.contains(id) && self.why_untrusted(id).is_none()
    }
}
