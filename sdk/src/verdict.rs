use std::borrow::Cow;
use std::time::Duration;

use crate::abi::COMMON_NAMES;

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
    Skip(Cow<'static, str>),
    Offer(Terms),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Terms {
    pub caps: Vec<(Cow<'static, str>, f64)>,
    pub expires_in: Option<f64>,
    pub refusal_at_most: Option<f64>,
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
        Self(Answer::Skip(reason.into()))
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
            Answer::Skip(reason) => Some(reason),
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

    #[inline]
    pub(crate) fn terms(&self) -> Option<&Terms> {
        match &self.0 {
            Answer::Offer(terms) => Some(terms),
            Answer::Skip(_) => None,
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
