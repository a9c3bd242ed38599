//! The rounds that are kept so that they can be planned again.

use std::sync::Arc;

use proffer_allocator::capture::{Capture, CapturedLink, CapturedPolicy, Outcome};
use proffer_allocator::guest::Fault;
use proffer_allocator::{FrameworkKey, Planned, PolicyState, RoundFault, RoundInput};

use crate::explain::{self, Report};
use crate::{ChargedFault, Lineup, OnFault, PolicyId, Rollout, RoundResult};

/// A round as its policies met it, and what they made of it.
pub struct RoundRecord {
    pub(crate) input: RoundInput,
    pub(crate) lineup: Lineup,
    pub(crate) offers: Vec<Planned>,
    faults: Vec<ChargedFault>,
}

impl RoundRecord {
    /// `lineup` made `result` of `input`.
    pub fn new(input: RoundInput, lineup: Lineup, result: &RoundResult) -> Self {
        let offers = result.plan.iter().flat_map(|plan| &plan.offers).cloned().collect();
        Self { input, lineup, offers, faults: result.faults.clone() }
    }

    /// What came of it, in brief.
    pub fn outcome(&self) -> Outcome {
        let fault = self.faults.first().map(|it| it.fault.to_string());
        Outcome::new(&self.input.cluster, &self.offers, fault)
    }

    /// The round with its modules, which `wasm` finds by digest.
    pub fn capture<E>(&self, wasm: impl Fn(&str) -> Result<Vec<u8>, E>) -> Result<Capture, E> {
        let captured = |id: &PolicyId, state: &PolicyState| {
            let link = |(position, link): (usize, &PolicyId)| {
                Ok(CapturedLink {
                    name: link.name.clone(),
                    wasm: wasm(&link.digest)?,
                    settings: serde_json::Value::from(link.settings.clone()).to_string(),
                    state: state.links.get(position).map_or(Vec::new(), |it| it.bytes.to_vec()),
                })
            };
            let links = id.modules().iter().enumerate().map(link).collect::<Result<_, _>>()?;
            Ok(CapturedPolicy { links, withholds: id.on_fault == OnFault::Withhold })
        };
        let Lineup { policy, state, fallbacks, set_aside } = &self.lineup;
        let fallbacks = fallbacks.iter().map(|it| captured(&it.id, &PolicyState::default()));
        Ok(Capture {
            input: self.input.clone(),
            policy: captured(&policy.id, state)?,
            fallbacks: fallbacks.collect::<Result<_, _>>()?,
            set_aside: set_aside.iter().map(|it| (it.subject.subject, it.fault.clone())).collect(),
            outcome: self.outcome(),
        })
    }

    /// What it did for one framework, with up to this many agents listed under each cause.
    pub fn explain(&self, framework: FrameworkKey, listed: usize) -> Result<Report, RoundFault> {
        explain::report(&self.input, &self.lineup, framework, listed)
    }

    /// The lineup with all that this round set aside.
    pub(crate) fn informed_lineup(&self) -> Lineup {
        self.lineup.knowing(&self.faults)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Captures {
    is_wanted: bool,
    requested: Option<Arc<RoundRecord>>,
    pub last_fault: Option<Arc<RoundRecord>>,
}

impl Captures {
    pub fn wants(&self, input: &RoundInput) -> bool {
        self.is_wanted && input.agents.is_none()
    }

    pub fn note(&mut self, record: &Arc<RoundRecord>, faults: &[ChargedFault]) {
        // The machine's fault would not come again elsewhere.
        if faults.iter().any(|it| !matches!(it.fault.cause, Fault::Host(_))) {
            self.last_fault = Some(record.clone());
        }
        if self.wants(&record.input) {
            (self.is_wanted, self.requested) = (false, Some(record.clone()));
        }
    }
}

impl Rollout {
    /// Makes a full round due, and keeps it for [`Self::take_capture`].
    pub fn request_capture(&mut self) {
        (self.captures.is_wanted, self.captures.requested, self.round_is_due) = (true, None, true);
    }

    /// The round that was asked for, once it has been planned.
    pub fn take_capture(&mut self) -> Option<Arc<RoundRecord>> {
        self.captures.requested.take()
    }

    /// The latest round in which a policy faulted under this master.
    pub fn last_faulting_round(&self) -> Option<Arc<RoundRecord>> {
        self.captures.last_fault.clone()
    }
}
