//! A fault, with the question that the policy was answering.

use std::fmt;
use std::sync::Arc;

use super::tables::Tables;
use crate::guest::{Fault, Ranked};
use crate::text::printable;
use crate::{AgentKey, Cluster, FrameworkKey};

/// How many characters of a tenant's name a message shows.
const MAX_NAME_SHOWN: usize = 100;

/// A framework or an agent: what a fault can be charged to, and a round can leave out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Subject {
    Framework(FrameworkKey),
    Agent(AgentKey),
}

impl Subject {
    /// `framework` or `agent`.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Framework(_) => "framework",
            Self::Agent(_) => "agent",
        }
    }
}

/// A [`Subject`] with its id and name, which still mean something once its key does not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct NamedSubject {
    pub subject: Subject,
    pub id: String,
    pub name: String,
}

impl Cluster {
    /// `None` if it has left.
    pub fn name_of(&self, subject: Subject) -> Option<NamedSubject> {
        let (id, name) = match subject {
            Subject::Framework(key) => {
                self.members_of(key).next().map(|member| (&**member.id, member.name))?
            }
            Subject::Agent(key) => self.find_agent(key).map(|agent| (agent.id(), agent.name()))?,
        };
        Some(NamedSubject { subject, id: id.into(), name: name.into() })
    }
}

/// As `framework spark (ID)`.
impl fmt::Display for NamedSubject {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = self.subject.kind();
        write!(f, "{kind} {:.MAX_NAME_SHOWN$} ({})", printable(&self.name), printable(&self.id))
    }
}

/// Where in a policy a round can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Hook {
    /// The start of a round, where a policy reads its settings.
    Begin,
    Rank(Ranked),
    Filter,
    Remember,
}

impl Hook {
    /// As the SDK calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Begin => "begin",
            Self::Rank(Ranked::Agents) => "rank_agent",
            Self::Rank(Ranked::Roles) => "rank_role",
            Self::Rank(Ranked::Frameworks) => "rank_framework",
            Self::Rank(Ranked::Placements) => "rank_placement",
            Self::Rank(Ranked::AgentClasses) => "agent_class",
            Self::Rank(Ranked::FrameworkClasses) => "framework_class",
            Self::Rank(Ranked::Claims) => "claim",
            Self::Rank(Ranked::Victims) => "rank_victim",
            Self::Filter => "filter",
            Self::Remember => "remember",
        }
    }
}

/// Why a round has no plan, and as much as is known of where it failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct RoundFault {
    pub cause: Fault,
    /// The position and the name of the link that failed, in a chain of several.
    pub link: Option<(usize, Arc<str>)>,
    pub hook: Option<Hook>,
    pub framework: Option<Box<NamedSubject>>,
    pub agent: Option<Box<NamedSubject>>,
    pub role: Option<Arc<str>>,
    /// What the policy had used.
    pub fuel: u64,
    /// The number of the call, if that was about several items and any of them may be the cause.
    pub(super) batch: Option<u64>,
}

impl From<Fault> for RoundFault {
    fn from(cause: Fault) -> Self {
        let (link, hook, framework, agent, role, fuel, batch) = Default::default();
        Self { cause, link, hook, framework, agent, role, fuel, batch }
    }
}

impl std::error::Error for RoundFault {}

impl fmt::Display for RoundFault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.link.iter().try_for_each(|(_, name)| write!(f, "link {name}: "))?;
        write!(f, "{}", self.cause)?;
        let Some(hook) = self.hook.filter(|hook| *hook != Hook::Begin) else { return Ok(()) };
        write!(f, " (in {}", hook.name())?;
        match (&self.framework, &self.role, &self.agent) {
            (Some(framework), _, Some(agent)) => write!(f, ", for {framework} on {agent})"),
            (Some(only), _, None) | (None, _, Some(only)) => write!(f, ", for {only})"),
            (None, Some(role), None) => write!(f, ", for role {})", printable(role)),
            (None, None, None) => f.write_str(")"),
        }
    }
}

/// The question at which a round failed, by positions in its tables.
#[derive(Clone, Copy, Default)]
pub(super) struct Question {
    pub hook: Option<Hook>,
    /// Which item of the call's list, if that is known.
    pub position: Option<usize>,
    pub member: Option<u32>,
    pub agent: Option<u32>,
    pub node: Option<u32>,
}

impl Question {
    pub fn of(hook: Hook, position: Option<usize>) -> Self {
        Self { hook: Some(hook), position, ..Self::default() }
    }

    /// `placing` is the member that any placement is for.
    pub fn of_rank(what: Ranked, items: &[u32], position: Option<usize>, placing: u32) -> Self {
        let (mut question, item) =
            (Self::of(Hook::Rank(what), position), position.map(|it| items[it]));
        question.member = matches!(what, Ranked::Placements | Ranked::Victims).then_some(placing);
        *match what {
            Ranked::Agents | Ranked::AgentClasses | Ranked::Placements => &mut question.agent,
            Ranked::Roles => &mut question.node,
            Ranked::Victims => return question,
            Ranked::Frameworks | Ranked::FrameworkClasses | Ranked::Claims => &mut question.member,
        } = item;
        question
    }
}

impl Tables<'_> {
    #[cold]
    pub(super) fn locate(&self, cause: Fault, cluster: &Cluster) -> RoundFault {
        if matches!(cause, Fault::Host(_) | Fault::Cancelled) {
            return cause.into();
        }
        let Question { hook, position, member, agent, node } = self.failed;
        let member = member.map(|member| &self.members[member as usize]);
        let agent = agent.map(|agent| Subject::Agent(self.agents[agent as usize].key));
        let named = |subject: Option<Subject>| Some(cluster.name_of(subject?)?.into());
        let node = node.or(member.map(|member| member.node));
        RoundFault {
            cause,
            link: self.name_in_chain(self.asked).map(|name| (self.asked, name)),
            hook,
            framework: named(member.map(|member| Subject::Framework(member.framework))),
            agent: named(agent),
            role: node.map(|node| self.nodes[node as usize].role.path().clone()),
            fuel: self.arena.fuel_used(),
            batch: (matches!(hook, Some(Hook::Rank(_) | Hook::Filter)) && position.is_none())
                .then_some(self.calls),
        }
    }
}
