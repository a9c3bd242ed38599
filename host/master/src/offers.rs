//! Offers on their way out, and the one place where they end.

use std::sync::Arc;

use proffer_allocator::{AgentKey, Ending, FrameworkKey, NewOffer, OfferKey, Resources};
use proffer_mesos::scheduler::{self, event};
use proffer_mesos::v1::{self, framework_info::capability::Type as Capability};

use crate::output::SchedulerEvent;
use crate::resources::{self, Format};
use crate::{AgentAddress, Master, Output, Time};

/// An offer in a form that costs little to make. Whoever sends it renders it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Offer {
    pub key: OfferKey,
    pub to: Arc<Recipient>,
    pub agent: Arc<AgentAddress>,
    pub resources: Resources,
    /// The framework's executors on the agent.
    pub executors: Box<[v1::ExecutorId]>,
    pub unavailability: Option<Arc<v1::Unavailability>>,
}

/// What all of a round's offers to one framework in one role have in common.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Recipient {
    pub framework: Arc<v1::FrameworkInfo>,
    pub role: Arc<str>,
    master: Arc<str>,
}

impl Offer {
    /// What the framework calls it.
    pub fn id(&self) -> v1::OfferId {
        offer_id(&self.to.master, self.key)
    }

    /// The offer in the format that its framework reads.
    pub fn to_message(&self) -> v1::Offer {
        let Recipient { framework, role, .. } = &*self.to;
        let refined = framework.has_capability(Capability::ReservationRefinement);
        let format = if refined { Format::Refined } else { Format::Legacy };
        let role = framework.has_capability(Capability::MultiRole).then_some(&**role);
        let AgentAddress { id, info, .. } = &*self.agent;
        v1::Offer {
            id: self.id(),
            framework_id: framework.id.clone().unwrap_or_default(),
            agent_id: id.clone(),
            hostname: info.hostname.clone(),
            url: Some(self.agent.url()),
            unavailability: self.unavailability.as_deref().copied(),
            domain: info.domain.clone(),
            resources: resources::write(&self.resources, role, format),
            attributes: info.attributes.clone(),
            executor_ids: self.executors.to_vec(),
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

/// A round's offers by framework, in the order of each framework's first.
struct Batches {
    batches: Vec<(FrameworkKey, Vec<Offer>)>,
    /// By framework: the position of its batch, if it has one.
    positions: Vec<Option<u32>>,
}

impl Batches {
    /// Empty, with room for these offers.
    fn new(offers: &[NewOffer]) -> Self {
        let frameworks = offers.iter().map(|offer| offer.framework.index() + 1).max().unwrap_or(0);
        let (mut positions, mut sizes) = (vec![None; frameworks], Vec::new());
        for NewOffer { framework, .. } in offers {
            let position = positions[framework.index()].get_or_insert_with(|| {
                sizes.push((*framework, 0));
                sizes.len() as u32 - 1
            });
            sizes[*position as usize].1 += 1;
        }
        let batches =
            sizes.into_iter().map(|(framework, size)| (framework, Vec::with_capacity(size)));
        Self { batches: batches.collect(), positions }
    }

    #[inline]
    fn of(&mut self, framework: FrameworkKey) -> &mut Vec<Offer> {
        &mut self.batches[self.positions[framework.index()].unwrap_or(0) as usize].1
    }
}

impl Master {
    /// The open offer with this id.
    pub(crate) fn find_offer(
        &self,
        id: &v1::OfferId,
    ) -> Option<(OfferKey, proffer_allocator::Offer)> {
        let number = id.value.strip_prefix(&*self.id)?.strip_prefix("-O")?;
        let key = OfferKey(number.parse().ok()?);
        Some((key, self.allocator.offer(key)?))
    }

    /// An open offer as its framework was sent it, but for the executors, which are today's.
    pub fn describe_offer(&self, key: OfferKey, offer: proffer_allocator::Offer) -> Offer {
        let to = self.recipient(offer.framework, offer.role);
        self.describe(key, to, offer.framework, offer.agent, offer.resources)
    }

    fn recipient(&self, framework: FrameworkKey, role: Arc<str>) -> Arc<Recipient> {
        let framework = self.frameworks[framework].info.clone();
        Arc::new(Recipient { framework, role, master: self.id.clone() })
    }

    #[inline]
    fn describe(
        &self,
        key: OfferKey,
        to: Arc<Recipient>,
        framework: FrameworkKey,
        agent: AgentKey,
        resources: Resources,
    ) -> Offer {
        let agent = &self.agents[agent];
        let executors =
            agent.work.get(&framework).map(|work| work.executors.keys().cloned().collect());
        Offer {
            key,
            to,
            agent: agent.address.clone(),
            resources,
            executors: executors.unwrap_or_default(),
            unavailability: agent.unavailability.clone(),
        }
    }

    /// Sends each framework its new offers in one event, and returns those frameworks.
    pub(crate) fn send_offers(&mut self, offers: Vec<NewOffer>) -> Vec<FrameworkKey> {
        self.counters.offers_made += offers.len() as u64;
        let mut batches = Batches::new(&offers);
        let mut offers = offers.into_iter();
        while let Some(offer) = offers.next() {
            self.agents.prefetch_for(offers.as_slice(), |it| it.agent, |agent| &agent.address);
            let batch = batches.of(offer.framework);
            let role = offer.role(&self.allocator);
            let to = match batch.last() {
                Some(last) if Arc::ptr_eq(&last.to.role, role) => last.to.clone(),
                _ => self.recipient(offer.framework, role.clone()),
            };
            batch.push(self.describe(offer.key, to, offer.framework, offer.agent, offer.resources));
        }
        let send = |(framework, offers): (FrameworkKey, _)| {
            if let Some(to) = self.frameworks[framework].connection() {
                self.outbox.push(Output::Offers { to, offers });
            }
            framework
        };
        batches.batches.into_iter().map(send).collect()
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
