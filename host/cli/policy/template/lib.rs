//! A Proffer offer policy. `cargo doc --open -p proffer-sdk` lists the hooks and views.

use proffer_sdk::prelude::*;

proffer_sdk::settings! {
    /// A policy's fields are its settings: `--set min_mem=1024`.
    struct NeedsMemory {
        /// The least memory worth offering, in MB.
        min_mem: f64 = 512.0,
    }
}

impl Policy for NeedsMemory {
    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        if offer.resources().mem() < self.min_mem {
            return Verdict::skip("too little memory");
        }
        defaults::filter(round, offer)
    }

    fn validate(&self) -> Result<(), String> {
        require(self.min_mem >= 0.0, "min_mem cannot be negative")
    }
}

proffer_sdk::export!(NeedsMemory);

#[cfg(test)]
mod tests {
    use proffer_sdk::testing::*;

    use super::*;

    #[test]
    fn an_agent_is_offered_only_with_enough_memory_free() {
        let cluster = Cluster::new()
            .agent(agent("idle", "cpus:4;mem:1024"))
            .agent(agent("busy", "cpus:4;mem:1024").used("mem:768"))
            .framework(framework("spark"));
        let ask = |agent| cluster.filter(&NeedsMemory::default(), offer(agent, "spark"));

        assert!(ask("idle").is_offer());
        assert_eq!(ask("busy").reason(), Some("too little memory"));
    }
}
