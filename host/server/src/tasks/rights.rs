//! What a caller may do with a framework's tasks.

use axum::http::StatusCode;
use proffer_access::{Caller, Right};
use proffer_mesos::v1::FrameworkInfo;

use crate::http::json_error::JsonError;

/// Whether the caller is who subscribed the framework.
pub(super) fn owns(caller: &Caller, framework: &FrameworkInfo) -> bool {
    match caller.local_user() {
        Some(user) => framework.local_owner.as_ref().is_some_and(|owner| owner.uid == user.uid),
        None if caller.principal().is_some() => {
            caller.principal() == framework.principal.as_deref()
        }
        None => {
            let is_nobodys = framework.principal.is_none() && framework.local_owner.is_none();
            is_nobodys && caller.require(Right::Framework).is_ok()
        }
    }
}

/// A local user is let through, since only the agent knows whose a sandbox is.
pub(super) fn check_output(caller: &Caller, framework: &FrameworkInfo) -> Result<(), JsonError> {
    if caller.local_user().is_some() || owns(caller, framework) {
        return Ok(());
    } else if caller.tenant().is_some() {
        return Err(foreign(framework, "read the output of"));
    }
    check_every_output(caller)
}

/// For a caller who is no local user.
pub(super) fn check_every_output(caller: &Caller) -> Result<(), JsonError> {
    caller.confined_to()?;
    // Monitors are often let in without a credential, and that should not open every sandbox.
    Ok(caller.require(if caller.principal().is_some() { Right::Read } else { Right::Operate })?)
}

/// A command may hold a secret, as output may.
pub(super) fn may_see_command(caller: &Caller, framework: &FrameworkInfo) -> bool {
    match caller.local_user() {
        Some(user) => user.controls_this_process() || owns(caller, framework),
        None => check_output(caller, framework).is_ok(),
    }
}

/// For a kill or a teardown.
pub(super) fn check_ending(caller: &Caller, framework: &FrameworkInfo) -> Result<(), JsonError> {
    match caller.require(Right::Operate) {
        Ok(()) => Ok(()),
        Err(_) if owns(caller, framework) => Ok(caller.require(Right::Framework)?),
        Err(_) if caller.tenant().is_some() => Err(foreign(framework, "end")),
        Err(denied) => Err(denied.into()),
    }
}

fn foreign(framework: &FrameworkInfo, verb: &str) -> JsonError {
    let text = format!(
        "this principal may {verb} only its own frameworks and tasks, and the framework {:?} is another's",
        framework.name
    );
    JsonError::new(StatusCode::FORBIDDEN, text)
}
