//! Finds the one framework, agent or task that an operator means.

use proffer_allocator::text::printable;

use crate::RefusedCall;

/// How many names or ids a refusal lists.
const IN_A_HINT: usize = 10;

/// Something that may be meant.
pub struct Named<'a, T> {
    /// What is given back.
    pub item: T,
    /// Its id.
    pub id: &'a str,
    /// Its name, which others may share.
    pub name: &'a str,
    /// False for one that has ended or left.
    pub is_current: bool,
}

/// How well something matches, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Id,
    Name,
    Part,
}

impl<T> Named<'_, T> {
    fn matches(&self, typed: &str) -> Option<Match> {
        let ends_id = ends(self.id, typed);
        match typed {
            "" => None,
            _ if self.id == typed => Some(Match::Id),
            _ if self.name == typed => Some(Match::Name),
            _ if ends_id || self.id.starts_with(typed) || self.name.starts_with(typed) => {
                Some(Match::Part)
            }
            _ => None,
        }
    }
}

/// The ids of frameworks and agents differ only at their end.
fn ends(id: &str, typed: &str) -> bool {
    id.strip_suffix(typed).is_some_and(|start| start.ends_with('-'))
}

/// For what cannot be undone. Once `web` has gone, the same command must not find `web-2`.
pub fn require_whole(typed: &str, id: &str, name: &str) -> Result<(), RefusedCall> {
    if typed == id || typed == name || ends(id, typed) || typed.starts_with(&format!("{name}:")) {
        return Ok(());
    }
    let [typed, name] = [typed, name].map(printable);
    let text = format!(
        "\"{typed:.200}\" is only the start of {name:.200} ({id}): give its whole name or id, since this ends its tasks"
    );
    Err(RefusedCall::new(409, text))
}

/// Goes by id, then by name, then by the start of either or the last part of an id. Of equal matches,
/// one that is current wins. A whole name that has ended is never taken for the start of another.
pub fn find<'a, T>(
    noun: &str,
    typed: &str,
    all: impl IntoIterator<Item = Named<'a, T>>,
) -> Result<T, RefusedCall> {
    let (mut best, mut found, mut others) = (None, Vec::new(), Vec::new());
    for named in all {
        let Some(rank) = named.matches(typed).map(|it| (it, !named.is_current)) else {
            if named.is_current && others.len() < IN_A_HINT && !others.contains(&named.name) {
                others.push(named.name);
            }
            continue;
        };
        if best.is_none_or(|best| rank < best) {
            (best, found) = (Some(rank), Vec::new());
        }
        if best == Some(rank) {
            found.push(named);
        }
    }
    let list = |texts: &mut dyn Iterator<Item = &str>| {
        Vec::from_iter(texts.take(IN_A_HINT).map(|it| format!("{:.80}", printable(it)))).join(", ")
    };
    let (count, typed) = (found.len(), printable(typed));
    let Some((how, _)) = best else {
        let hint = match others[..] {
            [] => "there are none".into(),
            _ => format!("those here include {}", list(&mut others.into_iter())),
        };
        let name = if noun == "agent" { "host name" } else { "name" };
        let text = format!("no {noun} has the id or {name} \"{typed:.200}\": {hint}");
        return Err(RefusedCall::new(404, text));
    };
    let ids = list(&mut found.iter().map(|it| it.id));
    let problem = match how {
        _ if count == 1 => return Ok(found.remove(0).item),
        Match::Id => format!("have the id \"{typed}\": say which framework's"),
        Match::Name => format!("are named \"{typed}\": give an id, such as {ids}"),
        Match::Part => format!("match \"{typed}\": give more, as in {ids}"),
    };
    Err(RefusedCall::new(409, format!("{count} {noun}s {problem}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_match_must_be_the_only_one() {
        let all = [
            ("m-0001", "web", false),
            ("m-0002", "web-2", true),
            ("m-0003", "etl", false),
            ("m-0004", "etl", true),
            ("m-0005", "m-0004", true),
            ("m-0006", "twin", true),
            ("m-0007", "twin", true),
        ];
        let meant = |typed| {
            let all = all.map(|(id, name, is_current)| Named { item: id, id, name, is_current });
            find("framework", typed, all).map_err(|refusal| refusal.status)
        };
        for (typed, id) in [
            ("web", Ok("m-0001")),
            ("we", Ok("m-0002")),
            ("etl", Ok("m-0004")),
            ("m-0004", Ok("m-0004")),
            ("0006", Ok("m-0006")),
            ("6", Err(404)),
            ("", Err(404)),
            ("twin", Err(409)),
            ("m-", Err(409)),
        ] {
            assert_eq!(meant(typed), id, "{typed}");
        }
    }
}
