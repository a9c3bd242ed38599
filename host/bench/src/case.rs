use std::fmt;

/// What the cluster looks like when a round starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Case {
    /// Idle agents, and every framework in one role.
    OneRole,
    /// Idle agents, and a role for each framework.
    RoleEach,
    /// Every framework holds an hour's filter on every agent, so nothing is offered.
    Declined,
    /// A role each, and every other role is guaranteed its even share of cpus and memory.
    Quota,
    /// The first 99 frameworks declare a minimum that no agent meets. They get nothing, so `drf`
    /// keeps them first, and one candidate in 100 passes.
    Selective,
    /// Every agent is full until one task ends. The round covers that agent alone.
    FreedAgent,
    /// Like one-role, but each agent has one of 3 values of `zone` and one of 10 of `type`, and each
    /// framework prefers a type in its label `affinity.prefer`.
    Labelled,
}

impl Case {
    /// Every case.
    pub const ALL: [Self; 7] = [
        Self::OneRole,
        Self::RoleEach,
        Self::Declined,
        Self::Quota,
        Self::Selective,
        Self::FreedAgent,
        Self::Labelled,
    ];

    /// As it is typed.
    pub fn name(self) -> &'static str {
        match self {
            Self::OneRole => "one-role",
            Self::RoleEach => "role-each",
            Self::Declined => "declined",
            Self::Quota => "quota",
            Self::Selective => "selective",
            Self::FreedAgent => "freed-agent",
            Self::Labelled => "labelled",
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
