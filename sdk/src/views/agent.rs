use super::record::Record;
use super::{Labels, Resources};

/// One machine.
#[derive(Clone, Copy)]
pub struct Agent<'a>(pub(crate) Record<'a>);

/// A time in which an agent is to be down.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Maintenance {
    /// Seconds until it begins, and zero once it has.
    pub starts_in: f64,
    /// Seconds until it ends, which may be infinite.
    pub ends_in: f64,
}

/// What an agent's tasks and executors were last found to use, whatever they hold.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measured {
    /// Averaged over some seconds.
    pub cpus: f64,
    /// In MB.
    pub mem: f64,
}

impl<'a> Agent<'a> {
    /// The id that the master gave it.
    pub fn id(&self) -> &'a str {
        self.0.memory.text(field!(self.0, Agent.id))
    }

    /// A hash of the id, for [`Round::random`](crate::Round::random).
    #[inline]
    pub fn key(&self) -> u64 {
        field!(self.0, Agent.key)
    }

    /// Its host name.
    pub fn name(&self) -> &'a str {
        self.0.memory.text(field!(self.0, Agent.name))
    }

    /// Its attributes, with numbers and ranges written as text.
    pub fn attributes(&self) -> Labels<'a> {
        Labels(self.0.memory.bytes(field!(self.0, Agent.attributes)))
    }

    /// The attribute of this name. Without one, `zone`, `region` and `hostname` mean its own.
    pub fn attribute(&self, name: &str) -> Option<&'a str> {
        self.attributes().get(name).or_else(|| match name {
            "zone" => self.zone(),
            "region" => self.region(),
            "hostname" => Some(self.name()),
            _ => None,
        })
    }

    /// The region of its fault domain.
    pub fn region(&self) -> Option<&'a str> {
        self.0.memory.optional_text(field!(self.0, Agent.region))
    }

    /// The zone of its fault domain.
    pub fn zone(&self) -> Option<&'a str> {
        self.0.memory.optional_text(field!(self.0, Agent.zone))
    }

    /// All that it has.
    #[inline]
    pub fn total(&self) -> Resources<'a> {
        amounts!(self.0, Agent.total)
    }

    /// What is neither in use nor on offer. Shared volumes are always free.
    #[inline]
    pub fn free(&self) -> Resources<'a> {
        amounts!(self.0, Agent.free)
    }

    /// What tasks and executors hold.
    #[inline]
    pub fn used(&self) -> Resources<'a> {
        amounts!(self.0, Agent.used)
    }

    /// What tasks leave of each of its GPUs, from 0 to 1. Open offers are not taken off.
    #[inline]
    pub fn gpu_devices(&self) -> impl ExactSizeIterator<Item = f64> + use<'a> {
        self.0.memory.list::<u16>(field!(self.0, Agent.gpus)).map(|it| f64::from(it) / 1000.0)
    }

    /// What they really use, once the agent has said. A simulated one never does.
    pub fn measured(&self) -> Option<Measured> {
        let mut numbers = self.0.memory.list::<f64>(field!(self.0, Agent.measured));
        Some(Measured { cpus: numbers.next()?, mem: numbers.next()? })
    }

    /// The maintenance that is scheduled for it, until that has ended.
    pub fn maintenance(&self) -> Option<Maintenance> {
        let times = self.0.memory.list::<f64>(field!(self.0, Agent.maintenance));
        let mut waits = times.map(|time| (time - self.0.now).max(0.0));
        Some(Maintenance {
            starts_in: waits.next()?,
            ends_in: waits.next().filter(|it| *it > 0.0)?,
        })
    }

    /// How many unanswered offers hold part of it, this round's included.
    #[inline]
    pub fn open_offers(&self) -> u32 {
        field!(self.0, Agent.open_offers)
    }

    /// Seconds since any of it was last offered.
    pub fn since_offer(&self) -> Option<f64> {
        self.0.since(field!(self.0, Agent.last_offer))
    }

    /// Seconds since a task or executor last ended on it.
    pub fn since_release(&self) -> Option<f64> {
        self.0.since(field!(self.0, Agent.last_release))
    }

    /// Seconds since a task last failed on it.
    pub fn since_failure(&self) -> Option<f64> {
        self.0.since(field!(self.0, Agent.last_failure))
    }
}
