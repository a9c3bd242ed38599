//! Policies that decide together, as an operator types them and as they are admitted.

use std::sync::Arc;

use proffer_allocator::guest::{Chain, Fault, Link, MAX_LINKS, Module, sanitize_guest_text};

use crate::settings::{find, outside_brackets};
use crate::{AdmissionError, Compiled, Growth, SandboxedPolicy, Setting, Settings, Trial, trial};

/// One link or more, each ready to decide. Cheap to clone.
#[derive(Clone, Debug)]
pub struct SandboxedChain(Chain<Arc<SandboxedPolicy>>);

/// Cuts `NAME:KEY=VALUE,...+NAME:...` into its links.
///
/// A path may hold `+` and `:`, and a value may hold `+`. So a name is the longest that `is_policy`
/// knows, and settings end only at a `+` that such a name follows.
pub fn parse_chain(
    text: &str,
    is_policy: impl Fn(&str) -> bool,
) -> Result<Vec<(&str, Settings)>, AdmissionError> {
    let ends = |text: &str| {
        let marks = text.match_indices([':', '+']).map(|(at, _)| at).take(4 * MAX_LINKS);
        Vec::from_iter(marks.chain([text.len()]))
    };
    let known =
        |text: &str| ends(text).into_iter().rev().find(|end| is_policy(text[..*end].trim()));
    let (mut links, mut rest) = (Vec::new(), Some(text));
    while let Some(link) = rest {
        let (name, mut after) = link.split_at(known(link).unwrap_or_else(|| ends(link)[0]));
        let mut settings = "";
        if let Some(list) = after.strip_prefix(':') {
            let mut signs = outside_brackets(list, '+').take(4 * MAX_LINKS);
            let end = signs.find(|at| known(&list[at + 1..]).is_some());
            (settings, after) = list.split_at(end.unwrap_or(list.len()));
        }
        if name.trim().is_empty() {
            let cure = "write a policy's name on each side of a `+`, as in backoff+pack";
            return Err(AdmissionError::MalformedChain(format!("a name is missing: {cure}")));
        } else if links.len() == MAX_LINKS {
            return Err(AdmissionError::MalformedChain(format!(
                "a chain has at most {MAX_LINKS} links"
            )));
        }
        links.push((name.trim(), Settings::from_list(settings)?));
        rest = after.strip_prefix('+');
    }
    Ok(links)
}

impl SandboxedChain {
    /// Checks each link's settings, and plays the trial rounds.
    ///
    /// `set` overrides them. A key there is `LINK.KEY`, with a link's name or its position from 1,
    /// or a plain `KEY` that only one link has.
    pub fn admit(
        mut links: Vec<(Compiled, Settings)>,
        set: &Settings,
    ) -> Result<Self, AdmissionError> {
        // Digits sort first, so a setting by position yields to the same one by name.
        for (key, value) in set.iter() {
            let (link, key) = owner(&links, key)?;
            links[link].1.insert(key, value.clone());
        }
        let links = links.iter().map(|(compiled, settings)| compiled.configure(settings));
        let chain = Self::of(links.collect::<Result<Vec<_>, _>>()?);
        chain.trial().map(|_| chain)
    }

    /// Links that were admitted before. There must be at least one.
    pub fn of(links: impl IntoIterator<Item = SandboxedPolicy>) -> Self {
        Self(Chain(links.into_iter().map(Arc::new).collect()))
    }

    /// In order.
    pub fn links(&self) -> impl ExactSizeIterator<Item = &SandboxedPolicy> {
        self.0.0.iter().map(|link| &**link)
    }

    /// The position of the link that a key is meant for, as in [`Self::admit`], and its setting.
    pub fn find_setting(&self, key: &str) -> Result<(usize, &Setting), AdmissionError> {
        let links = self.links().map(|link| (link.compiled().clone(), Settings::default()));
        let (at, key) = owner(&Vec::from_iter(links), key)?;
        let link = self.0.0[at].compiled();
        Ok((at, find(&link.manifest().name, link.declared().unwrap_or_default(), key)?))
    }

