//! The names of roles.

use crate::refusal::ensure;

/// Each level of a role is a node of the allocator's tree, so a name must be bounded.
const MAX_BYTES: usize = 255;
const MAX_DEPTH: usize = 16;

/// Says what is wrong with the name of a role, in the words of Mesos.
pub fn validate(role: &str) -> Result<(), String> {
    if role == "*" {
        return Ok(());
    }
    ensure!(!role.is_empty(), "Role names cannot be the empty string");
    check_length(role)?;
    let shown = role.escape_debug();
    ensure!(!role.starts_with('/'), "Role '{shown}' cannot start with a slash");
    ensure!(!role.ends_with('/'), "Role '{shown}' cannot end with a slash");
    ensure!(!role.contains("//"), "Role '{shown}' cannot contain two adjacent slashes");
    for part in role.split('/') {
        ensure!(
            !matches!(part, "." | ".." | "*"),
            "Role '{shown}' cannot include '{part}' as a component"
        );
        let invalid = |why| format!("Role component '{}' is invalid {why}", part.escape_debug());
        ensure!(!part.starts_with('-'), "{}", invalid("because it starts with a dash"));
        ensure!(
            !part.contains(|c: char| c == ' ' || c.is_ascii_control()),
            "{}",
            invalid("because it contains backspace or whitespace")
        );
    }
    Ok(())
}

fn check_length(role: &str) -> Result<(), String> {
    ensure!(role.len() <= MAX_BYTES, "Role names cannot be longer than {MAX_BYTES} bytes");
    Ok(())
}

/// Refuses a role that is too long or deep to subscribe to, or to reserve for. Each offer in a role is
/// entered at every level above it.
pub(crate) fn check_size(role: &str) -> Result<(), String> {
    check_length(role)?;
    ensure!(role.split('/').nth(MAX_DEPTH).is_none(), "A role may have at most {MAX_DEPTH} levels");
    Ok(())
}

/// `a/b/c`, `a/b` and `a`.
pub(crate) fn with_ancestors(role: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(role), |role| Some(role.rsplit_once('/')?.0))
}
