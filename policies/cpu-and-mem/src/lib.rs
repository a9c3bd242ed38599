//! Offers only what holds both cpus and memory, as Mesos did before MESOS-1688 was fixed.

use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// Hangs any job whose executor holds all of an agent's memory. It is here to be swapped out.
    pub struct CpuAndMem {
        /// The fewest cpus that an offer may hold.
        min_cpus: f64 = 0.01,
        /// The least memory that an offer may hold, in MB.
        min_mem: f64 = 32.0,
    }
}

impl Policy for CpuAndMem {
    fn is_link(&self) -> bool {
        true
    }

    fn filter(&self, _: &Round, offer: &Offer) -> Verdict {
        if offer.resources().cpus() < self.min_cpus {
            return Verdict::skip("an offer must hold cpus as well as memory");
        }
        if offer.resources().mem() < self.min_mem {
            return Verdict::skip("an offer must hold memory as well as cpus");
        }
        Verdict::offer()
    }

    fn validate(&self) -> Result<(), String> {
        require(self.min_cpus >= 0.0, "min_cpus cannot be negative")?;
        require(self.min_mem >= 0.0, "min_mem cannot be negative")
    }
}

proffer_sdk::export!(CpuAndMem);

#[cfg(test)]
mod tests;
