//! Passes a policy's claims on to the master if it may preempt, and keeps them to be shown.

use proffer_allocator::guest::Ranked;
use proffer_allocator::preemption::{Claim, Claims};
use proffer_allocator::{Cluster, Plan, RoundInput, Subject};
use proffer_master::Master;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Rollout, Time};

/// How many proposals of a policy are kept, and how many victims each names.
const MAX_SHOWN: usize = 10;

/// Room that a policy wanted made for a framework.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// When it was last made, in seconds since the epoch.
    pub at: f64,
    /// The name of the framework that waits.
    pub framework: String,
    /// Its id.
    pub framework_id: String,
    /// The first few, each as `ID of FRAMEWORK on AGENT`.
    pub victims: Vec<String>,
    /// How many there are in all.
    pub victim_count: usize,
    /// Whether the master has acted on it.
    pub is_granted: bool,
    /// Why the master would not, even with `--allow-preemption`.
    pub refusal: Option<String>,
}

/// What a policy has shown of its claims.
#[derive(Clone, Debug, Default)]
pub struct Claiming {
    /// The latest, oldest first.
    pub proposals: Vec<Proposal>,
    /// Set once every link has said that it never claims.
    abstains: bool,
    needs_running: bool,
}

/// What one plan has shown.
pub(crate) struct Claimed {
    pub claims: Claims,
    proposals: Vec<Proposal>,
    abstains: bool,
    had_running: bool,
}

impl Claimed {
    /// `None` if the round asked for no claims.
    pub fn take(input: &RoundInput, plan: &mut Plan) -> Option<Self> {
        let had_running = input.preemptable.as_ref()?.running.is_some();
        let claims = std::mem::take(&mut plan.claims);
        let granted = claims
            .granted
            .chunk_by(|a, b| a.framework == b.framework)
            .map(|all| (all[0].framework, all, None));
        let refused = claims
            .refused
            .iter()
            .map(|(framework, why)| (*framework, &[][..], Some(why.to_string())));
        let proposals = granted.chain(refused).map(|(framework, claims, refusal)| {
            let (framework, framework_id) = names(&input.cluster, Subject::Framework(framework));
            let victims = claims.iter().flat_map(|claim: &Claim| &claim.victims);
            let shown = victims.clone().take(MAX_SHOWN).map(|it| {
                let [framework, agent] =
                    [Subject::Framework(it.framework), Subject::Agent(it.agent)]
                        .map(|it| names(&input.cluster, it).0);
                format!("{} of {framework} on {agent}", it.id)
            });
            Proposal {
                at: input.now.as_secs_f64(),
                framework,
                framework_id,
                victims: shown.collect(),
                victim_count: victims.count(),
                is_granted: false,
                refusal,
            }
        });
        let abstains = plan.links.iter().all(|link| !link.may_answer(Ranked::Claims));
        Some(Self { proposals: proposals.collect(), claims, abstains, had_running })
    }
}

fn names(cluster: &Cluster, subject: Subject) -> (String, String) {
    cluster.name_of(subject).map(|it| (format!("{:.200}", it.name), it.id)).unwrap_or_default()
}

impl Claiming {
    /// Says whether the round must be planned again, with the running tasks listed.
    pub(crate) fn add(&mut self, claimed: Claimed) -> bool {
        (self.abstains, self.needs_running) = (claimed.abstains, claimed.claims.needs_running);
        for new in claimed.proposals {
            // One that is not granted comes again in every round.
            self.proposals.retain(|old| old.is_granted || old.framework_id != new.framework_id);
            self.proposals.push(new);
        }
        self.proposals.drain(..self.proposals.len().saturating_sub(MAX_SHOWN));
        self.needs_running && !claimed.had_running
    }
}

impl Rollout {
    /// Has a full round ask for claims, unless no policy makes any.
    pub(crate) fn ask_for_claims(&self, input: &mut RoundInput, master: &Master) {
        let all = [Some(&self.turn.claiming), self.state.shadow.as_ref().map(|it| &it.claiming)];
        let claiming = || all.into_iter().flatten().filter(|it| !it.abstains);
        let cluster = &input.cluster;
        if input.agents.is_none()
            && claiming().next().is_some()
            && cluster.anyone_wants_offers()
            && !cluster.used().is_empty()
        {
            input.preemptable =
                master.preemptable(claiming().any(|it| it.needs_running), input.now);
        }
    }

    pub(crate) fn act_on_claims(&mut self, mut claimed: Claimed, master: &mut Master, now: Time) {
        let each = claimed.claims.granted.chunk_by(|a, b| a.framework == b.framework);
        for (claims, proposal) in
            each.zip(&mut claimed.proposals).filter(|_| self.turn.policy.allow_preemption)
        {
            proposal.is_granted = master.preempt(claims, now);
        }
        self.round_is_due |= self.turn.claiming.add(claimed);
    }
}
