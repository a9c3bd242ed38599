use std::borrow::Cow;
use std::time::Duration;

use crate::abi::{self, COMMON_NAMES};
use crate::{Offer, Round, Stage};

/// A filter's answer: skip this offer, or make it on these terms.
///
/// ```
/// use proffer_sdk::Verdict;
///
/// let verdict = Verdict::offer().at_most("cpus", 4.0).expires_in(30.0);
/// assert_eq!(verdict.cap("cpus"), Some(4.0));
///
/// // Terms leave a skip as it is, so they can follow `defaults::filter(..)`.
/// assert!(!Verdict::skip("too small").at_most("cpus", 4.0).is_offer());
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Verdict(Answer);

#[derive(Clone, Debug, PartialEq)]
enum Answer {
    Skip { reason: Cow<'static, str>, until: Option<f64>, is_by_rule: bool },
    Offer(Terms),
}

/// One of Mesos's own rules, which a chain applies unless a link [waives](Verdict::waive) it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Rule {
    /// See [`defaults::minimums`](crate::defaults::minimums).
    Minimums = abi::RULE_MINIMUMS,
    /// See [`defaults::gpu_agents`](crate::defaults::gpu_agents).
    GpuAgents = abi::RULE_GPU_AGENTS,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Terms {
    pub caps: Vec<(Cow<'static, str>, f64)>,
    pub expires_in: Option<f64>,
    pub refusal_at_most: Option<f64>,
    pub at_most_tasks: Option<u32>,
    pub waives: u32,
}

impl Verdict {
    /// Makes the offer.
    #[inline]
    pub fn offer() -> Self {
        Self(Answer::Offer(Terms::default()))
    }

    /// Passes this framework over. `proffer explain` shows the reason.
    #[inline]
    pub fn skip(reason: impl Into<Cow<'static, str>>) -> Self {
        Self(Answer::Skip { reason: reason.into(), until: None, is_by_rule: false })
    }

    /// Skips a poor match in the hope of a better one, until the framework has
    /// [waited](crate::Framework::waited) for `limit`. From then on it makes the offer, as it does
    /// at once towards an unmet guarantee.
    #[inline]
    pub fn hold_back(
        round: &Round,
        offer: &Offer,
        limit: impl Seconds,
        reason: impl Into<Cow<'static, str>>,
    ) -> Self {
        let until = offer.framework().waiting_since() + limit.seconds();
        assert!(!until.is_nan(), "hold_back was given NaN");
        if round.now() >= until || round.stage() == Stage::Guarantees {
            return Self::offer();
        }
        Self(Answer::Skip { reason: reason.into(), until: Some(until), is_by_rule: false })
    }

    /// Offers no more than `amount` of the resource `name`; what is left goes to the next
    /// framework. Other resources are untouched, and a volume is never split.
    #[inline]
    pub fn at_most(self, name: &str, amount: f64) -> Self {
        self.narrow(|terms| match terms.caps.iter_mut().find(|cap| cap.0 == name) {
            Some(cap) => cap.1 = lower(Some(cap.1), amount),
            None => terms.caps.push((keep(name), amount)),
        })
    }

    /// Cuts the offer to this many of the framework's [usual task](crate::Framework::usual_task), but
    /// not below its declared minimum. It does nothing while no usual task is known.
    #[inline]
    pub fn at_most_tasks(self, count: u32) -> Self {
        self.narrow(|terms| {
            terms.at_most_tasks = Some(terms.at_most_tasks.unwrap_or(count).min(count))
        })
    }

    /// Has the chain make this offer even if it breaks one of Mesos's rules.
    #[inline]
    pub fn waive(self, rule: Rule) -> Self {
        self.narrow(|terms| terms.waives |= rule as u32)
    }

    /// Rescinds the offer if it is still unanswered after this long.
    #[inline]
    pub fn expires_in(self, time: impl Seconds) -> Self {
        self.narrow(|terms| terms.expires_in = Some(lower(terms.expires_in, time.seconds())))
    }

    /// Shortens the filter that declining this offer, or using only part of it, would set.
    #[inline]
    pub fn refusal_at_most(self, time: impl Seconds) -> Self {
        self.narrow(|terms| {
            terms.refusal_at_most = Some(lower(terms.refusal_at_most, time.seconds()));
        })
    }

    /// Whether the offer is made.
    #[inline]
    pub fn is_offer(&self) -> bool {
        matches!(self.0, Answer::Offer(_))
    }

    /// Why the offer is skipped, if it is.
    #[inline]
    pub fn reason(&self) -> Option<&str> {
        match &self.0 {
            Answer::Skip { reason, .. } => Some(reason),
            Answer::Offer(_) => None,
        }
    }

    /// What [`at_most`](Self::at_most) set for a resource.
    pub fn cap(&self, name: &str) -> Option<f64> {
        self.terms()?.caps.iter().find(|cap| cap.0 == name).map(|cap| cap.1)
    }

    /// What [`expires_in`](Self::expires_in) set, in seconds.
    pub fn expiry(&self) -> Option<f64> {
        self.terms()?.expires_in
    }

    /// What [`refusal_at_most`](Self::refusal_at_most) set, in seconds.
    pub fn longest_refusal(&self) -> Option<f64> {
        self.terms()?.refusal_at_most
    }

    /// What [`at_most_tasks`](Self::at_most_tasks) set.
    pub fn most_tasks(&self) -> Option<u32> {
        self.terms()?.at_most_tasks
    }

    /// The time at which [`hold_back`](Self::hold_back) would make the offer.
    #[inline]
    pub fn held_until(&self) -> Option<f64> {
        match self.0 {
            Answer::Skip { until, .. } => until,
            Answer::Offer(_) => None,
        }
    }

    #[inline]
    pub(crate) fn by_rule(mut self) -> Self {
        if let Answer::Skip { is_by_rule, .. } = &mut self.0 {
            *is_by_rule = true;
        }
        self
    }

    #[inline]
    pub(crate) fn is_by_rule(&self) -> bool {
        matches!(self.0, Answer::Skip { is_by_rule: true, .. })
    }

    #[inline]
    pub(crate) fn terms(&self) -> Option<&Terms> {
        match &self.0 {
            Answer::Offer(terms) => Some(terms),
            Answer::Skip { .. } => None,
        }
    }

    #[inline]
    fn narrow(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        if let Answer::Offer(terms) = &mut self.0 {
            change(terms);
        }
        self
    }
}

/// A copy of a resource's name, which for the common ones costs no allocation.
#[inline]
fn keep(name: &str) -> Cow<'static, str> {
    let common = COMMON_NAMES.into_iter().find(|common| *common == name);
    common.map_or_else(|| name.to_owned().into(), Cow::Borrowed)
}

/// Unlike `f64::min` this keeps a NaN, so that the host reports the mistake.
#[inline]
fn lower(old: Option<f64>, new: f64) -> f64 {
    old.filter(|old| old.is_nan() || *old < new).unwrap_or(new)
}

/// A length of time: a [`Duration`], or a number of seconds.
pub trait Seconds {
    /// The length in seconds.
    fn seconds(self) -> f64;
}

impl Seconds for f64 {
    fn seconds(self) -> f64 {
        self
    }
}

impl Seconds for u32 {
    fn seconds(self) -> f64 {
        self.into()
    }
}

impl Seconds for i32 {
    fn seconds(self) -> f64 {
        self.into()
    }
}

impl Seconds for Duration {
    fn seconds(self) -> f64 {
        self.as_secs_f64()
    }
}
