//! Turns a launch into a sandbox, a user, an environment and a command line.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use nix::unistd::{Uid, User};
use proffer_access::LocalUser;
use proffer_mesos::duration;
use proffer_mesos::v1::{self, environment::variable};

use super::cache::Cache;
use super::{MARKER, Spec, Supervisors, Uri};
use crate::Config;
use crate::disk::WorkDir;
use crate::state::{Kind, Launch};

/// All that a command inherits of the agent's environment, which may hold secrets.
const INHERITED: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What is the same for every command on this agent.
pub struct Host {
    pub config: Config,
    pub work_dir: WorkDir,
    pub supervisors: Supervisors,
    /// Where the master and frameworks reach the agent.
    pub address: SocketAddr,
    /// Where executors do.
    pub executor_address: SocketAddr,
}

impl Host {
    /// Makes the sandbox of `launch`, and says how to run its command there.
    pub fn prepare(&self, launch: &Launch, agent: &v1::AgentId) -> io::Result<Spec> {
        let Launch { executor, command, .. } = launch;
        let user = find_user(&self.config, command, &executor.framework)?;
        let volumes = executor.info.resources.iter().chain(&launch.resources);
        self.work_dir.check_volumes(volumes, user.as_ref(), &executor.framework)?;
        let sandbox = self.work_dir.make_sandbox(launch, user.as_ref())?;
        let (program, arguments) = match command.value() {
            "" => return Err(io::Error::other("the command is empty")),
            script if command.shell() => ("/bin/sh", ["sh", "-c", script].map(Into::into).into()),
            program => (program, command.arguments.clone()),
        };
        let mut environment = self.base_environment(user.as_ref());
        let directory = sandbox.display().to_string();
        let variables = [("MESOS_SANDBOX", directory.clone()), ("MESOS_DIRECTORY", directory)];
        let variables = variables.into_iter().chain(self.mesos_variables(launch, agent));
        environment.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        environment.extend(command.environment.iter().flat_map(|e| &e.variables).map(entry));
        if executor.kind() != Kind::Custom {
            let role = launch.resources.iter().find_map(|it| it.allocation_info.as_ref());
            let role = role.map_or("*", |info| info.role());
            environment.insert("MESOS_ALLOCATION_ROLE".to_owned(), role.to_owned());
        }
        environment.insert(MARKER.to_owned(), launch.process.clone());
        let checkpoints = executor.framework.checkpoint();
        let limit = self.config.fetcher_cache_bytes;
        let is_cached = limit > 0 && command.uris.iter().any(|uri| uri.cache());
        let directory = is_cached.then(|| self.work_dir.make_cache(user.as_ref())).transpose()?;
        Ok(Spec {
            sandbox,
            cache: directory.map(|directory| Cache { directory, limit }),
            user: user.map(|user| user.name),
            uris: command.uris.iter().map(uri).collect(),
            program: program.to_owned(),
            arguments,
            environment,
            // For Mesos, zero is no limit.
            time_limit: launch.time_limit.filter(|limit| !limit.is_zero()),
            patience: if checkpoints { self.config.recovery_timeout } else { Duration::ZERO },
            grace: launch.grace,
            report_file: self.supervisors.report_file(&launch.process),
        })
    }

    fn base_environment(&self, other_user: Option<&User>) -> BTreeMap<String, String> {
        let inherit = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        let mut environment = BTreeMap::from([("PATH".to_owned(), DEFAULT_PATH.to_owned())]);
        environment.extend(INHERITED.into_iter().filter_map(inherit));
        if let Some(user) = other_user.cloned().or_else(|| User::from_uid(Uid::effective()).ok()?) {
            environment.insert("HOME".to_owned(), user.dir.display().to_string());
            environment.insert("LOGNAME".to_owned(), user.name.clone());
            environment.insert("USER".to_owned(), user.name);
        }
        let ip = Some(self.config.address.ip()).filter(|ip| !ip.is_unspecified());
        environment.extend(ip.map(|ip| ("LIBPROCESS_IP".to_owned(), ip.to_string())));
        environment.extend(self.config.environment.clone());
        environment
    }

