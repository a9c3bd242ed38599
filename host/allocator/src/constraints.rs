//! A framework's offer constraints: the agents that it wants to hear about.

use regex::{Regex, RegexBuilder};

use crate::AgentSpec;

const MAX_PATTERN_BYTES: usize = 1024;
const MAX_COMPILED_BYTES: usize = 256 << 10;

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

/// A regular expression that must match a whole value.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

/// Why a pattern is refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PatternError {
    #[error("a regex may be at most {MAX_PATTERN_BYTES} bytes long")]
    TooLong,
    #[error(transparent)]
    Invalid(#[from] regex::Error),
}

impl Pattern {
    /// Compiles a pattern of bounded size.
    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(PatternError::TooLong);
        }
        let compile = |text: &str| RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build();
        // Alone first, or `a)(b` would be made valid by the brackets around it.
        compile(pattern)?;
        Ok(Self(compile(&format!(r"\A(?:{pattern})\z"))?))
    }
}

impl Constraints {
    pub(crate) fn admit(&self, agent: &AgentSpec) -> bool {
        self.0.is_empty() || self.0.iter().any(|group| group.iter().all(|it| it.admits(agent)))
    }
}

impl Constraint {
    fn admits(&self, agent: &AgentSpec) -> bool {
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
            Predicate::Matches(pattern) => value.is_some_and(|value| pattern.0.is_match(value)),
            Predicate::NotMatches(pattern) => value.is_none_or(|value| !pattern.0.is_match(value)),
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
        .admit(&AgentSpec { attributes, ..Default::default() })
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
