use crate::{Agent, Framework, Offer, Rank, Role, Round, Verdict, defaults};

/// Decides which offers are made, and in what order.
///
/// Each round the master visits agents by [`rank_agent`](Self::rank_agent), on each agent roles by
/// [`rank_role`](Self::rank_role), in each role frameworks by
/// [`rank_framework`](Self::rank_framework), and asks [`filter`](Self::filter) about what it could
/// offer there. Accounting, reservations, quota and decline filters hold whatever a hook answers.
///
/// A hook must give the same answer for the same views. The master may skip a question whose answer
/// cannot matter, such as the rank of a role with no siblings.
pub trait Policy {
    /// Whether to make this offer, and on what terms.
    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        defaults::filter(round, offer)
    }

    /// The agent's place in this stage. Offers reach a framework in the same order.
    fn rank_agent(&self, round: &Round, agent: &Agent) -> Rank {
        defaults::rank_agent(round, agent)
    }

    /// The role's place among its siblings. Asked again after each offer within the role.
    fn rank_role(&self, round: &Round, role: &Role) -> Rank {
        defaults::rank_role(round, role)
    }

    /// The framework's place in its role. Asked again after each offer to it.
    fn rank_framework(&self, round: &Round, framework: &Framework) -> Rank {
        defaults::rank_framework(round, framework)
    }

    /// Refuses settings that make no sense. The operator sees the message, and nothing is
    /// activated.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }
}

/// One check of [`Policy::validate`]: refuses with `message` unless `condition` holds.
///
/// ```
/// # use proffer_sdk::prelude::*;
/// # use proffer_sdk::testing::configure;
/// # proffer_sdk::settings! { struct NeedsMemory { min_mem: f64 = 512.0 } }
/// impl Policy for NeedsMemory {
///     fn validate(&self) -> Result<(), String> {
///         require(self.min_mem >= 0.0, "min_mem cannot be negative")
///     }
/// }
///
/// let refusal = configure::<NeedsMemory>(r#"{"min_mem": -1}"#).err();
/// assert_eq!(refusal.unwrap(), "min_mem cannot be negative");
/// ```
pub fn require(condition: bool, message: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(message.into()) }
}
