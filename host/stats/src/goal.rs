//! What a user wants more or less of, as they type it.

use std::fmt;

use crate::Better;

/// The metrics whose names go on with an attribute, which may hold a dot.
const WITH_ATTRIBUTE: [&str; 2] = ["share_on:", "skew:"];

/// A metric, perhaps of one role or framework: `[min:|max:][[role:|framework:]NAME.]METRIC`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goal {
    /// Absent for the whole cluster.
    pub scope: Option<Scope>,
    /// Such as `wait_seconds` or `share_on:type=spot`.
    pub metric: String,
    /// Set if the user has said which way is better.
    pub better: Option<Better>,
}

/// Some of the frameworks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Scope {
    Role(String),
    Framework(String),
    /// Whichever of the two has this name.
    Either(String),
}

impl Goal {
    /// Whether the metric and the scope exist is for the caller to say.
    pub fn parse(text: &str) -> Self {
        let text = text.trim();
        let (better, text) = match text.split_once(':') {
            Some(("min", rest)) => (Some(Better::Lower), rest),
            Some(("max", rest)) => (Some(Better::Higher), rest),
            _ => (None, text),
        };
        let attribute = WITH_ATTRIBUTE.iter().filter_map(|it| text.find(it)).min();
        let dot = text[..attribute.unwrap_or(text.len())].rfind('.');
        let scope = dot.map(|dot| match text[..dot].split_once(':') {
            Some(("role", name)) => Scope::Role(name.into()),
            Some(("framework", name)) => Scope::Framework(name.into()),
            _ => Scope::Either(text[..dot].into()),
        });
        let metric = match &text[dot.map_or(0, |dot| dot + 1)..] {
            "skew" => "skew:zone",
            metric => metric,
        };
        Self { scope, metric: metric.into(), better }
    }

    /// The attribute and its value, if the metric is `share_on:KEY=VALUE`.
    pub fn share_on(&self) -> Option<(&str, &str)> {
        self.metric.strip_prefix("share_on:")?.split_once('=')
    }

    /// The attribute, if the metric is `skew:KEY`.
    pub fn skew(&self) -> Option<&str> {
        self.metric.strip_prefix("skew:")
    }

    /// The metric with its scope, as results name it.
    pub fn name(&self) -> String {
        match &self.scope {
            None => self.metric.clone(),
            Some(Scope::Role(name)) => format!("role:{name}.{}", self.metric),
            Some(Scope::Framework(name)) => format!("framework:{name}.{}", self.metric),
            Some(Scope::Either(name)) => format!("{name}.{}", self.metric),
        }
    }
}

impl Scope {
    /// Of the role or the framework.
    pub fn name(&self) -> &str {
        let (Self::Role(name) | Self::Framework(name) | Self::Either(name)) = self;
        name
    }
}

/// As [`Goal::parse`] reads it.
impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.better {
            None => f.write_str(&self.name()),
            Some(Better::Lower) => write!(f, "min:{}", self.name()),
            Some(Better::Higher) => write!(f, "max:{}", self.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_may_hold_dots() {
        for (text, scope, metric) in [
            ("wait_seconds", None, "wait_seconds"),
            ("eng/web.wait_seconds", Some("eng/web"), "wait_seconds"),
            ("framework:job.7.cost", Some("job.7"), "cost"),
            ("min:a.b.share_on:type=m5.large", Some("a.b"), "share_on:type=m5.large"),
            ("skew:topology.zone", None, "skew:topology.zone"),
        ] {
            let goal = Goal::parse(text);
            assert_eq!((goal.scope.as_ref().map(Scope::name), &*goal.metric), (scope, metric));
            assert_eq!(goal.to_string(), text);
        }
    }
}
