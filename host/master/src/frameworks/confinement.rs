//! The roles and users that a framework's principal is confined to.

use std::sync::Arc;

use proffer_allocator::is_within;
use proffer_mesos::v1;

use super::roles_of;
use crate::RefusedCall;
use crate::refusal::ensure;

/// Each call brings it anew, so a change of the credentials binds frameworks that already run.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// It may take these roles and those below them. `None` allows any.
    pub roles: Option<Arc<[String]>>,
    /// Its commands may run as these users. `None` allows any.
    pub users: Option<Arc<[String]>>,
}

impl Confinement {
    /// Checks what a framework subscribes with. An empty user would mean the agent's own.
    pub(crate) fn settle(&self, info: &mut v1::FrameworkInfo) -> Result<(), RefusedCall> {
        if let Some(first) =
            self.users.as_ref().and_then(|it| it.first()).filter(|_| info.user.is_empty())
        {
            info.user.clone_from(first);
        }
        let roles = roles_of(info).try_for_each(|role| self.check_role(role));
        roles.and(self.check_user(&info.user)).map_err(|why| RefusedCall::new(403, why))
    }

    pub(crate) fn check_role(&self, role: &str) -> Result<(), String> {
        let Some(roles) = &self.roles else { return Ok(()) };
        ensure!(
            roles.iter().any(|allowed| is_within(role, allowed)),
            "This principal may not take the role {role:?}: choose among {roles:?} and the roles below them"
        );
        Ok(())
    }

    pub(crate) fn check_user(&self, user: &str) -> Result<(), String> {
        let Some(users) = &self.users else { return Ok(()) };
        ensure!(
            users.iter().any(|allowed| allowed == user),
            "This principal may not run tasks as the user {user:?}: name one of {users:?}"
        );
        Ok(())
    }
}
