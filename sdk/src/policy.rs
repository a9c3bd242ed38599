use crate::{
    Agent, Claim, Class, Framework, NextState, Offer, Plan, Rank, Role, Round, Task, Verdict,
    defaults,
};

/// Decides which offers are made, and in what order.
///
/// Each round the master visits agents by [`rank_agent`](Self::rank_agent), on each agent roles by
/// [`rank_role`](Self::rank_role), in each role frameworks by
/// [`rank_framework`](Self::rank_framework), and asks [`filter`](Self::filter) about what it could
/// offer there. Accounting, reservations, quota and decline filters hold whatever a hook answers.
///
/// With [`rank_placement`](Self::rank_placement) the round turns around: the framework whose turn it
/// is takes its best remaining agent, and is then ranked again.
///
/// A hook must give the same answer for the same views. The master may skip a question whose answer
/// cannot matter, such as the rank of a role with no siblings.
pub trait Policy {
    /// Whether it gives only its own opinion, so that it can be chained with others.
    ///
    /// A link calls none of the [`defaults`]. A hook that it leaves out abstains, its ties go to the
    /// next link and at last to `drf`, and Mesos's rules apply unless it [waives](Verdict::waive)
    /// them. Any other policy answers every hook, and applies those rules itself.
    fn is_link(&self) -> bool {
        false
    }

    /// Whether to make this offer, and on what terms.
    fn filter(&self, round: &Round, offer: &Offer) -> Verdict {
        if self.is_link() { Verdict::offer() } else { defaults::filter(round, offer) }
    }

    /// The agent's place in this stage. Offers reach a framework in the same order.
    fn rank_agent(&self, round: &Round, agent: &Agent) -> Rank {
        if self.is_link() { Rank::unanswered::<Self>() } else { defaults::rank_agent(round, agent) }
    }

    /// The role's place among its siblings. Asked again after each offer within the role.
    fn rank_role(&self, round: &Round, role: &Role) -> Rank {
        if self.is_link() { Rank::unanswered::<Self>() } else { defaults::rank_role(round, role) }
    }

    /// The framework's place in its role. Asked again after each offer to it.
    fn rank_framework(&self, round: &Round, framework: &Framework) -> Rank {
        if self.is_link() {
            Rank::unanswered::<Self>()
        } else {
            defaults::rank_framework(round, framework)
        }
    }

    /// How much the framework wants this agent. Its offers reach it best first, and
    /// [`rank_agent`](Self::rank_agent) breaks ties.
    ///
    /// Without classes, this is asked about every agent before each offer.
    fn rank_placement(&self, _round: &Round, _framework: &Framework, _agent: &Agent) -> Rank {
        Rank::unanswered::<Self>()
    }

    /// Frameworks of one class want the same agents, so only one of them is asked about, once in
    /// each stage. Give none where the order changes with each offer.
    fn framework_class(&self, _round: &Round, _framework: &Framework) -> Option<Class> {
        None
    }

    /// Every framework wants agents of one class equally, so only one of them is asked about.
    fn agent_class(&self, _round: &Round, _agent: &Agent) -> Option<Class> {
        None
    }

    /// Whether to take work back for a framework that wants offers. It is asked at the end of a full
    /// round. In a chain, the first link to claim anything is heard.
    fn claim(&self, _round: &Round, _framework: &Framework) -> Claim {
        Claim::unanswered::<Self>()
    }

    /// How soon to take this task for `claimant`, in at most five numbers. `None` spares it, whatever
    /// other links say. The master takes no more than the claim needs, lowest rank first.
    fn rank_victim(&self, _round: &Round, _claimant: &Framework, _task: &Task) -> Option<Rank> {
        Some(Rank::unanswered::<Self>())
    }

    /// Gives the next round's [`State`](crate::State). It is called once, when the plan is complete,
    /// and only if the policy has a `State` among its fields.
    fn remember(&self, _round: &Round, _plan: &Plan) -> NextState {
        NextState::unchanged()
    }

    /// Refuses settings that make no sense. The operator sees the message, and nothing is
    /// activated. It is also the place to say what the settings [`expect`](crate::expect) of the
    /// cluster.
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
