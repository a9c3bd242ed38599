//! Offers on their way out, and the one place where they end.

use std::sync::Arc;

use proffer_allocator::{Ending, FrameworkKey, OfferKey, Plan, Planned, Resources, prefetch};
use proffer_mesos::scheduler::{self, event};
use proffer_mesos::v1::{self, framework_info::capability::Type as Capability};
use rustc_hash::FxHashMap;

use crate::output::SchedulerEvent;
use crate::resources::{self, Format};
use crate::{AgentAddress, Master, Output, Time};

/// An offer in a form that costs little to make. Whoever sends it renders it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Offer {
    pub key: OfferKey,
    pub framework: Arc<v1::FrameworkInfo>,
    pub agent: Arc<AgentAddress>,
    pub role: Arc<str>,
    pub resources: Resources,
    /// The framework's executors on the agent.
    pub executors: Vec<v1::ExecutorId>,
    pub(crate) made: Time,
    pub(crate) expires: Option<Time>,
    master: Arc<str>,
}

impl Offer {
    /// What the framework calls it.
    pub fn id(&self) -> v1::OfferId {
        offer_id(&self.master, self.key)
    }

    /// The offer in the format that its framework reads.
    pub fn to_message(&self) -> v1::Offer {
        let refined = self.framework.has_capability(Capability::ReservationRefinement);
        let format = if refined { Format::Refined } else { Format::Legacy };
        let role = self.framework.has_capability(Capability::MultiRole).then_some(&*self.role);
        let AgentAddress { id, info, ip, .. } = &*self.agent;
        let address = v1::Address {
            hostname: Some(info.hostname.clone()),
            ip: Some(ip.clone()),
            port: info.port(),
        };
        v1::Offer {
            id: self.id(),
            framework_id: self.framework.id.clone().unwrap_or_default(),
            agent_id: id.clone(),
            hostname: info.hostname.clone(),
            url: Some(v1::Url {
                scheme: "http".into(),
                address,
                path: Some("/slave(1)".into()),
                ..Default::default()
            }),
            domain: info.domain.clone(),
            resources: resources::write(&self.resources, role, format),
            attributes: info.attributes.clone(),
            executor_ids: self.executors.clone(),
            allocation_info: role.map(resources::allocation_info),
        }
    }
}

/// The OFFERS event that carries these offers.
pub fn offers_event(offers: &[Offer]) -> scheduler::Event {
    event::Offers { offers: offers.iter().map(Offer::to_message).collect() }.into_event()
}

fn offer_id(master: &str, key: OfferKey) -> v1::OfferId {
    format!("{master}-O{}", key.0).into()
}

/// The position of each offer, in the low half of a number whose high half is the position of its
/// framework's first. They are sorted.
fn by_framework(offers: &[Planned]) -> Vec<u64> {
    let mut firsts = FxHashMap::default();
    let pack =
        |(at, offer): (u64, &Planned)| *firsts.entry(offer.framework).or_insert(at) << 32 | at;
    let mut packed: Vec<_> = (0..).zip(offers).map(pack).collect();
    packed.sort_unstable();
    packed
}

impl Master {
    /// The open offer with this id.
    pub(crate) fn find_offer(
        &self,
        id: &v1::OfferId,
    ) -> Option<(OfferKey, &proffer_allocator::Offer)> {
        let number = id.value.strip_prefix(&*self.id)?.strip_prefix("-O")?;
        let key = OfferKey(number.parse().ok()?);
        Some((key, self.allocator.offer(key)?))
    }

    pub(crate) fn describe_offer(&self, key: OfferKey) -> Option<(FrameworkKey, Offer)> {
        let offer = self.allocator.offer(key)?;
        Some((offer.framework, self.describe(key, offer.clone())))
    }

    #[inline]
    fn describe(&self, key: OfferKey, offer: proffer_allocator::Offer) -> Offer {
        let agent = &self.agents[offer.agent];
        let work = agent.work.get(&offer.framework);
        Offer {
            key,
            framework: self.frameworks[offer.framework].info.clone(),
            agent: agent.address.clone(),
            role: offer.role,
            resources: offer.resources,
            executors: work
                .map(|work| work.executors.keys().cloned().collect())
                .unwrap_or_default(),
            made: offer.made,
            expires: offer.expires,
            master: self.id.clone(),
        }
    }

    /// Commits a plan, and sends each framework its new offers in one event.
    pub(crate) fn make_offers(&mut self, plan: &Plan, now: Time) {
        let keys = self.allocator.commit(plan);
        self.counters.offers_made += keys.len() as u64;
        let order = by_framework(&plan.offers);
        let planned = |packed: &u64| &plan.offers[*packed as u32 as usize];
        let mut steps = prefetch::steps(&order);
        for positions in order.chunk_by(|a, b| a >> 32 == b >> 32) {
            let offers = steps.by_ref().take(positions.len()).map(|step| {
                step.ahead(3).map(planned).into_iter().for_each(prefetch::value);
                if let Some(planned) = step.ahead(2).map(planned) {
                    planned.resources.prefetch();
                    self.agents.prefetch(planned.agent);
                }
                if let Some(planned) = step.ahead(1).map(planned) {
                    prefetch::counts(&self.agents[planned.agent].address);
                }
                let key = keys[*step.item as u32 as usize];
                self.describe(key, self.allocator.offer_as_planned(key, planned(step.item), now))
            });
            let offers = offers.collect();
            if let Some(to) = self.frameworks[planned(&positions[0]).framework].connection() {
                self.outbox.push(Output::Offers { to, offers });
            }
        }
    }

    /// Ends an offer, if it is still open. Its resources are then free.
    pub(crate) fn end_offer(
        &mut self,
        key: OfferKey,
        ending: Ending,
        now: Time,
    ) -> Option<proffer_allocator::Offer> {
        let offer = self.allocator.end_offer(key, ending, now)?;
        *match ending {
            Ending::Accepted => &mut self.counters.offers_accepted,
            Ending::Declined => &mut self.counters.offers_declined,
            Ending::Rescinded => &mut self.counters.offers_rescinded,
            Ending::Expired => &mut self.counters.offers_expired,
        } += 1;
        Some(offer)
    }

    /// Takes offers back, and offers their resources on.
    pub(crate) fn rescind(&mut self, keys: Vec<OfferKey>, now: Time) {
        for key in keys {
            if let Some(offer) = self.take_back(key, Ending::Rescinded, now) {
                self.schedule.agent(offer.agent);
            }
        }
    }

    /// Ends the offers and filters whose time is up.
    pub(crate) fn expire(&mut self, now: Time) {
        if self.allocator.next_expiry().is_none_or(|at| at > now) {
            return;
        }
        self.schedule.wake(now);
        let mut agents = self.allocator.expire_filters(now);
        for key in self.allocator.expired_offers(now) {
            // One that expires as it is made would go round for ever if it were offered on at once.
            let offer = self.take_back(key, Ending::Expired, now).filter(|it| it.made < now);
            agents.extend(offer.map(|offer| offer.agent));
        }
        if !agents.is_empty() {
            self.schedule.wake_for_tick_at(now);
        }
        agents.into_iter().for_each(|agent| self.schedule.handed_back(agent));
    }

    fn take_back(
        &mut self,
        key: OfferKey,
        ending: Ending,
        now: Time,
    ) -> Option<proffer_allocator::Offer> {
        let offer = self.end_offer(key, ending, now)?;
        let rescind = event::Rescind { offer_id: offer_id(&self.id, key) };
        self.outbox.tell_scheduler(self.frameworks[offer.framework].connection(), rescind);
        Some(offer)
    }
}
