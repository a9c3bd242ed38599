//! Questions about tasks and frameworks that both master and agent ask.

use crate::v1::{self, TaskState, environment::variable, secret};

impl TaskState {
    /// Whether the task has ended for good.
    ///
    /// An unreachable or unknown task may come back, and so may one whose agent an operator has
    /// only declared gone; but that agent is never let in again, so the last counts as ended.
    pub fn is_terminal(self) -> bool {
        use TaskState::*;
        !matches!(
            self,
            TaskStaging | TaskStarting | TaskRunning | TaskKilling | TaskUnreachable | TaskUnknown
        )
    }
}

/// How much of a task's command is kept to be shown.
const COMMAND_LINE_BYTES: usize = 512;

impl v1::TaskInfo {
    /// The start of its command or its executor's, as it would be typed. It has no environment.
    pub fn command_line(&self) -> Option<String> {
        let command = self.command.as_ref().or_else(|| self.executor.as_ref()?.command.as_ref())?;
        command.value.as_ref()?;
        let start =
            |text: &str| text[..text.floor_char_boundary(COMMAND_LINE_BYTES + 1)].to_owned();
        // The first argument only repeats the program's name.
        let arguments = command.arguments.get(1..).filter(|_| !command.shell()).unwrap_or_default();
        let (mut line, arguments) = match arguments {
            // A shell that only hands over to its arguments is not worth showing.
            [flag, script, _, program, rest @ ..] if flag == "-c" && script == r#"exec "$@""# => {
                (start(program), rest)
            }
            _ => (start(command.value()), arguments),
        };
        for argument in arguments {
            let is_plain = |c: char| c.is_alphanumeric() || "%+,-./:=@_".contains(c);
            line += &match start(argument) {
                _ if line.len() > COMMAND_LINE_BYTES => break,
                plain if !plain.is_empty() && plain.chars().all(is_plain) => format!(" {plain}"),
                other => format!(" '{}'", other.replace('\'', r"'\''")),
            };
        }
        if line.len() > COMMAND_LINE_BYTES {
            line.truncate(line.floor_char_boundary(COMMAND_LINE_BYTES - 3));
            line += "...";
        }
        Some(line)
    }
}

impl v1::FrameworkInfo {
    /// Whether the framework declared `capability`.
    pub fn has_capability(&self, capability: v1::framework_info::capability::Type) -> bool {
        self.capabilities.iter().any(|declared| declared.r#type() == capability)
    }
}

/// A task or executor asks for a feature of Mesos that Proffer lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Proffer does not support {0}")]
pub struct Unsupported(pub &'static str);

impl v1::TaskInfo {
    /// Refuses a task that, or whose executor, cannot be run as it asks to be.
    pub fn check_supported(&self) -> Result<(), Unsupported> {
        self.container.iter().try_for_each(v1::ContainerInfo::check_supported)?;
        refuse(
            self.executor.is_some() && self.container.iter().any(v1::ContainerInfo::has_mounts),
            "an image or volumes on a task of a custom executor: give them to the executor",
        )?;
        let health = self.health_check.iter().flat_map(|check| &check.command);
        let check = self.check.iter().flat_map(|check| &check.command).map(|it| &it.command);
        for command in health.chain(check) {
            refuse(!command.uris.is_empty(), "fetching for a check ('command.uris')")?;
            refuse(command.user.is_some(), "another user for a check ('command.user')")?;
            check_command(command)?;
        }
        self.command.iter().try_for_each(check_command)?;
        self.executor.iter().try_for_each(v1::ExecutorInfo::check_supported)
    }
}

impl v1::ExecutorInfo {
    /// Refuses an executor that cannot be run as it asks to be.
    pub fn check_supported(&self) -> Result<(), Unsupported> {
        self.container.iter().try_for_each(v1::ContainerInfo::check_supported)?;
        refuse(
            self.r#type() == v1::executor_info::Type::Default
                && self.container.iter().any(v1::ContainerInfo::has_mounts),
            "an image or volumes on the default executor: give them to its tasks",
        )?;
        self.command.iter().try_for_each(check_command)
    }
}

fn check_command(command: &v1::CommandInfo) -> Result<(), Unsupported> {
    let variables = command.environment.iter().flat_map(|environment| &environment.variables);
    let mut secrets = variables.filter(|variable| variable.r#type() == variable::Type::Secret);
    let by_value = |secret: &v1::Secret| secret.r#type() == secret::Type::Value;
    let by_reference = secrets.any(|variable| !variable.secret.as_ref().is_some_and(by_value));
    refuse(by_reference, "secrets by reference ('environment.variables.secret')")
}

pub(crate) fn refuse(asked: bool, feature: &'static str) -> Result<(), Unsupported> {
    if asked { Err(Unsupported(feature)) } else { Ok(()) }
}

impl crate::v1::LocalOwner {
    /// Root may name any user.
    pub fn is_root(&self) -> bool {
        self.uid == 0
    }

    /// What a master and an agent alike say to a framework that names someone else.
    pub fn refusal_to_run_as(&self, user: &str) -> String {
        let name = &self.name;
        format!(
            "the user {name:?} may run tasks only as itself, not as {user:?}: name {name:?} or no \
             user, or subscribe as root, or start the master with --credentials"
        )
    }
}
