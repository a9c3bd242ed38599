//! Times allocation rounds, and puts a live master under load.

mod case;
pub mod load;
mod measure;
mod messages;
mod setup;
mod stopwatch;

pub use case::Case;
pub use measure::{Measurement, measure};
pub use setup::{Error, Rig, Size};

/// The value that `share` of the sorted values do not exceed.
fn percentile<T: Copy + Default>(sorted: &[T], share: f64) -> T {
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proffer_allocator::guest::{Fault, Link, Module};
    use proffer_allocator::native::Native;

    use super::*;

    #[test]
    fn each_case_is_the_round_that_it_claims_to_be() {
        for (case, offers, candidates) in [
            (Case::OneRole, 20, 20),
            (Case::RoleEach, 20, 20),
            (Case::Declined, 0, 0),
            (Case::Selective, 20, 2_000),
            (Case::FreedAgent, 1, 1),
        ] {
            let drf = Arc::new(Native(drf::Drf));
            let mut rig =
                Rig::new(case, Size { agents: 20, frameworks: 120 }, drf.clone()).unwrap();
            let measured = measure(&mut rig, drf, Some(3)).unwrap();
            assert_eq!((measured.offers, measured.candidates), (offers, candidates), "{case}");
        }
    }

    #[test]
    fn a_fault_of_the_host_is_not_the_policys_even_while_a_case_is_set_up() {
        struct NoMemory;

        impl Module for NoMemory {
            fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
                Err(Fault::Host("no memory".into()))
            }
        }

        let size = Size { agents: 2, frameworks: 2 };
        let mut rig = Rig::new(Case::OneRole, size, Arc::new(Native(drf::Drf))).unwrap();
        assert!(matches!(measure(&mut rig, Arc::new(NoMemory), Some(1)), Err(Error::Host(_))));
        assert!(matches!(Rig::new(Case::Declined, size, Arc::new(NoMemory)), Err(Error::Host(_))));
    }

    #[test]
    fn percentiles_are_values_that_were_measured() {
        let values: Vec<u32> = (1..=200).collect();
        assert_eq!([0.5, 0.99, 1.0].map(|share| percentile(&values, share)), [100, 198, 200]);
    }
}
