//! Turns a launch into a sandbox, a user, an environment and a command line.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{Uid, User};
use proffer_access::LocalUser;
use proffer_mesos::container::VolumeSource;
use proffer_mesos::duration;
use proffer_mesos::v1::{self, environment::variable};

use super::cache::Cache;
use super::checks::{Check, HealthCheck};
use super::enforcer::Terms;
use super::image::{self, Image, Programs};
use super::mounts::{Mount, Source};
use super::{Cgroup, MARKER, Spec, Supervisors, Uri};
use crate::Config;
use crate::disk::WorkDir;
use crate::state::{Executor, Kind, Launch, is_read_only};

/// All that a command inherits of the agent's environment, which may hold secrets.
const INHERITED: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];

pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What is the same for every command on this agent.
pub struct Host {
    pub config: Config,
    pub work_dir: WorkDir,
    pub supervisors: Supervisors,
    /// Where the master and frameworks reach the agent.
    pub address: SocketAddr,
    /// Where executors do.
    pub executor_address: SocketAddr,
    /// The root of the cgroups that the agent makes, if it may make any.
    pub cgroups: Option<Cgroup>,
}

impl Host {
    /// Makes the sandbox of `launch`, and says how to run its command there.
    pub fn prepare(&self, launch: &Launch, agent: &v1::AgentId) -> io::Result<Spec> {
        let Launch { executor, command, .. } = launch;
        let user = find_user(&self.config, command, &executor.framework)?;
        let volumes = executor.info.resources.iter().chain(&launch.resources);
        self.work_dir.check_volumes(volumes, user.as_ref(), &executor.framework)?;
        let sandbox = self.work_dir.make_sandbox(launch, user.as_ref())?;
        let image = launch.container.as_ref().map(|it| self.image(launch, it, user.as_ref()));
        let image = image.transpose()?.flatten();
        if command.value().is_empty() && image.as_ref().is_none_or(|image| image.is_shell) {
            return Err(io::Error::other("the command is empty"));
        }
        let (program, arguments) = command_line(command);
        let (mut environment, directory) = match image {
            Some(_) => (BTreeMap::new(), image::SANDBOX.to_owned()),
            None => (host_environment(user.as_ref()), sandbox.display().to_string()),
        };
        let ip = Some(self.config.address.ip()).filter(|ip| !ip.is_unspecified());
        environment.extend(ip.map(|ip| ("LIBPROCESS_IP".to_owned(), ip.to_string())));
        environment.extend(self.config.environment.clone());
        let own = [("MESOS_SANDBOX", directory.clone()), ("MESOS_DIRECTORY", directory)];
        let own = own.into_iter().chain(self.mesos_variables(launch, agent));
        environment.extend(own.map(|(name, value)| (name.to_owned(), value)));
        environment.extend(variables(command));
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
        let mappings = launch.container.iter().flat_map(v1::ContainerInfo::port_mappings);
        let forwarded_ports = mappings.filter(|it| it.host_port != it.container_port).map(|it| {
            (
                SocketAddr::new(self.config.address.ip(), it.host_port as u16),
                it.container_port as u16,
            )
        });
        let forwarded_ports = Vec::from_iter(forwarded_ports);
        Ok(Spec {
            output_file_bytes: self.config.output_file_bytes,
            enforcement: self.enforcement(launch, &sandbox)?,
            mounts: self.mounts(launch, &sandbox, image.is_some())?,
            image,
            health_check: launch
                .health_check
                .as_ref()
                .and_then(|it| HealthCheck::new(it, &forwarded_ports)),
            check: launch.check.as_ref().and_then(|it| Check::new(it, &forwarded_ports)),
            forwarded_ports,
            sandbox,
            cache: directory.map(|directory| Cache { directory, limit }),
            user: user.map(|user| user.name),
            uris: command.uris.iter().map(uri).collect(),
            program,
            arguments,
            environment,
            // For Mesos, zero is no limit.
            time_limit: launch.time_limit.filter(|limit| !limit.is_zero()),
            patience: if checkpoints { self.config.recovery_timeout } else { Duration::ZERO },
            grace: launch.grace,
            report_file: self.supervisors.report_file(&launch.process),
        })
    }

    /// Fails unless a running executor can be given these volumes by linking them into its sandbox.
    pub fn check_linkable(&self, executor: &Executor, volumes: &[v1::Resource]) -> io::Result<()> {
        let has_image = executor.info.container.as_ref().is_some_and(|it| it.image().is_some());
        let mounted = || executor.mounted.iter().chain(&executor.info.resources);
        for volume in volumes {
            let same = mounted()
                .filter(|it| self.work_dir.volume_path(it) == self.work_dir.volume_path(volume));
            let modes = Vec::from_iter(same.map(|it| self.is_read_only(it)));
            let is_read_only = modes.iter().all(|it| *it) && !modes.is_empty();
            if is_read_only != self.is_read_only(volume) || has_image && modes.is_empty() {
                return Err(io::Error::other(format!(
                    "the volume {:?} needs a mount, which a running executor cannot be given: launch it \
                     with the executor's first task",
                    volume.volume_id().unwrap_or_default()
                )));
            }
        }
        Ok(())
    }

    fn is_read_only(&self, volume: &v1::Resource) -> bool {
        self.config.enforcement.is_some() && is_read_only(volume)
    }

