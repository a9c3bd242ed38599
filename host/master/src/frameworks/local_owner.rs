//! What a framework may do when a local user, not a principal, has subscribed it.
//!
//! Its tasks run only as that user, unless that is root. The agent has the last word, since only it
//! knows whom a name leads to. The master refuses early what it can tell is wrong.

use proffer_mesos::scheduler::Call;
use proffer_mesos::v1::{self, LocalOwner};

use crate::refusal::ensure;
use crate::{Master, RefusedCall};

impl Master {
    /// Comes before [`Self::handle_call`] where the caller is a local user. Only a framework's owner
    /// and root may make its calls, whoever has learnt its stream's id.
    pub fn check_local_caller(&self, call: &Call, uid: u32) -> Result<(), RefusedCall> {
        match call.framework_id.as_ref().and_then(|id| self.local_owner_of(id)) {
            Some(owner) if uid != owner.uid && uid != 0 => Err(foreign(&owner.name)),
            _ => Ok(()),
        }
    }

    /// Checks a SUBSCRIBE whose `local_owner` is its caller, and settles its owner and its user.
    pub(crate) fn settle_owner(&self, info: &mut v1::FrameworkInfo) -> Result<(), RefusedCall> {
        let Some(caller) = info.local_owner.clone() else { return Ok(()) };
        if let Some(id) = info.id.as_ref().filter(|id| !id.value.is_empty()) {
            let known = self.frameworks.key(id).map(|key| &*self.frameworks[key].info);
            match (self.local_owner_of(id), known) {
                (Some(owner), _) if owner.uid == caller.uid => {}
                // Root stands in for the owner, who stays.
                (Some(owner), _) if caller.is_root() => info.local_owner = Some(owner.clone()),
                (Some(owner), _) => return Err(foreign(&owner.name)),
                (None, _) if caller.is_operator => {}
                // It subscribed while the master did not tell users apart.
                (None, Some(known)) if known.user != caller.name => {
                    return Err(foreign(&known.user));
                }
                (None, None) if !self.awaited.is_empty() => {
                    let text = "Whose framework has this id is not known until the agents have \
                                returned: try again, or subscribe without an id";
                    return Err(RefusedCall::new(503, text));
                }
                (None, _) => {}
            }
        }
        settle_user(info.local_owner.as_ref(), &mut info.user)
            .map_err(|why| RefusedCall::new(403, why))
    }

    /// Of a framework that is on the books, or is stored and has yet to return.
    pub(crate) fn local_owner_of(&self, id: &v1::FrameworkId) -> Option<&LocalOwner> {
        match self.frameworks.key(id) {
            Some(key) => self.frameworks[key].info.local_owner.as_ref(),
            None => self.owners.get(id)?.local_owner.as_ref(),
        }
    }
}

/// An update keeps the owner, and may leave the user empty as the subscription did.
pub(crate) fn carry_over(old: &v1::FrameworkInfo, new: &mut v1::FrameworkInfo) {
    new.local_owner.clone_from(&old.local_owner);
    if new.user.is_empty() && old.local_owner.as_ref().is_some_and(|it| it.name == old.user) {
        new.user.clone_from(&old.user);
    }
}

/// Checks the user that the command of a task or an executor names.
pub(crate) fn settle_command(
    info: &v1::FrameworkInfo,
    command: &mut v1::CommandInfo,
) -> Result<(), String> {
    command.user.as_mut().map_or(Ok(()), |user| settle_user(info.local_owner.as_ref(), user))
}

/// Reservations and volumes outlast their framework, and change what all others are offered.
pub(crate) fn check_may_convert(info: &v1::FrameworkInfo) -> Result<(), String> {
    match &info.local_owner {
        Some(LocalOwner { name, is_operator: false, .. }) => Err(format!(
            "The user {name:?} may not change reservations or volumes: only root and the master's \
             user may. Ask one of them, or start the master with --credentials"
        )),
        _ => Ok(()),
    }
}

/// An empty user would mean the agent's own, so it becomes the owner.
fn settle_user(owner: Option<&LocalOwner>, user: &mut String) -> Result<(), String> {
    let Some(owner) = owner.filter(|owner| !owner.is_root()) else { return Ok(()) };
    if user.is_empty() {
        user.clone_from(&owner.name);
    }
    // The master's user may well have an agent of its own that ignores the name.
    ensure!(owner.is_operator || *user == owner.name, "{}", owner.refusal_to_run_as(user));
    Ok(())
}

fn foreign(user: &str) -> RefusedCall {
    let whose = if user.is_empty() { "another user".into() } else { format!("the user {user:?}") };
    let cure = "act as that user or as root, or subscribe without an id as a new framework";
    RefusedCall::new(403, format!("This framework belongs to {whose}: {cure}"))
}