    /// Such as `backoff+pack`.
    pub fn name(&self) -> String {
        Vec::from_iter(self.links().map(|link| link.manifest().name.as_str())).join("+")
    }

    /// Plans a few rounds on a small, varied cluster.
    pub fn trial(&self) -> Result<Trial, AdmissionError> {
        trial::run(self, &self.name())
    }

    /// Plans ever larger clusters, to see how its cost grows.
    pub fn growth(&self) -> Result<Vec<Growth>, AdmissionError> {
        trial::measure_growth(self)
            .map_err(|fault| AdmissionError::of(fault, AdmissionError::Start))
    }

    /// Plays the trial again, asking about one item at a time and in another order, and refuses a
    /// policy whose answers change.
    pub fn check_batching(&self) -> Result<(), AdmissionError> {
        trial::check_batching(self, &self.name())
    }
}

impl Module for SandboxedChain {
    fn instantiate(&self) -> Result<Vec<Link<'_>>, Fault> {
        self.0.instantiate()
    }
}

/// The link that a key is meant for, and the key without any prefix.
fn owner<'k>(
    links: &[(Compiled, Settings)],
    key: &'k str,
) -> Result<(usize, &'k str), AdmissionError> {
    let name = |link: usize| links[link].0.manifest().name.as_str();
    let declares = |link: &usize| {
        links[*link].0.declared().is_none_or(|all| all.iter().any(|setting| setting.name == key))
    };
    let (prefix, rest) = key.split_once('.').unwrap_or(("", key));
    let is_named = |link: &usize| name(*link) == prefix || (link + 1).to_string() == prefix;
    let (owners, bare) = match Vec::from_iter((0..links.len()).filter(is_named)) {
        _ if links.len() == 1 && declares(&0) => (vec![0], key),
        named if !named.is_empty() => (named, rest),
        _ => ((0..links.len()).filter(declares).collect(), key),
    };
    let shown = sanitize_guest_text(bare.as_bytes());
    Err(AdmissionError::MalformedSettings(match owners[..] {
        [link] => return Ok((link, bare)),
        [] if links.len() == 1 => return Ok((0, key)),
        [] => format!(
            "no link has the setting `{shown}`: `proffer policy check` lists those of each link"
        ),
        [first, second, ..] if name(first) == name(second) => {
            format!(
                "several links are named {}: give a position, as in {}.{shown}",
                name(first),
                first + 1
            )
        }
        [first, ..] => {
            format!("several links have `{shown}`: name one, as in {}.{shown}", name(first))
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> Result<Vec<String>, String> {
        let is_policy = |name: &str| ["pack", "backoff", "c++/12:30.wasm"].contains(&name);
        let links = parse_chain(text, is_policy).map_err(|error| error.to_string())?;
        Ok(links
            .iter()
            .map(|(name, settings)| format!("{name} {settings}").trim().into())
            .collect())
    }

    #[test]
    fn a_plus_sign_ends_a_link_unless_it_is_part_of_a_path_or_a_value() {
        for (text, links) in [
            ("pack", &["pack"][..]),
            ("backoff + pakc", &["backoff", "pakc"]),
            (
                "backoff:step=1e+3,to=a+b+pack:by=cpus",
                &["backoff step=1e+3,to=a+b", "pack by=cpus"],
            ),
            (r#"p:names=["a+pack"],m=x:2"#, &[r#"p m=x:2,names=["a+pack"]"#]),
            ("c++/12:30.wasm:a=1+c++/12:30.wasm", &["c++/12:30.wasm a=1", "c++/12:30.wasm"]),
        ] {
            assert_eq!(parts(text).unwrap(), links, "{text}");
        }
        assert!(parts("pack+").unwrap_err().contains("a name is missing"));
        assert!(parts(&["pack"; 9].join("+")).unwrap_err().contains("at most 8 links"));
    }
}