    fn enforcement(&self, launch: &Launch, sandbox: &Path) -> io::Result<Option<Terms>> {
        let Some(enforcement) = &self.config.enforcement else { return Ok(None) };
        if launch.limits.most_cpus.is_some() && self.cgroups.is_none() {
            return Err(io::Error::other(
                "a limit on cpus needs cgroups, which this agent may not manage: run it as root, or \
                 leave 'cpus' out of the task's 'limits'",
            ));
        }
        let is_shared = launch.cgroup != launch.process;
        let whole = self.work_dir.root().join(&launch.executor.sandbox);
        let written = [self.work_dir.container(&launch.process).join("changes")];
        Ok(Some(Terms {
            limits: launch.limits.clone(),
            processes: enforcement.processes,
            cgroup: self.cgroups.as_ref().map(|root| root.child(&launch.cgroup)),
            is_shared,
            members: (is_shared && self.cgroups.is_none())
                .then(|| self.work_dir.root().join("meta/groups").join(&launch.cgroup)),
            disk_interval: enforcement.disk_interval,
            directories: [if is_shared { whole } else { sandbox.into() }]
                .into_iter()
                .chain(written)
                .collect(),
            work_dir: self.work_dir.root().into(),
        }))
    }

    fn image(
        &self,
        launch: &Launch,
        container: &v1::ContainerInfo,
        other_user: Option<&User>,
    ) -> io::Result<Option<Image>> {
        let Some(choice) = container.image() else { return Ok(None) };
        let is_privileged = container.docker.as_ref().is_some_and(|docker| docker.privileged());
        let is_root = other_user.is_none() && Uid::effective().is_root();
        if is_privileged && !(self.config.allow_privileged && is_root) {
            return Err(io::Error::other(
                "a privileged container must run as root, on an agent with --allow-privileged",
            ));
        }
        let login = match (choice.login, &self.config.docker_config) {
            (None, Some(file)) => Some(std::fs::read(file)?),
            (login, _) => login.map(Vec::from),
        };
        Ok(Some(Image {
            name: choice.name.into(),
            must_pull: choice.must_pull,
            login,
            is_docker: container.is_docker(),
            is_shell: launch.command.shell(),
            is_privileged,
            hostname: container.hostname.clone(),
            programs: Programs::find()?,
            cache: self.work_dir.root().join("images"),
            cache_bytes: self.config.image_cache_bytes,
            directory: self.work_dir.container(&launch.process),
        }))
    }

    fn mounts(&self, launch: &Launch, sandbox: &Path, has_image: bool) -> io::Result<Vec<Mount>> {
        // The sandbox has links to persistent volumes, so each is mounted at its own path.
        let mut own = BTreeMap::<PathBuf, bool>::new();
        for volume in launch.resources.iter().chain(&launch.executor.mounted) {
            if let Some(path) = self.work_dir.volume_path(volume) {
                *own.entry(path).or_insert(true) &= self.is_read_only(volume);
            }
        }
        own.retain(|_, is_read_only| has_image || *is_read_only);
        let libraries = self.work_dir.root().join("lib");
        own.extend((has_image && libraries.exists()).then_some((libraries, true)));
        let own = own.into_iter().map(|(target, is_read_only)| {
            Ok(Mount { source: Source::Own(target.clone()), target, is_read_only })
        });
        let parent = self.work_dir.root().join(&launch.executor.sandbox);
        let asked = launch.container.iter().flat_map(|it| &it.volumes).map(|volume| {
            let within = |sandbox: &Path, path: &str| Source::Within {
                sandbox: sandbox.into(),
                path: path.into(),
            };
            let source = match volume.source().map_err(io::Error::other)? {
                VolumeSource::Host(path) => {
                    Source::Host(path.into(), self.config.host_paths.clone())
                }
                VolumeSource::Sandbox(path) => within(sandbox, path),
                VolumeSource::ParentSandbox(path) => within(&parent, path),
            };
            let is_read_only = volume.mode() == v1::volume::Mode::Ro;
            Ok(Mount { source, target: volume.container_path.clone().into(), is_read_only })
        });
        own.chain(asked).collect()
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

fn host_environment(other_user: Option<&User>) -> BTreeMap<String, String> {
    let inherit = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
    let mut environment = BTreeMap::from([("PATH".to_owned(), DEFAULT_PATH.to_owned())]);
    environment.extend(INHERITED.into_iter().filter_map(inherit));
    if let Some(user) = other_user.cloned().or_else(|| User::from_uid(Uid::effective()).ok()?) {
        environment.insert("HOME".to_owned(), user.dir.display().to_string());
        environment.insert("LOGNAME".to_owned(), user.name.clone());
        environment.insert("USER".to_owned(), user.name);
    }
    environment
}

/// The program, and its arguments from `argv[0]` on.
pub fn command_line(command: &v1::CommandInfo) -> (String, Vec<String>) {
    match command.value() {
        script if command.shell() => {
            ("/bin/sh".into(), ["sh", "-c", script].map(Into::into).into())
        }
        program => (program.into(), command.arguments.clone()),
    }
}

pub fn variables(command: &v1::CommandInfo) -> impl Iterator<Item = (String, String)> {
    command.environment.iter().flat_map(|all| &all.variables).map(entry)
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
