//! A framework's offer constraints: the agents that it wants to hear about.

mod pattern;

pub use pattern::{Pattern, PatternError};

use crate::AgentSpec;

/// Groups of constraints. An agent must meet all of any one group; with no groups, all agents do.
#[derive(Clone, Debug, Default)]
pub struct Constraints(pub Vec<Vec<Constraint>>);

/// A test of one property of an agent.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Constraint {
    pub selector: Selector,
    pub predicate: Predicate,
}

/// The property to test.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Selector {
    Hostname,
    Region,
    Zone,
    /// The first attribute of this name.
    Attribute(String),
}

/// The test. As in Mesos, an attribute that is not text passes all four tests of text.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Predicate {
    Exists,
    NotExists,
    Equals(String),
    NotEquals(String),
    Matches(Pattern),
    NotMatches(Pattern),
}

impl Constraints {
    /// Adds the work that it took to `steps`.
    pub(crate) fn admit(&self, agent: &AgentSpec, steps: &mut u64) -> bool {
        self.0.is_empty()
            || self.0.iter().any(|group| group.iter().all(|it| it.admits(agent, steps)))
    }
}

impl Constraint {
    fn admits(&self, agent: &AgentSpec, steps: &mut u64) -> bool {
        *steps += 1 + agent.attributes.len() as u64 / 4;
        let (value, is_text) = match &self.selector {
            Selector::Hostname => (Some(&agent.name), true),
            Selector::Region => (agent.region.as_ref(), true),
            Selector::Zone => (agent.zone.as_ref(), true),
            Selector::Attribute(name) => {
                let found = agent.attributes.iter().find(|attribute| attribute.name == *name);
                (found.map(|it| &it.value), found.is_none_or(|it| it.is_text))
            }
        };
        match &self.predicate {
            Predicate::Exists => value.is_some(),
            Predicate::NotExists => value.is_none(),
            _ if !is_text => true,
            Predicate::Equals(text) => value == Some(text),
            Predicate::NotEquals(text) => value != Some(text),
            Predicate::Matches(pattern) => value.is_some_and(|value| pattern.matches(value, steps)),
            Predicate::NotMatches(pattern) => {
                value.is_none_or(|value| !pattern.matches(value, steps))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Attribute;

    fn admits(name: &str, predicate: Predicate) -> bool {
        let attribute = |name: &str, value: &str, is_text| Attribute {
            name: name.into(),
            value: value.into(),
            is_text,
        };
        let attributes = vec![attribute("rack", "r12", true), attribute("level", "2", false)];
        Constraints(vec![vec![Constraint {
            selector: Selector::Attribute(name.into()),
            predicate,
        }]])
        .admit(&AgentSpec { attributes, ..Default::default() }, &mut 0)
    }

    #[test]
    fn a_pattern_must_match_the_whole_value() {
        assert!(admits("rack", Predicate::Matches(Pattern::new("x|r[0-9]+").unwrap())));
        assert!(!admits("rack", Predicate::Matches(Pattern::new("r1|2").unwrap())));
        assert!(Pattern::new("a)(b").is_err());
    }

    #[test]
    fn a_number_passes_every_test_of_text_and_a_missing_attribute_only_the_negative_ones() {
        assert!(admits("level", Predicate::Equals("3".into())));
        assert!(admits("level", Predicate::NotEquals("2".into())));
        assert!(!admits("row", Predicate::Equals("a".into())));
        assert!(admits("row", Predicate::NotEquals("a".into())));
    }
}