    fn mesos_variables(&self, launch: &Launch, agent: &v1::AgentId) -> Vec<(&str, String)> {
        let executor = &launch.executor;
        let mut variables = vec![
            ("MESOS_FRAMEWORK_ID", executor.framework_id.to_string()),
            ("MESOS_EXECUTOR_ID", executor.info.executor_id.to_string()),
            ("MESOS_SLAVE_ID", agent.to_string()),
            ("MESOS_SLAVE_PID", format!("slave(1)@{}", self.address)),
            ("MESOS_AGENT_ENDPOINT", self.executor_address.to_string()),
            ("MESOS_CHECKPOINT", u8::from(executor.framework.checkpoint()).to_string()),
            ("MESOS_HTTP_COMMAND_EXECUTOR", "0".to_owned()),
            ("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", duration::format(launch.grace)),
            ("MESOS_RECOVERY_TIMEOUT", duration::format(self.config.recovery_timeout)),
            ("MESOS_SUBSCRIPTION_BACKOFF_MAX", "2secs".to_owned()),
            ("LIBPROCESS_PORT", "0".to_owned()),
        ];
        if executor.kind() == Kind::Group {
            variables.push(("MESOS_CONTAINER_IP", self.address.ip().to_string()));
        }
        variables
    }
}

/// The user that a command must run as, unless that is the agent's own.
pub fn find_user(
    config: &Config,
    command: &v1::CommandInfo,
    framework: &v1::FrameworkInfo,
) -> io::Result<Option<User>> {
    let mut name = command.user.as_deref().unwrap_or(&framework.user);
    if let Some(owner) = framework.local_owner.as_ref().filter(|owner| !owner.is_root()) {
        let own = LocalUser::current().name();
        check_runs_as_owner(config.switch_user, name, owner, &own).map_err(io::Error::other)?;
        // The owner may have only a number, which no lookup would find.
        name = if owner.name == own { "" } else { &owner.name };
    }
    if framework.is_confined_to_users()
        && !config.switch_user
        && name != LocalUser::current().name()
    {
        return Err(io::Error::other(format!(
            "its principal is confined to the user {name:?}, and this agent has --no-switch-user"
        )));
    }
    if !config.switch_user || name.is_empty() {
        return Ok(None);
    }
    let cure = "name another user, or start the agent with --no-switch-user";
    match User::from_name(name)? {
        Some(user) if user.uid == Uid::effective() => Ok(None),
        Some(user) if Uid::effective().is_root() => Ok(Some(user)),
        Some(_) => Err(format!("only an agent that runs as root can become {name:?}: {cure}")),
        None => Err(format!("there is no user {name:?} on this agent: {cure}")),
    }
    .map_err(io::Error::other)
}

/// A local user's command runs as that user or not at all, whatever leads to another.
fn check_runs_as_owner(
    switch_user: bool,
    named: &str,
    owner: &v1::LocalOwner,
    agents_user: &str,
) -> Result<(), String> {
    if switch_user && !named.is_empty() && named != owner.name {
        Err(owner.refusal_to_run_as(named))
    } else if !switch_user && agents_user != owner.name {
        Err(format!(
            "the user {:?} may run tasks only as itself, and this agent runs all as \
             {agents_user:?}: start it as root without --no-switch-user, or the master with \
             --credentials",
            owner.name
        ))
    } else {
        Ok(())
    }
}

fn entry(variable: &v1::environment::Variable) -> (String, String) {
    let secret = variable.secret.as_ref().and_then(|secret| secret.value.as_ref());
    let value = match secret.filter(|_| variable.r#type() == variable::Type::Secret) {
        Some(secret) => String::from_utf8_lossy(&secret.data).into_owned(),
        None => variable.value().to_owned(),
    };
    (variable.name.clone(), value)
}

fn uri(uri: &v1::command_info::Uri) -> Uri {
    Uri {
        value: uri.value.trim().to_owned(),
        executable: uri.executable(),
        extract: uri.extract(),
        cache: uri.cache(),
        output_file: uri.output_file.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_users_command_passes_only_where_it_would_run_as_that_user() {
        let ann = v1::LocalOwner { uid: 1000, name: "ann".into(), is_operator: true };
        for (switch_user, named, agents_user, passes) in [
            (true, "ann", "root", true),
            (true, "", "root", true),
            (true, "root", "root", false),
            (false, "ann", "root", false),
            (false, "root", "ann", true),
        ] {
            let checked = check_runs_as_owner(switch_user, named, &ann, agents_user);
            assert_eq!(checked.is_ok(), passes, "{switch_user} {named:?} {agents_user}");
        }
    }
}
